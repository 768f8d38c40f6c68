"""A catalog as a model's file holds it, in every released format."""

import base64
import io
import json
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.preparing import place_statistics
from dlan_tf.data.preparing.privacy import CASUAL_VISITS, Privacy


def to_text(fields: dict[str, Any]) -> str:
    arrays: dict[str, Any] = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    others = json.dumps({name: fields[name] for name in fields if name not in arrays}, default=pd.Index.tolist)
    buffer = io.BytesIO()
    np.savez(buffer, json=np.frombuffer(others.encode(), np.uint8), **arrays)
    return base64.b64encode(buffer.getbuffer()).decode()


def from_text(text: str) -> dict[str, Any]:
    """Today's fields of a `Catalog`."""
    values = dict(np.load(io.BytesIO(base64.b64decode(text))))
    for name, value in json.loads(values.pop("json").tobytes()).items():
        values[name] = pd.Index(value) if isinstance(value, list) else value
    if "frequented" not in values:
        values |= _of_format_1(values)
    return place_statistics.neutral(len(values["place_ids"])) | values


def _of_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """It has counts alone, so a place is frequented only if it would be whoever made its check-ins."""
    visitors, privacy = values["visitors"], Privacy()
    surely_casual = visitors - (values["check_ins"] - visitors) // CASUAL_VISITS
    is_residential = privacy.is_residential(values["categories"])[values["category"]]
    return {
        **{name: _whole_ids(values[name]) for name in ("place_ids", "user_ids")},
        "opening_hours": pd.Index([""]).repeat(len(visitors)),
        "frequented": privacy.is_frequented(visitors, surely_casual) & ~is_residential,
        "private_visits": np.zeros(0, np.int64),
        **dict.fromkeys(["public", "shared"], int((visitors >= values["min_visitors"]).sum())),
        **dict.fromkeys(["has_listings", "knows_visitors", "merges_stays"], False),
        "ranks_all": values["min_visitors"] == 0,
        "min_visitors": privacy.min_visitors,
        "private_categories": pd.Index([]),
        "time_step": 1,
    }


def _whole_ids(ids: pd.Index) -> pd.Index:
    """Format 1 kept the id `71.0` as it was typed, and a file's is now read as `71`."""
    whole = ids.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return whole if whole.is_unique else ids
