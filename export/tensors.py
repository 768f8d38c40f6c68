"""NumPy arrays to and from TensorProtos.

`tf.make_ndarray` is slower, and repeats the last value to fill whatever shape is declared: a few bytes could ask for
terabytes. `tf.make_tensor_proto` packs numbers as raw bytes, where TF Serving's clients look in `float_val`.
"""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import tensor_pb2
from tensorflow_serving.apis import predict_pb2

from dlan_tf.export.slices import shared, slices
from dlan_tf.export.status import invalid

# The field that lists a type's values, and the type in which it lists them.
_FIELDS = {
    tf.string: ("string_val", object),
    tf.bool: ("bool_val", np.bool_),
    tf.float16: ("half_val", np.uint16),
    tf.bfloat16: ("half_val", np.uint16),
    tf.float32: ("float_val", np.float32),
    tf.float64: ("double_val", np.float64),
    tf.complex64: ("scomplex_val", np.float32),
    tf.complex128: ("dcomplex_val", np.float64),
    tf.int8: ("int_val", np.int8),
    tf.int16: ("int_val", np.int16),
    tf.int32: ("int_val", np.int32),
    tf.int64: ("int64_val", np.int64),
    tf.uint8: ("int_val", np.uint8),
    tf.uint16: ("int_val", np.uint16),
    tf.uint32: ("uint32_val", np.uint32),
    tf.uint64: ("uint64_val", np.uint64),
}
NUMPY_TYPES = {dtype.as_datatype_enum: np.dtype(dtype.as_numpy_dtype) for dtype in _FIELDS}
_CODES = {dtype: code for code, dtype in NUMPY_TYPES.items()}
_FIELD_OF = {dtype.as_datatype_enum: field for dtype, field in _FIELDS.items()}
# A tensor of shape [n, 0] takes no data, yet a graph may allocate n of something for it.
_MAX_EMPTY_EXTENT = 65536


def to_array(name: str, tensor: tensor_pb2.TensorProto) -> np.ndarray:
    """Reads a tensor, whose values must fill its shape exactly."""
    if tensor.dtype not in NUMPY_TYPES:
        raise invalid(f"tensor parsing error: {name}: dtype {tensor.dtype} is neither a number, a bool nor a string.")
    dtype = NUMPY_TYPES[tensor.dtype]
    field, listed_type = _FIELD_OF[tensor.dtype]
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    try:
        if content := tensor.tensor_content:
            values = np.frombuffer(content, dtype)
        else:
            listed = getattr(tensor, field)
            values = np.empty(len(listed), listed_type)
            seen: dict[bytes, bytes] = {}
            for part in slices(len(values)):
                values[part] = shared(listed[part], seen) if dtype.kind == "O" and part.start else listed[part]
            values = values.view(dtype)
        if min(shape, default=0) < 0:
            raise ValueError("a dimension is negative")
        array = values.reshape(shape)
        if not array.size and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
            raise ValueError("the shape is too large for an empty tensor")
    except (ValueError, OverflowError) as error:
        raise invalid(f"tensor parsing error: {name}: its values do not fit shape {shape[:8]} ({error}).") from None
    return array


def to_arrays(tensors: Mapping[str, tensor_pb2.TensorProto]) -> dict[str, np.ndarray]:
    return {name: to_array(name, tensors[name]) for name in tensors}


def fill(tensor: tensor_pb2.TensorProto, array: np.ndarray, packed: bool = False) -> None:
    """Writes an array into an empty tensor. `packed` numbers go as raw bytes, which is quicker for both sides."""
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    values = array.ravel()
    if array.dtype.kind in "OSU":
        tensor.dtype = tf.string.as_datatype_enum
        for part in slices(len(values)):
            tensor.string_val.extend(
                [text.encode() if isinstance(text, str) else text for text in values[part].tolist()]
            )
        return
    tensor.dtype = code = _CODES[array.dtype]
    if packed:
        tensor.tensor_content = array.tobytes()
    else:
        field, listed_type = _FIELD_OF[code]
        values = values.view(listed_type)
        for part in slices(len(values)):
            getattr(tensor, field).extend(values[part].tolist())


def predict_request(
    signature_name: str, inputs: Mapping[str, np.ndarray], name: str = "dlan", version: int | None = None
) -> predict_pb2.PredictRequest:
    request = predict_pb2.PredictRequest()
    request.model_spec.name = name
    request.model_spec.signature_name = signature_name
    if version is not None:
        request.model_spec.version.value = version
    for key, array in inputs.items():
        fill(request.inputs[key], array, packed=True)
    return request
