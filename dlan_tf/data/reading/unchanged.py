"""Tells a table that has been read already, so that reading it again costs little and keeps its summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import COORDINATES, FIELDS, LATITUDE, LISTING_FIELDS, PLACE, SPLIT, STRING, TIME, USER
from dlan_tf.data.reading import positions
from dlan_tf.limits import MAX_ID_LENGTH

_DTYPES = dict.fromkeys((*FIELDS, *LISTING_FIELDS, SPLIT), STRING) | dict.fromkeys(COORDINATES, "float64")
_DTYPES[TIME] = "datetime64[s, UTC]"


def has_clean_types(source: Any, required: Sequence[str]) -> bool:
    if not isinstance(source, pd.DataFrame):
        return False
    typed = [name for name, dtype in source.dtypes.items() if name in _DTYPES and dtype == _DTYPES[name]]
    return set(required) <= set(typed) and typed == list(source.columns)


def was_read(source: Any) -> bool:
    """pandas hands `attrs` on to slices and edited copies."""
    return isinstance(source, CheckIns) or (isinstance(source, pd.DataFrame) and "summary" in source.attrs)


def is_sound(frame: pd.DataFrame, rows: int | None) -> bool:
    """Whether a table with clean types has as many rows as its summary says, and none that reading would skip."""
    if frame.empty or rows != len(frame) or not frame.index.equals(pd.RangeIndex(len(frame))):
        return False
    if any(frame[name].hasnans for name in frame.columns):
        return False
    if LATITUDE in frame and not positions.is_sound(frame[list(COORDINATES)].to_numpy().T).all():
        return False
    lengths = (np.asarray(pc.binary_length(pa.array(frame[name]))) for name in (USER, PLACE) if name in frame)
    return all(length.min() > 0 and length.max() <= MAX_ID_LENGTH for length in lengths)
