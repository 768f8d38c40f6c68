"""Tells one user's history that the reader would leave as it is. For a single query, reading is most of the work."""

import re
import time
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.columns import CATEGORY, COORDINATES, FIELDS, PLACE, TIME, USER
from dlan_tf.data.reading import positions, values
from dlan_tf.limits import MAX_HISTORY, MAX_ID_LENGTH

# An id with a point or a comma may be a number in another spelling, and a label in brackets a list.
_PLAIN_IDS = re.compile(rb"[\w:/@\0-]+")


def tidy_history(table: Any) -> dict[str, Any] | None:
    """The user, and the other columns from the oldest row on, with text as bytes. `None` in any case of doubt."""
    if not isinstance(table, pd.DataFrame) or not 0 < len(table) <= MAX_HISTORY:
        return None
    table = pd.DataFrame(table, copy=False)  # without its `attrs`, which pandas copies for each column
    names = table.columns.tolist()
    if not {USER, PLACE, TIME} <= set(names) <= set(FIELDS) or len(set(names)) < len(names):
        return None
    if table.index.names != [None] or not isinstance((times := table[TIME]).dtype, pd.DatetimeTZDtype):
        return None
    seconds = times.to_numpy("datetime64[s]").view(np.int64)
    order = seconds.argsort()
    seconds = seconds[order]
    if seconds[0] < 0 or seconds[-1] > time.time() + 86_400 or (seconds[1:] == seconds[:-1]).any():
        return None

    texts = {
        name: np.asarray(table[name].array, object)[order].tolist() for name in (USER, PLACE, CATEGORY) if name in names
    }
    try:
        joined = {name: "\0".join(column).encode() for name, column in texts.items()}
    except (TypeError, UnicodeError):
        return None
    found: dict[str, Any] = {name: text.split(b"\0") for name, text in joined.items()}
    if len(set(found[USER])) > 1 or any(len(column) != len(order) for column in found.values()):
        return None
    if max(max(map(len, column)) for column in found.values()) > MAX_ID_LENGTH or b"" in found[PLACE]:
        return None
    if not (_PLAIN_IDS.fullmatch(found[USER][0]) and _PLAIN_IDS.fullmatch(joined[PLACE])):
        return None
    if (labels := "|".join(set(texts.get(CATEGORY, ())))) != values.label(labels) or re.search(r"\[| \||\| ", labels):
        return None

    if given := [name for name in COORDINATES if name in names]:
        position = np.array([table[name].to_numpy() for name in given])[:, order]
        if len(given) < 2 or position.dtype != np.float64 or not positions.needs_no_mending(position):
            return None
        found |= dict(zip(COORDINATES, position.astype(np.float32), strict=True))
    return found | {USER: texts[USER][0], TIME: seconds}
