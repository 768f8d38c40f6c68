"""Check-ins that are given to a trained model, which need no coordinates."""

import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd

from dlan_tf.data.columns import COORDINATES
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins


def read_history(source: Any, catalog: Catalog, read: Callable[..., pd.DataFrame] = read_checkins) -> pd.DataFrame:
    """A time with no zone is local at its place, as the catalog has it, or else in the catalog's main zone."""
    options: dict[str, Any] = {"require_coordinates": False, "default_zone": catalog.main_zone}
    history = read(source, **options)
    if len(catalog.zones) == 1 or history.attrs["summary"]["time_zone"] != f"{catalog.main_zone}, assumed":
        return history
    with warnings.catch_warnings(action="ignore", category=SkippedRowsWarning):
        return read(source, places=catalog.places[list(COORDINATES)].reset_index(), **options)
