"""The JSON forms of TF Serving's REST predict: rows (`instances`, `predictions`) and columns (`inputs`, `outputs`)."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.export.json_values import is_base64, read_body, to_bytes, to_lists, write_list, write_object, write_value
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.slices import shared, slices
from dlan_tf.export.status import invalid
from dlan_tf.export.tensors import NUMPY_TYPES

# What JSON may hold for each kind of NumPy type. Nothing is coerced: 1.0, "1" and true are not integers.
_JSON_TYPES: dict[str, set[type]] = {"O": {str, dict}, "b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}
_RAGGED = "its lists differ in length. Pad them to the longest"


class JsonPredict:
    """A predict request's body. The answer takes the same form, rows or columns."""

    def __init__(self, spec: ModelSpec, body: bytes) -> None:
        self.spec = spec
        document, self.signature_name = read_body(body)
        if ("instances" in document) == ("inputs" in document):
            raise invalid("The body must be a JSON object with either 'instances' or 'inputs'.")
        self._in_rows = "instances" in document
        self._values = document["instances" if self._in_rows else "inputs"]
        lists = self._values.values() if isinstance(self._values, dict) else [self._values]
        self.rows = max((len(each) for each in lists if isinstance(each, list)), default=0)

    def answer(self, version: int, loaded: LoadedVersion) -> bytes:
        outputs = loaded.predict(self.signature_name, self._take_inputs(loaded.signatures))
        if self._in_rows:
            return write_object({"predictions": _write_rows(outputs)})
        return write_object({"outputs": _write_columns(outputs)})

    def _take_inputs(self, signatures: Mapping[str, SignatureDef]) -> dict[str, np.ndarray]:
        """Lets go of the JSON, which is several times as large, before the model runs."""
        values, self._values = self._values, None
        if self.signature_name not in signatures:
            raise invalid(
                f'Serving signature name: "{self.signature_name}" not found in signature def. '
                f"Choose from: {', '.join(signatures)}."
            )
        infos = signatures[self.signature_name].inputs
        names = set(infos)
        if not self._in_rows:
            columns = _by_name("'inputs'", values, names)
        elif isinstance(values, list) and values:
            rows = [_by_name(f"Element {index} of 'instances'", row, names) for index, row in enumerate(values)]
            columns = {name: [row.pop(name) for row in rows] for name in names}
        else:
            raise invalid("'instances' must be a list of at least one value.")
        return {name: _from_json(name, columns[name], infos[name].dtype) for name in sorted(names)}


def _write_columns(outputs: Mapping[str, np.ndarray]) -> bytes:
    columns = {name: _write_tensor(name, array) for name, array in outputs.items()}
    return next(iter(columns.values())) if len(columns) == 1 else write_object(columns)


def _write_tensor(name: str, array: np.ndarray) -> bytes:
    if not array.ndim:
        return write_value(_to_json(name, array))
    return write_list(lambda part: _to_json(name, array[part]), len(array), array.size)


def _write_rows(outputs: Mapping[str, np.ndarray]) -> bytes:
    if not all(array.ndim for array in outputs.values()):
        raise invalid("An output is a scalar, so it has no row form. Use 'inputs'.")
    lengths = {len(array) for array in outputs.values()}
    if len(lengths) > 1:
        raise invalid("The outputs differ in their first dimension, so they have no row form. Use 'inputs'.")
    if len(outputs) == 1:
        return _write_columns(outputs)

    def rows(part: slice) -> list[dict[str, Any]]:
        columns = [_to_json(name, array[part]) for name, array in outputs.items()]
        return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]

    return write_list(rows, max(lengths, default=0), sum(array.size for array in outputs.values()))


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
        if not isinstance(value, list) or len(value) < 2:
            return _to_array(value, dtype)
        width = len(value[0]) if isinstance(value[0], list) else 1
        parts = []
        seen: dict[bytes, bytes] = {}
        for part in slices(len(value), width):
            parts.append(_to_array(value[part], dtype, seen))
            # Freed as it is read: all at once, that would be another long step.
            value[part] = [None] * len(parts[-1])
        if len({part.shape[1:] for part in parts}) > 1:
            raise ValueError(_RAGGED)
        return np.concatenate(parts)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise invalid(f"{name} is not a tensor of {tf.as_dtype(code).name}: {error}.") from None


def _to_array(value: Any, dtype: np.dtype, seen: dict[bytes, bytes] | None = None) -> np.ndarray:
    nested = np.array(value, object)
    leaves = nested.ravel().tolist()
    if wrong := set(map(type, leaves)) - _JSON_TYPES[dtype.kind]:
        if list in wrong:
            raise ValueError(_RAGGED)
        raise ValueError(f"it holds {json.dumps(next(leaf for leaf in leaves if type(leaf) in wrong)):.80}")
    if dtype.kind == "O":
        leaves = to_bytes(leaves) if seen is None else shared(to_bytes(leaves), seen)
    with np.errstate(over="raise"):
        return np.array(leaves, dtype).reshape(nested.shape)


def _to_json(name: str, array: np.ndarray) -> Any:
    if array.dtype.kind not in _JSON_TYPES:
        raise _no_json_form(name)
    return to_lists(array, as_base64=name.endswith("_bytes"))


def _no_json_form(name: str) -> tf.errors.OpError:
    return tf.errors.UnimplementedError(None, None, f"The type of {name} has no JSON form. Use gRPC.")
