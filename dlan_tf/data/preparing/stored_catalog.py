"""A catalog as a model's file holds it, in every released format."""

import base64
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa

from dlan_tf.data.preparing import place_statistics
from dlan_tf.data.preparing.privacy import CASUAL_VISITS, Privacy
from dlan_tf.data.texts import as_arrow

# Before the names of its arrays, which lie beside the weights.
PREFIX = "catalog:"
_STARTS = ":starts"


def to_arrays(fields: dict[str, Any]) -> dict[str, np.ndarray]:
    """Texts are their UTF-8 bytes end to end, with where each begins. Single values share one JSON object."""
    arrays, singles = {}, dict[str, Any]()
    for name, value in fields.items():
        if isinstance(value, pd.Index):
            texts = pa.concat_arrays([as_arrow(value)])  # a copy that starts at the first of its bytes
            arrays[name + _STARTS] = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
            arrays[name] = np.frombuffer(texts.buffers()[2], np.uint8, arrays[name + _STARTS][-1])
        else:
            (arrays if isinstance(value, np.ndarray) else singles)[name] = value
    return arrays | {"json": np.frombuffer(json.dumps(singles).encode(), np.uint8)}


def fields_of(stored: Mapping[str, np.ndarray] | str) -> dict[str, Any]:
    """Today's fields of a `Catalog`. Format 1 is a NumPy archive in base64, with its texts among the JSON."""
    values = dict(np.load(io.BytesIO(base64.b64decode(stored))) if isinstance(stored, str) else stored)
    for name, value in json.loads(values.pop("json").tobytes()).items():
        values[name] = pd.Index(value) if isinstance(value, list) else value
    for name in [name.removesuffix(_STARTS) for name in values if name.endswith(_STARTS)]:
        starts = values.pop(name + _STARTS)
        texts = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(values[name]))
        texts.validate(full=True)
        values[name] = pd.Index(pd.arrays.ArrowStringArray(texts)).astype(str)
    if "frequented" not in values:
        values |= _of_format_1(values)
    return place_statistics.neutral(len(values["place_ids"])) | values


def read(file: Path) -> Mapping[str, np.ndarray] | str:
    """What a `.keras` file has of its catalog, without Keras."""
    with zipfile.ZipFile(file) as archive:
        if isinstance(text := json.loads(archive.read("config.json"))["config"]["catalog"], str):
            return text
        with archive.open("model.weights.h5") as stream, h5py.File(stream) as weights:
            return in_store(weights["vars"])


def in_store(store: Any) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(PREFIX): np.asarray(store[name]) for name in list(store.keys()) if name.startswith(PREFIX)
    }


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
