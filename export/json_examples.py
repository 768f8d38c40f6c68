"""The JSON form of TF Serving's REST classify: `examples` and a `context` in, `results` out."""

import json
from typing import Any

import numpy as np
import tensorflow as tf

from dlan_tf.export.classify import Classified, with_context
from dlan_tf.export.json_values import read_body, to_bytes, to_lists, write_body
from dlan_tf.export.status import invalid

# The JSON alone decides a feature's type, since a signature does not say what its examples hold.
_KINDS = {bool: "int64_list", int: "int64_list", float: "float_list", str: "bytes_list", dict: "bytes_list"}


class JsonExamples:
    """A classify request's body."""

    def __init__(self, body: bytes) -> None:
        self._document, self.signature_name = read_body(body)
        self._examples = self._document.get("examples", [])
        if not isinstance(self._examples, list) or not self._examples:
            raise invalid("'examples' must be a list of at least one object.")

    def examples(self) -> np.ndarray:
        context = _serialized("'context'", self._document.get("context", {}))
        examples = [_serialized(f"Example {index}", example) for index, example in enumerate(self._examples)]
        return with_context(examples, context)

    def answer(self, answer: Classified) -> bytes:
        rows = zip(*map(to_lists, answer), strict=True)
        return write_body({"results": [list(zip(*row, strict=True)) for row in rows]})


def _serialized(where: str, features: Any) -> bytes:
    if not isinstance(features, dict):
        raise invalid(f"{where} must be a JSON object of features. Received: {json.dumps(features):.80}.")
    example = tf.train.Example()
    for name, value in features.items():
        try:
            _fill(example.features.feature[name.encode()], value if isinstance(value, list) else [value])
        except ValueError as error:
            raise invalid(f"{where}, feature {name}: {error}.") from None
    return example.SerializeToString()


def _fill(feature: tf.train.Feature, values: list[Any]) -> None:
    """An empty list leaves the feature without a type."""
    types = set(map(type, values))
    if type(None) in types:
        raise ValueError("it holds null. Leave out a feature that has no value")
    if list in types:
        raise ValueError("it holds a list in a list")
    kinds = {_KINDS[each] for each in types}
    if kinds == {"int64_list", "float_list"}:
        raise ValueError("it mixes whole numbers and floats. Write every float with a point, as in 2.0")
    if len(kinds) > 1:
        raise ValueError("it mixes strings and numbers")
    for kind in kinds:
        if kind == "bytes_list":
            values = to_bytes(values)
        elif bool in types:
            values = list(map(int, values))
        getattr(feature, kind).value.extend(values)
