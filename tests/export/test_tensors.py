import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from dlan_tf.export.tensors import NUMPY_TYPES, fill, to_array


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("shape", [(), (2, 3), (2, 0)])
@pytest.mark.parametrize("dtype", NUMPY_TYPES.values(), ids=str)
def test_every_type_agrees_with_tensorflow(dtype, shape, packed):
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    array = numbers.astype(bytes).astype(object) if dtype.kind == "O" else numbers.astype(dtype)
    ours = TensorProto()
    fill(ours, array, packed)
    parsed = tf.io.parse_tensor(ours.SerializeToString(), tf.as_dtype(dtype))
    np.testing.assert_array_equal(np.asarray(parsed.numpy(), dtype), array, strict=True)
    for tensor in (ours, tf.make_tensor_proto(array)):
        np.testing.assert_array_equal(to_array("x", tensor), array, strict=True)


def test_strings_keep_their_trailing_zero_bytes():
    tensor = TensorProto()
    fill(tensor, np.array([b"a\0", "é"], object))
    assert to_array("x", tensor).tolist() == [b"a\0", "é".encode()]


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        ([10**6, 10**6], {"dtype": "DT_FLOAT", "float_val": [1]}),
        ([10**9, 0], {"dtype": "DT_FLOAT"}),
        ([-1], {"dtype": "DT_FLOAT", "float_val": [1]}),
        ([1], {"dtype": "DT_FLOAT", "float_val": [1, 2]}),
        ([1], {"dtype": "DT_FLOAT", "tensor_content": b"abc"}),
        ([1], {"dtype": "DT_STRING", "tensor_content": b"12345678"}),
        ([1], {"dtype": "DT_INT8", "int_val": [300]}),
        ([1] * 100, {"dtype": "DT_FLOAT", "float_val": [1]}),
        ([], {"dtype": "DT_RESOURCE"}),
        ([], {}),
    ],
)
def test_a_tensor_that_does_not_hold_what_it_declares_is_refused(shape, fields):
    tensor = TensorProto(tensor_shape={"dim": [{"size": size} for size in shape]}, **fields)
    with pytest.raises(tf.errors.InvalidArgumentError, match="tensor parsing error: speed"):
        to_array("speed", tensor)
