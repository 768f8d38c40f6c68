"""What makes a past check-in likely to be repeated: features of each pair of a query and a check-in."""

import math

import numpy as np
from keras import ops

from dlan_tf.layers.context import Context, as_float, hours_between, per_entry, per_query, previous
from dlan_tf.layers.geometry import Tensor, squared_chords

WEEKEND_HOUR = 120


def log_hours(hours: Tensor) -> Tensor:
    """About -1.5 for seconds and 2 for months."""
    return 0.25 * ops.log(hours + 0.003)


def log_km(squared_km: Tensor) -> Tensor:
    return 0.25 * ops.log(squared_km + 0.003)


def _wave(context: Context, period_hours: float) -> Tensor:
    """The cosine of the query's hour against each check-in's, with no cosine taken per pair."""
    query, entry = (hour * (2 * math.pi / period_hours) for hour in (context.query_hour, context.hour))
    return per_query(ops.cos(query)) * per_entry(ops.cos(entry)) + per_query(ops.sin(query)) * per_entry(ops.sin(entry))


def _equal(queries: Tensor, entries: Tensor) -> Tensor:
    return as_float(ops.equal(per_query(queries), per_entry(entries)))


def revisit_features(context: Context, visitors: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the features, each `(B, Q or 1, L)`, and the number of visits so far to each check-in's place.

    Without a query time, the hour of the last check-in stands in for it.
    """
    key, visible, timed = context.key, as_float(context.visible()), per_query(as_float(context.timed))
    here, before = context.last(key), previous(key, -2)
    age = hours_between(per_query(context.query_time), per_entry(context.time))
    gap_before = log_hours(ops.where(before >= 0, hours_between(context.time, previous(context.time, 0)), 24.0))
    gap_mismatch = timed * ops.abs(per_query(log_hours(context.gap_hours)) - per_entry(gap_before))
    squared_km = squared_chords(context.here, context.position)
    distance = log_km(squared_km)
    day, week = _wave(context, 24), _wave(context, 168)
    same_hour = ops.exp(6.0 * (day - 1.0))
    same_kind_of_day = _equal(context.query_hour >= WEEKEND_HOUR, context.hour >= WEEKEND_HOUR)
    is_here, after_here = _equal(here, key), _equal(here, before)
    lag = np.maximum(context.lag(), 0)

    votes = {
        "visits": 1.0,
        "visits_today": ops.exp(age * -0.1),
        "visits_this_week": ops.exp(age * (-1 / 168)),
        "visits_after_here": after_here,
        "visits_at_this_hour": same_hour * (0.25 + 0.75 * same_kind_of_day),
        "visits_after_such_a_gap": ops.exp(-4.0 * gap_mismatch),
    }
    stacked = ops.concatenate([vote * visible for vote in votes.values()], axis=1)
    sums = ops.matmul(stacked, context.same_place())
    logs = ops.split(0.5 * ops.log(sums + 0.05), len(votes), axis=1)

    features = {
        "age": log_hours(age),
        "distance": distance,
        "is_here": is_here,
        "after_here": after_here,
        "same_route": after_here * _equal(context.last(before), previous(key, -2, 2)),
        "distance_to_origin": ops.pad(distance[:, :, :-1], [(0, 0), (0, 0), (1, 0)]),
        "lag": ops.zeros_like(age) + (0.4 * np.log1p(lag) - 1).astype(np.float32),
        "gap_before": per_entry(gap_before),
        "gap_mismatch": gap_mismatch,
        "day_wave": day,
        "same_hour": same_hour,
        "same_minutes": ops.exp(60.0 * (day - 1.0)),
        "same_time_of_week": ops.exp(30.0 * (week - 1.0)),
        "same_kind_of_day": same_kind_of_day,
        "visitors": per_entry(0.5 * ops.log(visitors)),
        **dict(zip(votes, logs, strict=True)),
    }
    return features, sums[:, : context.queries]
