"""What the JSON of every REST method shares: the body, strings and floats."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dlan_tf.export.loaded import DEFAULT_SIGNATURE
from dlan_tf.export.slices import slices
from dlan_tf.export.status import invalid

# `json.loads` reads this much in a few milliseconds.
_BYTES_AT_ONCE = 2**18
_LIST_OF_CONTAINERS = re.compile(r"\[\s*[\[{]")


class _PiecewiseDecoder(json.JSONDecoder):
    """Walks the outer levels in Python, which lets other threads run, and leaves only the innermost lists to C."""

    scan_once: Callable[[str, int], tuple[Any, int]]
    parse_object: Callable[..., tuple[Any, int]]
    parse_array: Callable[..., tuple[Any, int]]

    def __init__(self) -> None:
        super().__init__()
        self._scan_at_once, self.scan_once = self.scan_once, self._scan

    def _scan(self, text: str, start: int) -> tuple[Any, int]:
        if text.startswith("{", start):
            return self.parse_object((text, start + 1), self.strict, self._scan, None, None)
        if _LIST_OF_CONTAINERS.match(text, start):
            return self.parse_array((text, start + 1), self._scan)
        return self._scan_at_once(text, start)


def read_body(body: bytes) -> tuple[dict[str, Any], str]:
    """The body's object, and the signature that it names."""
    try:
        document = json.loads(body.decode(), cls=_PiecewiseDecoder if len(body) > _BYTES_AT_ONCE else None)
    except (ValueError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(document, dict):
        raise invalid("The body must be a JSON object.")
    signature_name = document.get("signature_name", "")
    if not isinstance(signature_name, str):
        raise invalid("'signature_name' must be a string.")
    return document, signature_name or DEFAULT_SIGNATURE


def write_value(value: Any) -> bytes:
    # A string's bytes go out as they are, UTF-8 or not, as in TF Serving.
    return json.dumps(value, ensure_ascii=False).encode(errors="surrogateescape")


def write_list(elements: Callable[[slice], list[Any]], length: int, values: int) -> bytes:
    """A JSON list of `length` elements, which hold `values` values in all. They are asked for a slice at a time."""
    parts = slices(length, values // max(length, 1))
    return b"[%b]" % b", ".join(write_value(elements(part))[1:-1] for part in parts)


def write_object(members: Mapping[str, bytes]) -> bytes:
    """A JSON object of values that are already written."""
    return b"{%b}" % b", ".join(b"%b: %b" % (write_value(name), value) for name, value in members.items())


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
