"""Any source of check-ins, as one clean table."""

import os
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import summary
from dlan_tf.data.columns import COORDINATES, FIELDS, LABELS, LATITUDE, PLACE, STRING, TIME, USER
from dlan_tf.data.reading import files, positions, tfds_source, times
from dlan_tf.data.reading.cleaning import clean
from dlan_tf.data.reading.clocks import LOCAL
from dlan_tf.data.reading.headers import DATE, Wanted
from dlan_tf.data.reading.raw import Rows, from_frame
from dlan_tf.data.reading.settings import PlaceZones, Settings
from dlan_tf.errors import InputError, check_choice
from dlan_tf.limits import MAX_ID_LENGTH

MAX_SKIPPED = 0.2
_DTYPES = dict.fromkeys(FIELDS, STRING) | dict.fromkeys(COORDINATES, "float64") | {TIME: "datetime64[s, UTC]"}


class SkippedRowsWarning(UserWarning):
    """Some rows of a source, or an option, could not be used."""


def read_checkins(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    time_format: str | None = None,
    places: Any = None,
    encoding: str | None = None,
    max_skipped: float = MAX_SKIPPED,
    require_coordinates: bool = True,
    default_zone: str | None = None,
    place_zones: PlaceZones | None = None,
) -> pd.DataFrame:
    """Reads check-ins into the table that everything else takes.

    Args:
        source: a file, folder or pattern; a DataFrame; a TFDS name; or what `tfds.load` returned.
        columns: the header of any field that is not recognised, as in `{"poi_id": "shop"}`. `""` leaves a field out.
        time_zone: the zone of times that state none. By default they are local time at the place.
            `"local"` reads every time so, even one that states a zone.
        time_format: a `strptime` format, or `"%s"` for Unix seconds.
        places: a file or DataFrame with each place's coordinates, and perhaps its category and name.
        encoding: of text files, where it is detected wrongly.
        max_skipped: the share of unusable rows above which reading stops.
        require_coordinates: if false, as for a history, coordinates may be absent or NaN, and there may be no rows.
        default_zone: the zone of times that state none, where no row of the same user has a known place.
        place_zones: gives the zones of place ids, with None for one that it does not know. It wins over coordinates.

    Returns:
        `user_id` and `poi_id` (strings), `timestamp` (UTC, seconds), `latitude`, `longitude`, and `category` and
        `name` if the source has them, in the source's order and with its duplicates. `attrs["summary"]` says what
        was read and what was skipped.

    Example:
        >>> read_checkins("visits.csv", columns={"poi_id": "shop"}, time_zone="UTC")
    """
    given = {name: str(header) for name, header in (columns or {}).items()}
    for name in given:
        check_choice("field for --column", name, [*FIELDS, DATE])
    if time_zone and time_zone.lower() == LOCAL:
        time_zone = LOCAL
    elif time_zone:
        times.find_zone(time_zone)
    if time_format:
        times.check_format(time_format)
    if not 0 <= max_skipped <= 1:
        raise InputError(f"--max-skipped is a share, from 0 to 1. Received: {max_skipped}.")

    is_typed = isinstance(source, pd.DataFrame) and _has_clean_types(source)
    zone_matters = time_zone and (require_coordinates or time_zone == LOCAL)
    has_options = given or places is not None or time_format or encoding or zone_matters
    if is_typed and not has_options and _is_unchanged(source, require_coordinates):
        return source.copy(deep=False)

    was_read = is_typed or (isinstance(source, pd.DataFrame) and "summary" in source.attrs)
    settings = Settings(
        *(time_zone, time_format, encoding, max_skipped, require_coordinates, default_zone, place_zones),
        check_swap=not was_read and not set(COORDINATES) & set(given),
        check_nights=require_coordinates and not was_read and not time_zone,
    )
    place_rows, place_files = None, []
    if places is not None:
        # Headers named for the log's coordinates and labels are meant for the table that has them.
        for_places = {name: given.pop(name) for name in (*COORDINATES, *LABELS) if given.get(name)}
        place_rows = _read_rows(places, Wanted([PLACE, *COORDINATES], for_places, given.get(PLACE)), encoding)
        place_files = [Path(part.source).resolve() for part in place_rows.parts]
    required = [USER, PLACE, TIME, *(COORDINATES if require_coordinates and places is None else ())]
    rows = _read_rows(source, Wanted(required, given), encoding, place_files)

    frame, unused = clean(rows, place_rows, settings)
    if require_coordinates and frame.empty:
        raise InputError(f"{rows.source}: has no rows. Give a log with check-ins in it.")
    if lines := summary.skipped_lines(frame.attrs["summary"]) + unused:
        warnings.warn(f"{rows.source}: {'; '.join(lines)}", SkippedRowsWarning, stacklevel=2)
    return frame


def _read_rows(source: Any, wanted: Wanted, encoding: str | None, ignored: Collection[Path] = ()) -> Rows:
    if isinstance(source, pd.DataFrame):
        part = from_frame(source, wanted)
    elif tfds_source.is_dataset(source):
        part = tfds_source.from_dataset(source, wanted)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(
            f"give a path, a DataFrame, a TFDS name or a tf.data.Dataset. Received: {type(source).__name__}."
        )
    elif isinstance(source, str) and tfds_source.is_tfds_name(source) and not Path(source).is_file():
        part = tfds_source.from_dataset(tfds_source.load(source), wanted, source)
    else:
        found = files.find_files(os.fspath(source))
        found = [path for path in found if path.resolve() not in ignored] or found
        name = str(found[0]) if len(found) == 1 else os.fspath(source)
        parts = [part for path in found for part in files.read_file(path, wanted, encoding)]
        if not parts:
            raise InputError(f"{name}: has no rows. Give a log with check-ins in it.")
        return Rows(name, parts)
    return Rows(part.source, [part])


def _has_clean_types(frame: pd.DataFrame) -> bool:
    typed = [name for name, dtype in frame.dtypes.items() if name in _DTYPES and dtype == _DTYPES[name]]
    return {USER, PLACE, TIME} <= set(typed) and typed == list(frame.columns)


def _is_unchanged(frame: pd.DataFrame, require_coordinates: bool) -> bool:
    """Whether a table is still as it was read. pandas hands `attrs` on to slices and edited copies."""
    stated = frame.attrs.get("summary", {})
    if frame.empty or stated.get("check_ins") != len(frame) or list(stated["columns"]) != list(frame.columns):
        return False
    if not frame.index.equals(pd.RangeIndex(len(frame))) or any(frame[name].hasnans for name in frame.columns):
        return False
    if LATITUDE in frame and not positions.is_sound(frame[list(COORDINATES)].to_numpy().T).all():
        return False
    lengths = (np.asarray(pc.binary_length(pa.array(frame[name]))) for name in (USER, PLACE))
    return (
        (LATITUDE in frame or not require_coordinates)
        and summary.time_span(frame).items() <= stated.items()
        and all(length.min() > 0 and length.max() <= MAX_ID_LENGTH for length in lengths)
    )
