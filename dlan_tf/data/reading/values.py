"""Turns Arrow columns of any type into text and numbers. What cannot be converted is missing."""

import json
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def scalar_text(value: Any) -> str | None:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps(list(value), default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if pd.isna(value) is True else str(value)


def text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers get no fraction or exponent: pandas makes floats of integer ids as soon as one is missing."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column.cast(pa.float64()), None)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        return pc.if_else(whole, text(column.cast(pa.int64(), safe=False)), column.cast(pa.large_string()))
    if isinstance(column.type, pa.BaseExtensionType | pa.FixedSizeBinaryType) or pa.types.is_binary(column.type):
        return pa.chunked_array([[scalar_text(value) for value in column.to_pylist()]], pa.large_string())
    return column.cast(pa.large_string())


def filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text with "" for what is missing."""
    column = text(column)
    return column.fill_null("") if column.null_count else column


def label(text: str) -> str:
    """Labels that look the same become the same, whatever their spaces and the form of their accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def codes(column: pa.ChunkedArray) -> tuple[np.ndarray, pd.Index]:
    """A number for each cell, and the text of each number."""
    return pd.factorize(pd.Series(pd.arrays.ArrowStringArray(column)))


def is_empty(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.equal(column, ""), bool)


def matches(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(column, pattern), bool)


def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """float64, with NaN for what is no number. A comma is a decimal comma."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return pa.chunked_array([_parse_numbers(chunk) for chunk in text(column).chunks], pa.float64()).to_numpy()


def _parse_numbers(chunk: pa.Array) -> pa.Array:
    try:
        return chunk.cast(pa.float64())
    except pa.ArrowInvalid:
        chunk = pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(chunk, "NFKC")), ",", ".")
        chunk = pc.replace_substring(chunk, "\N{MINUS SIGN}", "-")
        return pc.if_else(pc.match_substring_regex(chunk, _NUMBER), chunk, None).cast(pa.float64())
