"""What a user's own history says about the next visit. Nothing here is learned."""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from dlan_tf.layers.context import Context, as_float, hours_between, per_entry, per_query, previous
from dlan_tf.layers.geometry import Tensor, squared_chords
from dlan_tf.layers.rows import Groups

WEEKEND_HOUR = 120
# How often a visit is a first one, a repeat of the last place, and a return to the one before, until shown otherwise.
USUAL_MOVES = np.array([0.3, 0.1, 0.1], np.float32)


class Evidence(NamedTuple):
    pairs: dict[str, Tensor]  # each (B, Q or 1, L): a query against a past check-in, scaled to about -2 to 2
    situation: Tensor  # (B, Q, n): the query alone
    places: Tensor  # (B, Q, L): weights of the visible check-ins, such that each place counts once


def log_hours(hours: Tensor) -> Tensor:
    """About -1.5 for seconds and 2 for months."""
    return 0.25 * ops.log(hours + 0.003)


def log_km(squared_km: Tensor) -> Tensor:
    return 0.25 * ops.log(squared_km + 0.003)


def _wave(context: Context, period_hours: float) -> Tensor:
    """The cosine of the query's hour against each check-in's, with no cosine taken per pair."""
    query, entry = (hour * (2 * math.pi / period_hours) for hour in (context.query_hour, context.hour))
    cosines = per_query(ops.cos(query)) * per_entry(ops.cos(entry))
    return cosines + per_query(ops.sin(query)) * per_entry(ops.sin(entry))


def _equal(queries: Tensor, entries: Tensor) -> Tensor:
    return as_float(ops.equal(per_query(queries), per_entry(entries)))


def weigh_history(context: Context) -> Evidence:
    """Without a query time, the time of the last check-in stands in for it."""
    key, groups, visible = context.key, Groups(context.key), as_float(context.visible())
    here, before, two_before = context.last(key), previous(key, -2), previous(key, -2, 2)
    age = hours_between(per_query(context.query_time), per_entry(context.time))
    gap_before = log_hours(ops.where(before >= 0, hours_between(context.time, previous(context.time, 0)), 24.0))
    gap_mismatch = ops.abs(per_query(log_hours(context.gap_hours)) - per_entry(gap_before))
    gap_mismatch *= per_query(as_float(context.timed))
    squared_km = squared_chords(context.here, context.position)
    squared_km_to_origin = ops.pad(squared_km[:, :, :-1], [(0, 0), (0, 0), (1, 0)], constant_values=1.0)
    day = _wave(context, 24)
    same_hour, same_minutes = ops.exp(6.0 * (day - 1.0)), ops.exp(60.0 * (day - 1.0))
    same_kind_of_day = _equal(context.query_hour >= WEEKEND_HOUR, context.hour >= WEEKEND_HOUR)
    same_gap, from_nearby = ops.exp(-4.0 * gap_mismatch), 1.0 / (1.0 + 10.0 * squared_km_to_origin)
    after_here = _equal(here, before)
    is_first, is_stay = as_float(groups.is_first()), as_float(ops.equal(key, before))

    # Each is a sense in which a past check-in's circumstances were like the query's.
    likeness = {
        "visits": 1.0,
        "visits_today": ops.exp(age * (-1 / 10)),
        "visits_this_week": ops.exp(age * (-1 / 168)),
        "visits_after_here": after_here,
        "visits_at_this_hour": same_hour * (0.25 + 0.75 * same_kind_of_day),
        "visits_after_such_a_gap": same_gap,
        "visits_from_nearby_after_such_a_gap": from_nearby * same_gap,
        "visits_from_nearby_at_this_hour": from_nearby * same_hour,
        "visits_at_this_hour_lately": same_hour * ops.exp(age * (-1 / 336)),
        "visits_at_these_minutes": same_minutes,
    }
    votes = ops.concatenate([weight * visible for weight in likeness.values()], axis=1)
    by_place = ops.split(0.5 * ops.log(groups.sum(votes) + 0.05), len(likeness), axis=1)
    pairs = {
        "age": log_hours(age),
        "distance": log_km(squared_km),
        "distance_to_origin": log_km(squared_km_to_origin),
        "is_here": _equal(here, key),
        "is_before_here": _equal(context.last(before), key),
        "after_here": after_here,
        "same_route": after_here * _equal(context.last(before), two_before),
        "lag": ops.zeros_like(age) + (0.4 * np.log1p(np.maximum(context.lag(), 0)) - 1).astype(np.float32),
        "gap_before": per_entry(gap_before),
        "gap_mismatch": gap_mismatch,
        "is_first": per_entry(is_first),
        "is_stay": per_entry(is_stay),
        "day_wave": day,
        "same_hour": same_hour,
        "same_minutes": same_minutes,
        "same_time_of_week": ops.exp(30.0 * (_wave(context, 168) - 1.0)),
        "same_kind_of_day": same_kind_of_day,
        **dict(zip(likeness, by_place, strict=True)),
    }

    # What kind of move the user made in like circumstances, wherever it led.
    kinds = [is_first, is_stay, as_float(ops.equal(key, two_before)), ops.ones_like(is_first)]
    moves = ops.matmul(votes, ops.stack(kinds, axis=2))
    habits = 0.5 * ops.log((moves[:, :, :3] + USUAL_MOVES) / (moves[:, :, 3:] + 1.0)) + 1.0
    situation = [
        *ops.split(habits, len(likeness), axis=1),
        0.4 * ops.log1p(moves[:, : context.queries]) - 1.0,
        ops.stack([context.last(is_first), context.last(is_stay), context.last(gap_before)], axis=2),
        _wait(context),
    ]
    return Evidence(pairs, ops.concatenate(situation, axis=2), visible * per_entry(is_first))


def _wait(context: Context) -> Tensor:
    """The time until the query, on a log scale and as soft steps along it. All zero if it is withheld."""
    gap = per_query(log_hours(context.gap_hours))
    steps = ops.tanh(3.0 * (gap - np.linspace(-1.2, 1.2, 7, dtype=np.float32)))
    return ops.concatenate([ops.ones_like(gap), gap, steps], axis=2) * per_query(as_float(context.timed))
