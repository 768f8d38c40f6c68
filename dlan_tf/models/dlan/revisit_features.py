"""What a user's own history says about the next visit. Nothing here is learned.

A new feature is one more entry in `pairs`, `likeness` or `situation`. Stored models know each by its name, so a feature
with another formula needs another name.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from dlan_tf.layers.base import Tensor, as_float, per_entry, per_query
from dlan_tf.layers.context import Context, hours_between, previous
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.rows import Groups

DAY_HOURS, WEEK_HOURS, WEEKEND_HOUR = 24, 168, 120
CONSTANTS = {
    "today_hours": 10.0,  # the ages at which a visit has faded to 1/e
    "this_week_hours": 168.0,
    "lately_hours": 336.0,
    "hour_sharpness": 6.0,  # of bells around the query's time: half height at 1.9 hours, 35 minutes and 5.8 hours
    "minutes_sharpness": 60.0,
    "week_sharpness": 30.0,
    "gap_sharpness": 4.0,  # a gap twice or half as long counts half
    "nearby_km2": 0.1,  # a move that began this far away, squared, counts half
    "other_days": 0.25,  # what a weekday's visit counts at the weekend, and the reverse
    "usual_moves": [0.3, 0.1, 0.1],  # the rates of `MOVES`, until a user shows otherwise
    "wait_steps": [-1.2, -0.8, -0.4, 0.0, 0.4, 0.8, 1.2],  # in `log_hours`: from 20 seconds to five days
}
MOVES = ("to_new_place", "to_same_place", "back_to_place_before")


class Features(NamedTuple):
    pairs: dict[str, Tensor]  # each (B, Q or 1, L): a query against a past check-in, scaled to about -2 to 2
    situation: dict[str, Tensor]  # each (B, Q, n), as `FeatureDense` takes them: the query alone
    first_visits: Tensor  # (B, Q, L) marks one visible check-in at each of the user's places


def log_hours(hours: Tensor) -> Tensor:
    """About -1.5 for seconds and 2 for months."""
    return 0.25 * ops.log(hours + 0.003)


def log_km(squared_km: Tensor) -> Tensor:
    """About -1.5 within 50 m and 2 at 50 km."""
    return 0.25 * ops.log(squared_km + 0.003)


def _wave(context: Context, period_hours: float) -> Tensor:
    """The cosine of the query's hour against each check-in's, with no cosine taken per pair."""
    query, entry = (hour * (2 * math.pi / period_hours) for hour in (context.query_hour, context.hour))
    return per_query(ops.cos(query)) * per_entry(ops.cos(entry)) + per_query(ops.sin(query)) * per_entry(ops.sin(entry))


def _equal(queries: Tensor, entries: Tensor) -> Tensor:
    return as_float(ops.equal(per_query(queries), per_entry(entries)))


def of_history(context: Context, constants: Any) -> Features:
    """Without a query time, the time of the last check-in stands in for it."""
    key, groups, visible = context.key, Groups(context.key), as_float(context.visible())
    here, before, two_before = context.last(key), previous(key, -2), previous(key, -2, 2)
    age = hours_between(per_query(context.query_time), per_entry(context.time))
    gap_before = log_hours(ops.where(before >= 0, hours_between(context.time, previous(context.time, 0)), 24.0))
    wait, timed = per_query(log_hours(context.gap_hours)), per_query(as_float(context.timed))
    gap_mismatch = ops.abs(wait - per_entry(gap_before)) * timed
    squared_km = squared_chords(context.here, context.position)
    squared_km_to_origin = ops.pad(squared_km[:, :, :-1], [(0, 0), (0, 0), (1, 0)], constant_values=1.0)
    day = _wave(context, DAY_HOURS)
    same_hour, same_minutes = (
        ops.exp(x * (day - 1.0)) for x in (constants.hour_sharpness, constants.minutes_sharpness)
    )
    same_kind_of_day = _equal(context.query_hour >= WEEKEND_HOUR, context.hour >= WEEKEND_HOUR)
    same_gap = ops.exp(-constants.gap_sharpness * gap_mismatch)
    from_nearby = constants.nearby_km2 / (constants.nearby_km2 + squared_km_to_origin)
    after_here = _equal(here, before)
    is_first, is_stay = as_float(groups.is_first()), as_float(ops.equal(key, before))

    # Each is a sense in which a past check-in's circumstances were like the query's.
    likeness = {
        "visits": 1.0,
        "visits_today": ops.exp(age * (-1 / constants.today_hours)),
        "visits_this_week": ops.exp(age * (-1 / constants.this_week_hours)),
        "visits_after_here": after_here,
        "visits_at_this_hour": same_hour * (constants.other_days + (1 - constants.other_days) * same_kind_of_day),
        "visits_after_such_a_gap": same_gap,
        "visits_from_nearby_after_such_a_gap": from_nearby * same_gap,
        "visits_from_nearby_at_this_hour": from_nearby * same_hour,
        "visits_at_this_hour_lately": same_hour * ops.exp(age * (-1 / constants.lately_hours)),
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
        "same_time_of_week": ops.exp(constants.week_sharpness * (_wave(context, WEEK_HOURS) - 1.0)),
        "same_kind_of_day": same_kind_of_day,
        **dict(zip(likeness, by_place, strict=True)),
    }

    # What kind of move the user made in like circumstances, wherever it led.
    kinds = [is_first, is_stay, as_float(ops.equal(key, two_before)), ops.ones_like(is_first)]
    moves = ops.matmul(votes, ops.stack(kinds, axis=2))
    habits = 0.5 * ops.log((moves[:, :, :3] + np.float32(constants.usual_moves)) / (moves[:, :, 3:] + 1.0)) + 1.0
    habit_names = [",".join(f"{name}/{move}" for move in MOVES) for name in likeness]
    counts = ops.split(moves, len(likeness), axis=1)[list(likeness).index("visits")]
    steps = constants.wait_steps
    situation = {
        **dict(zip(habit_names, ops.split(habits, len(likeness), axis=1), strict=True)),
        ",".join(f"count/{move}" for move in (*MOVES, "any")): 0.4 * ops.log1p(counts) - 1.0,
        "last_was_first,last_was_stay,last_gap": context.last(ops.stack([is_first, is_stay, gap_before], axis=2)),
        "timed": timed,
        "wait": wait * timed,
        ",".join(f"wait_over/{step}" for step in steps): ops.tanh(3.0 * (wait - np.float32(steps))) * timed,
    }
    return Features(pairs, situation, visible * per_entry(is_first))
