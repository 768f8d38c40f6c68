"""The checks of a request, as graph ops, so that they hold in TF Serving too. Each fails with INVALID_ARGUMENT."""

from collections.abc import Iterable

import tensorflow as tf

from dlan_tf.limits import MAX_EXCLUDED, MAX_HISTORY, MAX_ID_LENGTH, MAX_K, MAX_UNIX_SECONDS

Inputs = dict[str, tf.Tensor]
Checks = Iterable[tuple[tf.Tensor, str]]


def checked(inputs: Inputs, max_batch: int) -> Inputs:
    """The same inputs, available only once every check has passed."""
    inputs = _after(_shapes(inputs, max_batch), inputs)
    return _after([*_values(inputs), *(_filter_values(inputs) if "radius_km" in inputs else ())], inputs)


def _after(checks: Checks, inputs: Inputs) -> Inputs:
    assertions = [
        tf.raw_ops.Assert(condition=tf.reduce_all(holds) if holds.shape.rank else holds, data=[tf.constant(message)])
        for holds, message in checks
    ]
    with tf.control_dependencies(assertions):
        return dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))


def _within(values: tf.Tensor, lowest: object, highest: object) -> tf.Tensor:
    return (values >= lowest) & (values <= highest)


def real_entries(table: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.shape(table)[1]) < tf.expand_dims(lengths, 1)


def _shapes(inputs: Inputs, max_batch: int) -> Checks:
    size = tf.size(inputs["user_id"])
    yield size <= max_batch, f"user_id: at most {max_batch} queries fit into one request."
    for name, value in inputs.items():
        if name == "history_timestamps":
            same = tf.equal(tf.shape(value), tf.shape(inputs["history_poi_ids"]))
            yield same, "history_timestamps: its shape must be that of history_poi_ids."
        elif name != "user_id":
            rows = tf.size(value) if value.shape.rank == 1 else tf.shape(value)[0]
            yield tf.equal(rows, size), f"{name}: its first dimension must be that of user_id, one row a query."
    for name, limit in (("history_poi_ids", MAX_HISTORY), ("excluded_poi_ids", MAX_EXCLUDED)):
        if name in inputs:
            yield tf.shape(inputs[name])[1] <= limit, f"{name}: a row has at most {limit} entries."


def _values(inputs: Inputs) -> Checks:
    times, length, query_time = inputs["history_timestamps"], inputs["history_length"], inputs["query_time"]
    in_seconds = f"must be Unix seconds from 0 to {MAX_UNIX_SECONDS}. Are they milliseconds?"
    real = real_entries(times, length)
    times *= tf.cast(real, tf.int64)
    latest = tf.reduce_max(times, axis=1)
    yield _within(inputs["k"], 1, MAX_K), f"k: must be from 1 to {MAX_K}."
    yield _within(length, 0, tf.shape(times)[1]), "history_length: must be from 0 to the width of history_poi_ids."
    yield tf.strings.length(inputs["user_id"]) <= MAX_ID_LENGTH, f"user_id: an id has at most {MAX_ID_LENGTH} bytes."
    yield (
        _within(tf.strings.length(inputs["history_poi_ids"]), 1, MAX_ID_LENGTH) | ~real,
        f"history_poi_ids: an id has 1 to {MAX_ID_LENGTH} bytes. Is history_length too large?",
    )
    yield _within(times, 0, MAX_UNIX_SECONDS - 1), f"history_timestamps: {in_seconds}"
    yield _within(query_time, 0, MAX_UNIX_SECONDS - 1), f"query_time: {in_seconds}"
    # Times in milliseconds would fail these two as well, with a message that misleads.
    out_of_range = latest >= MAX_UNIX_SECONDS
    yield (
        (times[:, 1:] >= times[:, :-1]) | ~real[:, 1:] | tf.expand_dims(out_of_range, 1),
        "history_timestamps: out of order. Send the oldest first.",
    )
    yield (
        (query_time <= 0) | (query_time >= latest) | out_of_range,
        "query_time: before the end of the history. Send a later time, or 0 for none.",
    )


def _filter_values(inputs: Inputs) -> Checks:
    width = tf.shape(inputs["excluded_poi_ids"])[1]
    yield tf.abs(inputs["latitude"]) <= 90, "latitude: must be from -90 to 90."
    yield tf.abs(inputs["longitude"]) <= 180, "longitude: must be from -180 to 180."
    yield inputs["radius_km"] >= 0, "radius_km: must be above 0, or 0 for no limit."
    yield (
        _within(inputs["excluded_length"], 0, width),
        "excluded_length: must be from 0 to the width of excluded_poi_ids.",
    )
