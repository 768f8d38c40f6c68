"""The JSON form of TF Serving's REST classify: `examples` and a `context` in, `results` out."""

import json
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.export.classify import with_context
from dlan_tf.export.json_values import read_body, to_bytes, to_lists, write_list, write_object
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.status import invalid

# The JSON alone decides a feature's type, since a signature does not say what its examples hold.
_KINDS = {bool: "int64_list", int: "int64_list", float: "float_list", str: "bytes_list", dict: "bytes_list"}


class JsonClassify:
    """A classify request's body."""

    def __init__(self, spec: ModelSpec, body: bytes) -> None:
        self.spec = spec
        self._document, self.signature_name = read_body(body)
        examples = self._document.get("examples")
        if not isinstance(examples, list) or not examples:
            raise invalid("'examples' must be a list of at least one object.")
        self.rows = len(examples)

    def answer(self, version: int, loaded: LoadedVersion) -> bytes:
        classes, scores = loaded.classify(self.signature_name, self._take_examples())

        def results(part: slice) -> list[Any]:
            rows = zip(to_lists(classes[part]), to_lists(scores[part]), strict=True)
            return [list(zip(*row, strict=True)) for row in rows]

        return write_object({"results": write_list(results, self.rows, scores.size)})

    def _take_examples(self) -> np.ndarray:
        """Lets go of each example's JSON, which is several times as large, before the model runs."""
        context = _serialized("'context'", self._document.get("context", {}))
        examples = self._document.pop("examples")
        for index, example in enumerate(examples):
            examples[index] = _serialized(f"Example {index}", example)
        return with_context(examples, context)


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
