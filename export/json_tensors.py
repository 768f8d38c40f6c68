"""The JSON forms of TF Serving's REST predict: rows (`instances`, `predictions`) and columns (`inputs`, `outputs`)."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from dlan_tf.export.json_values import is_base64, read_body, to_bytes, to_lists, write_body
from dlan_tf.export.status import invalid
from dlan_tf.export.tensors import NUMPY_TYPES

# What JSON may hold for each kind of NumPy type. Nothing is coerced: 1.0, "1" and true are not integers.
_JSON_TYPES: dict[str, set[type]] = {"O": {str, dict}, "b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}


class JsonRequest:
    """A predict request's body. The answer takes the same form, rows or columns."""

    def __init__(self, body: bytes) -> None:
        document, self.signature_name = read_body(body)
        if ("instances" in document) == ("inputs" in document):
            raise invalid("The body must be a JSON object with either 'instances' or 'inputs'.")
        self._in_rows = "instances" in document
        self._values = document["instances" if self._in_rows else "inputs"]

    def inputs(self, signatures: Mapping[str, SignatureDef]) -> dict[str, np.ndarray]:
        if self.signature_name not in signatures:
            raise invalid(
                f'Serving signature name: "{self.signature_name}" not found in signature def. '
                f"Choose from: {', '.join(signatures)}."
            )
        infos = signatures[self.signature_name].inputs
        names = set(infos)
        if not self._in_rows:
            columns = _by_name("'inputs'", self._values, names)
        elif isinstance(self._values, list) and self._values:
            rows = [_by_name(f"Element {index} of 'instances'", row, names) for index, row in enumerate(self._values)]
            columns = {name: [row[name] for row in rows] for name in names}
        else:
            raise invalid("'instances' must be a list of at least one value.")
        return {name: _from_json(name, columns[name], infos[name].dtype) for name in sorted(names)}

    def answer(self, outputs: Mapping[str, np.ndarray]) -> bytes:
        columns = {name: _to_json(name, array) for name, array in outputs.items()}
        answer: Any = columns
        if self._in_rows and len({array.shape[:1] for array in outputs.values()} - {()}) > 1:
            raise invalid("The outputs differ in their first dimension, so they have no row form. Use 'inputs'.")
        if self._in_rows and not all(array.ndim for array in outputs.values()):
            raise invalid("An output is a scalar, so it has no row form. Use 'inputs'.")
        if len(columns) == 1:
            (answer,) = columns.values()
        elif self._in_rows:
            answer = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return write_body({"predictions" if self._in_rows else "outputs": answer})


def _by_name(where: str, value: Any, names: set[str]) -> dict[str, Any]:
    """Every input by name. A signature's only input may go without its name."""
    if not isinstance(value, dict) or is_base64(value):
        if len(names) != 1:
            raise invalid(f"{where} must be an object with these keys: {', '.join(sorted(names))}.")
        return dict.fromkeys(names, value)
    if value.keys() != names:
        raise invalid(
            f"{where} does not match the signature. Missing named input: {{{','.join(sorted(names - value.keys()))}}}. "
            f"Sent extra: {{{','.join(sorted(value.keys() - names))}}}."
        )
    return value


def _from_json(name: str, value: Any, code: int) -> np.ndarray:
    dtype = NUMPY_TYPES.get(code)
    if dtype is None or dtype.kind not in _JSON_TYPES:
        raise _no_json_form(name)
    try:
        nested = np.array(value, object)
        leaves = nested.ravel().tolist()
        if wrong := set(map(type, leaves)) - _JSON_TYPES[dtype.kind]:
            if list in wrong:
                raise ValueError("its lists differ in length. Pad them to the longest")
            raise ValueError(f"it holds {json.dumps(next(leaf for leaf in leaves if type(leaf) in wrong)):.80}")
        if dtype.kind == "O":
            leaves = to_bytes(leaves)
        with np.errstate(over="raise"):
            return np.array(leaves, dtype).reshape(nested.shape)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise invalid(f"{name} is not a tensor of {tf.as_dtype(code).name}: {error}.") from None


def _to_json(name: str, array: np.ndarray) -> Any:
    if array.dtype.kind not in _JSON_TYPES:
        raise _no_json_form(name)
    return to_lists(array, as_base64=name.endswith("_bytes"))


def _no_json_form(name: str) -> tf.errors.OpError:
    return tf.errors.UnimplementedError(None, None, f"The type of {name} has no JSON form. Use gRPC.")
