"""What the JSON of every REST method shares: the body, strings and floats."""

import base64
import json
from typing import Any

import numpy as np

from dlan_tf.export.loaded import DEFAULT_SIGNATURE
from dlan_tf.export.status import invalid


def read_body(body: bytes) -> tuple[dict[str, Any], str]:
    """The body's object, and the signature that it names."""
    try:
        document = json.loads(body.decode())
    except (ValueError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(document, dict):
        raise invalid("The body must be a JSON object.")
    signature_name = document.get("signature_name", "")
    if not isinstance(signature_name, str):
        raise invalid("'signature_name' must be a string.")
    return document, signature_name or DEFAULT_SIGNATURE


def write_body(document: dict[str, Any]) -> bytes:
    # A string's bytes go out as they are, UTF-8 or not, as in TF Serving.
    return json.dumps(document, ensure_ascii=False).encode(errors="surrogateescape")


def is_base64(value: dict[str, Any]) -> bool:
    return len(value) == 1 and isinstance(value.get("b64"), str)


def to_bytes(values: list[Any]) -> list[bytes]:
    """Reads strings and `{"b64": ...}` objects, or raises `ValueError`."""
    return [value.encode() if type(value) is str else _from_base64(value) for value in values]


def _from_base64(value: dict[str, Any]) -> bytes:
    if not is_base64(value):
        raise ValueError('an object in it is not of the form {"b64": "..."}')
    # Padding is optional in TF Serving.
    return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)


def to_lists(array: np.ndarray, as_base64: bool = False) -> Any:
    if array.dtype == np.float32:
        # By way of the shortest text, so that 0.2 is not written as 0.20000000298023224.
        return array.astype(str).astype(float).tolist()
    if array.dtype.kind != "O":
        return array.tolist()
    leaves: list[Any]
    if as_base64:
        leaves = [{"b64": base64.b64encode(leaf).decode()} for leaf in array.flat]
    else:
        leaves = [leaf.decode(errors="surrogateescape") for leaf in array.flat]
    return np.array(leaves, object).reshape(array.shape).tolist()
