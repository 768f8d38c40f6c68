"""The inputs of the three signatures: written from requests, and read into one form inside the graph."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from dlan_tf.inference.arguments import FIELDS, Request

DEFAULT_K = 10
_DEFAULT = {
    "user_id": (tf.string, 1),
    "history_poi_ids": (tf.string, 2),
    "history_timestamps": (tf.int64, 2),
    "history_length": (tf.int32, 1),
    "query_time": (tf.int64, 1),
    "k": (tf.int32, 1),
}
_FILTERS = {
    "latitude": (tf.float32, 1),
    "longitude": (tf.float32, 1),
    "radius_km": (tf.float32, 1),
    "category": (tf.string, 1),
    "exclude_visited": (tf.bool, 1),
    "excluded_poi_ids": (tf.string, 2),
    "excluded_length": (tf.int32, 1),
}
_INPUTS = {"recommend": {"inputs": (tf.string, 1)}, "serving_default": _DEFAULT, "filtered": _DEFAULT | _FILTERS}
SIGNATURES = {
    signature: {name: tf.TensorSpec([None] * rank, dtype, name) for name, (dtype, rank) in inputs.items()}
    for signature, inputs in _INPUTS.items()
}
# Each padded input, and the one that says how many entries of its rows are real.
LENGTHS = {"history_poi_ids": "history_length", "history_timestamps": "history_length"}
LENGTHS |= {"excluded_poi_ids": "excluded_length"}
_ABSENT = {"k": -(2**62), "latitude": 1e30, "longitude": 1e30}


class Lists(NamedTuple):
    """A list for each query, end to end: those of query i are `values[starts[i] : starts[i + 1]]`."""

    values: tf.Tensor
    starts: tf.Tensor

    @classmethod
    def of(cls, table: tf.Tensor, lengths: tf.Tensor) -> Self:
        real = tf.range(tf.shape(table)[1]) < tf.expand_dims(lengths, 1)
        return cls(tf.gather_nd(table, tf.where(real)), tf.cumsum(tf.pad(lengths, [(1, 0)])))

    @property
    def lengths(self) -> tf.Tensor:
        return self.starts[1:] - self.starts[:-1]

    @property
    def rows(self) -> tf.Tensor:
        """The query of each value."""
        return tf.searchsorted(self.starts[1:], tf.range(tf.size(self.values)), side="right")

    def part(self, start: tf.Tensor, end: tf.Tensor) -> Self:
        starts = self.starts[start : end + 1]
        return type(self)(self.values[starts[0] : starts[-1]], starts - starts[0])


Fields = dict[str, Any]  # a `(B,)` tensor or `Lists` for each of `FIELDS` that a signature has


def examples(requests: Iterable[Request]) -> dict[str, np.ndarray]:
    """The input of `recommend`."""
    serialized = []
    for request in requests:
        example = tf.train.Example()
        for name, value in request.items():
            feature, dtype = example.features.feature[name], FIELDS[name].dtype
            values = value.tolist() if isinstance(value, np.ndarray) else value if isinstance(value, list) else [value]
            if dtype != "string":
                (feature.int64_list if dtype == "int64" else feature.float_list).value.extend(values)
            else:
                feature.bytes_list.value.extend(
                    map(str.encode, values) if values and isinstance(values[0], str) else values
                )
        serialized.append(example.SerializeToString())
    return {"inputs": np.array(serialized, object)}


def padded(requests: Sequence[Request], signature: str = "filtered") -> dict[str, np.ndarray]:
    """The inputs of one of the two other signatures, which have no place for the later fields."""
    inputs = {}
    for name, spec in SIGNATURES[signature].items():
        dtype, empty = spec.dtype.as_numpy_dtype, "" if spec.dtype == tf.string else 0
        if name in LENGTHS:
            lists = [request.get(name, ()) for request in requests]
            inputs[LENGTHS[name]] = np.array([*map(len, lists)], np.int32)
            # At least one column, since TF Serving cannot pad an empty tensor to the width of its batch.
            inputs[name] = np.full((len(lists), max(1, *map(len, lists))), empty, dtype)
            for row, values in zip(inputs[name], lists, strict=True):
                row[: len(values)] = values
        elif name not in inputs:
            inputs[name] = np.array([_in_old_terms(request).get(name, empty) for request in requests], dtype)
    return inputs


def later_fields(requests: Sequence[Request]) -> list[str]:
    """What these requests ask that `filtered` has no input for."""
    names = {name for request in requests for name in request if not name.startswith("history_")}
    several = ["a list of categories"] * any(len(request.get("categories", ())) > 1 for request in requests)
    return sorted(names - {*SIGNATURES["filtered"], "radius_m", "categories"}) + several


def _in_old_terms(request: Request) -> Request:
    renamed = {"radius_km": request.get("radius_m", 0) / 1000, "category": request.get("categories", [""])[0]}
    return {"k": DEFAULT_K} | request | renamed


def from_padded(inputs: dict[str, tf.Tensor]) -> Fields:
    fields: Fields = {name: value for name, value in inputs.items() if name in FIELDS}
    fields |= {name: Lists.of(inputs[name], inputs[length]) for name, length in LENGTHS.items() if name in inputs}
    if "category" in inputs:
        given = tf.cast(tf.not_equal(inputs["category"], ""), tf.int32)
        fields["categories"] = Lists.of(tf.expand_dims(inputs["category"], 1), given)
        fields |= {
            "radius_m": inputs["radius_km"] * 1000,
            "exclude_visited": tf.cast(inputs["exclude_visited"], tf.int64),
        }
    return fields


def from_examples(serialized: tf.Tensor) -> Fields:
    """Also gives `has_latitude` and `has_longitude`, since zero is a position."""
    lists = [name for name, field in FIELDS.items() if field.most]
    singles = {name: _ABSENT.get(name, "" if x.dtype == "string" else 0) for name, x in FIELDS.items() if not x.most}
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        dense_keys=list(singles),
        ragged_keys=lists,
        dense_defaults=[tf.constant(default, FIELDS[name].dtype) for name, default in singles.items()],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.as_dtype(FIELDS[name].dtype) for name in lists],
        ragged_split_types=[tf.int32] * len(lists),
        dense_shapes=[[]] * len(singles),
    )
    fields: Fields = dict(zip(singles, parsed.dense_values, strict=True))
    fields |= dict(zip(lists, map(Lists, parsed.ragged_values, parsed.ragged_row_splits), strict=True))
    candidates = tf.cast(tf.minimum(fields["candidate_poi_ids"].lengths, int(FIELDS["k"].bounds[1])), tf.int64)
    fields["k"] = tf.where(
        tf.equal(fields["k"], _ABSENT["k"]), tf.where(candidates > 0, candidates, DEFAULT_K), fields["k"]
    )
    for name in ("latitude", "longitude"):
        fields[f"has_{name}"] = tf.not_equal(fields[name], _ABSENT[name])
        fields[name] = tf.where(fields[f"has_{name}"], fields[name], 0.0)
    return fields
