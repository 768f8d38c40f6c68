"""The checks of a request, as graph ops, so that they hold in TF Serving too. Each fails with INVALID_ARGUMENT."""

from collections.abc import Iterable
from typing import TypeVar

import tensorflow as tf

from dlan_tf.inference.arguments import FIELDS
from dlan_tf.inference.signatures import LENGTHS, SIGNATURES, Fields, from_examples, from_padded
from dlan_tf.limits import CLOCK_SKEW_SECONDS, MAX_BATCH

Checks = Iterable[tuple[tf.Tensor, str]]
T = TypeVar("T")


def checked_fields(signature: str, inputs: dict[str, tf.Tensor]) -> Fields:
    """A signature's inputs as fields, available only once every check has passed."""
    # TF Serving passes on any shape. An assertion on `tf.rank` would be optimised away, since the rank is declared.
    specs = SIGNATURES[signature]
    inputs = {name: tf.ensure_shape(x, specs[name].shape, f"the_rank_of_{name}") for name, x in inputs.items()}
    if signature == "recommend":
        fields = from_examples(_after(_size("inputs", inputs["inputs"]), inputs)["inputs"])
    else:
        inputs = _after(_shapes(inputs), inputs)
        fields = from_padded(_after(_lengths(inputs), inputs))
    # Times in milliseconds would fail the later checks as well, with a message that misleads.
    fields = _after(_bounds(fields), fields)
    return _after(_agreement(fields), fields)


def _after(checks: Checks, values: T) -> T:
    assertions = [
        tf.raw_ops.Assert(condition=tf.reduce_all(holds) if holds.shape.rank else holds, data=[tf.constant(message)])
        for holds, message in checks
    ]
    with tf.control_dependencies(assertions):
        return tf.nest.pack_sequence_as(values, tf.identity_n(tf.nest.flatten(values)))


def _size(name: str, queries: tf.Tensor) -> Checks:
    yield tf.size(queries) <= MAX_BATCH, f"{name}: at most {MAX_BATCH} queries fit into one request."


def _shapes(inputs: dict[str, tf.Tensor]) -> Checks:
    yield from _size("user_id", inputs["user_id"])
    for name, value in inputs.items():
        if name == "history_timestamps":
            same = tf.equal(tf.shape(value), tf.shape(inputs["history_poi_ids"]))
            yield same, "history_timestamps: its shape must be that of history_poi_ids."
        elif name != "user_id":
            rows = tf.size(value) if value.shape.rank == 1 else tf.shape(value)[0]
            message = f"{name}: its first dimension must be that of user_id, one row a query."
            yield tf.equal(rows, tf.size(inputs["user_id"])), message


def _lengths(inputs: dict[str, tf.Tensor]) -> Checks:
    for name in {"history_poi_ids", "excluded_poi_ids"} & set(inputs):
        width, length = tf.shape(inputs[name])[1], LENGTHS[name]
        yield width <= FIELDS[name].most, f"{name}: a row has at most {FIELDS[name].most} entries."
        yield (inputs[length] >= 0) & (inputs[length] <= width), f"{length}: must be from 0 to the width of {name}."
    if "radius_km" in inputs:
        yield inputs["radius_km"] >= 0, "radius_km: must be above 0, or 0 for no limit."


def _bounds(fields: Fields) -> Checks:
    for name in FIELDS.keys() & fields.keys():
        field, (low, high) = FIELDS[name], FIELDS[name].bounds
        values = fields[name].values if field.most else fields[name]
        if field.most and "has_latitude" in fields:
            yield fields[name].lengths <= field.most, f"{name}: a query has at most {field.most} entries."
        if field.dtype == "string":
            values, what = tf.strings.length(values), f"each has {low} to {high} bytes"
        else:
            what = f"must be from {low} to {high}" if high < 2**62 else f"must be {low} or more"
        yield (values >= low) & (values <= high) if high < 2**62 else values >= low, f"{name}: {what}.{field.hint}"


def _agreement(fields: Fields) -> Checks:
    ids, times, query_time = fields["history_poi_ids"], fields["history_timestamps"], fields["query_time"]
    rows = times.rows
    in_order = (times.values[1:] >= times.values[:-1]) | (rows[1:] > rows[:-1])
    yield in_order, "history_timestamps: out of order. Send the oldest first."
    asked = tf.gather(query_time, rows)
    in_time = (asked <= 0) | (asked + CLOCK_SKEW_SECONDS >= times.values)
    yield in_time, "query_time: before the end of the history. Send a later time, or 0 for none."
    if "has_latitude" not in fields:
        return
    yield tf.equal(times.starts, ids.starts), "history_timestamps: send one for each of history_poi_ids."
    for name in ("history_latitudes", "history_categories"):
        lengths = fields[name].lengths
        yield tf.equal(lengths, 0) | tf.equal(lengths, ids.lengths), f"{name}: send one for each check-in, or none."
    same = tf.equal(fields["history_longitudes"].starts, fields["history_latitudes"].starts)
    yield same, "history_longitudes: send one for each of history_latitudes."
    has_point, uses_point = fields["has_latitude"], (fields["accuracy_m"] > 0) | (fields["radius_m"] > 0)
    yield tf.equal(has_point, fields["has_longitude"]), "latitude, longitude: send both or neither."
    yield has_point | ~uses_point, "accuracy_m, radius_m: each needs a point. Send latitude and longitude too."
    yield (
        uses_point | ~has_point,
        "latitude, longitude: a point needs accuracy_m, for evidence, or radius_m, for a limit.",
    )
