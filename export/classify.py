"""What Classify asks of a signature, and its messages: `tf.train.Example`s in, labels with scores out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.input_pb2 import Input

from dlan_tf.export.status import MAX_REQUEST_BYTES, TooLargeError, invalid

EXAMPLES = "inputs"
_OUTPUT_TYPES = {"classes": tf.string, "scores": tf.float32}


class Classified(NamedTuple):
    """Both are `(examples, classes)`. Where a signature gives only one of them, the other holds `b""` or 0."""

    classes: np.ndarray
    scores: np.ndarray


def with_context(examples: Sequence[bytes], context: bytes) -> np.ndarray:
    """Joins serialized examples to their context. Of two features with one name, the example's own counts."""
    if not examples:
        raise invalid("Input is empty. Send at least one example.")
    if len(context) * len(examples) + sum(map(len, examples)) > MAX_REQUEST_BYTES:
        raise TooLargeError("With the context in every example, the request")
    return np.array([context + example for example in examples], object)


def examples_of(sent: Input) -> Sequence[tf.train.Example]:
    return (
        sent.example_list_with_context if sent.HasField("example_list_with_context") else sent.example_list
    ).examples


def serialized_examples(sent: Input) -> np.ndarray:
    examples = [example.SerializeToString() for example in examples_of(sent)]
    return with_context(examples, sent.example_list_with_context.context.SerializeToString())


def check_signature(name: str, signatures: Mapping[str, SignatureDef]) -> None:
    """The method name is not checked, as in TF Serving: `tf.saved_model.save` writes Predict's for every signature."""
    fitting = [
        key
        for key, signature in signatures.items()
        if set(signature.inputs) == {EXAMPLES} and len(signature.outputs) <= 2
        if any(output in _OUTPUT_TYPES for output in signature.outputs)
    ]
    if name in fitting:
        return
    advice = f"Choose from: {', '.join(fitting)}." if fitting else "This model has no signature for Classify."
    if name not in signatures:
        raise invalid(f"No signature was found with the name: {name}. {advice}")
    raise invalid(
        f'Classify needs the one input "inputs", and outputs "classes" or "scores", unlike "{name}". {advice}'
    )


def classified(outputs: Mapping[str, np.ndarray], examples: int) -> Classified:
    given = {name: outputs[name] for name in _OUTPUT_TYPES if name in outputs}
    shape = next(iter(given.values())).shape
    for name, array in given.items():
        dtype = tf.as_dtype(array.dtype)
        if dtype != _OUTPUT_TYPES[name]:
            raise invalid(f"The model's {name} must be {_OUTPUT_TYPES[name].name} for Classify, not {dtype.name}.")
        if array.ndim != 2 or len(array) != examples:
            raise invalid(f"The model's {name} must have shape [{examples}, K] for Classify, not {list(array.shape)}.")
        if array.shape != shape:
            raise invalid(f"The model gave {shape[1]} classes and {array.shape[1]} scores for each example.")
    return Classified(
        given["classes"] if "classes" in given else np.full(shape, b"", object),
        given["scores"] if "scores" in given else np.zeros(shape, np.float32),
    )
