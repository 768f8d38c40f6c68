"""Any source of check-ins, as one clean table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from dlan_tf.data.columns import CATEGORY, COORDINATES, FIELDS, LATITUDE, LONGITUDE, PLACE, STRING, TIME, USER


def read_checkins(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    time_format: str | None = None,
    places: Any = None,
    require_coordinates: bool = True,
    default_zone: str | None = None,
) -> pd.DataFrame:
    """Reads a DataFrame, a CSV file with the table's own column names, or Foursquare's official layout."""
    if isinstance(source, pd.DataFrame):
        frame = source
    elif ".txt" in str(source):
        names = [USER, PLACE, "category_id", CATEGORY, LATITUDE, LONGITUDE, "offset", TIME]
        frame = pd.read_csv(source, sep="\t", names=names, encoding="latin-1", dtype=str, keep_default_na=False)
        frame[TIME] = pd.to_datetime(frame[TIME], format="%a %b %d %H:%M:%S %z %Y")
    else:
        frame = pd.read_csv(source, dtype=str, keep_default_na=False)
    types = {field: float if field in COORDINATES else STRING for field in FIELDS if field in frame and field != TIME}
    frame = frame[[field for field in FIELDS if field in frame]].astype(types).reset_index(drop=True)
    frame[TIME] = pd.to_datetime(frame[TIME], utc=True).dt.as_unit("s")
    frame.attrs["summary"] = {"rows_read": len(frame), "check_ins": len(frame), "skipped": {}}
    return frame
