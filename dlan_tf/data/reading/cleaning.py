"""From the columns of a source to the check-in table and its summary."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import summary
from dlan_tf.data.columns import COORDINATES, FIELDS, LABELS, LATITUDE, LONGITUDE, PLACE, TIME, USER
from dlan_tf.data.reading import times, values
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.skipping import Skipped
from dlan_tf.errors import InputError
from dlan_tf.limits import MAX_ID_LENGTH


@dataclass(frozen=True)
class Settings:
    """The arguments of `read_checkins` that bear on cleaning."""

    time_zone: str | None
    time_format: str | None
    default_zone: str | None
    require_coordinates: bool
    max_skipped: float


def clean(rows: Rows, places: Rows | None, settings: Settings) -> pd.DataFrame:
    skipped = Skipped(rows)
    text = {USER: _ids(rows, USER), PLACE: _ids(rows, PLACE)}
    skipped.add("no_user", _is_empty(text[USER]))
    skipped.add("no_place", _is_empty(text[PLACE]))
    seconds, is_utc = times.read_times(rows, settings.time_format)
    skipped.add("no_time", np.isnan(seconds))
    skipped.add("future_time", _stray_future(seconds))

    text |= {name: values.labels(rows.column(name)) for name in LABELS if name in rows.headers}
    position = _position(rows)
    if places is not None:
        listed = _look_up(places, text, position)
        if settings.require_coordinates:
            skipped.add("unlisted_place", ~listed & np.isnan(position[0]))
    for reason, bad in coordinate_faults(*position).items():
        if settings.require_coordinates:
            skipped.add(reason, bad)
        position[:, bad] = np.nan
    skipped.check(settings.max_skipped)

    notes = _notes(rows, seconds[skipped.keep & ~is_utc])
    zone = _settle_zone(rows, seconds, skipped.keep & ~is_utc, position, settings)
    keep = slice(None) if skipped.keep.all() else skipped.keep
    table = {name: pd.arrays.ArrowStringArray(column)[keep] for name, column in text.items()}
    table[TIME] = pd.DatetimeIndex(seconds[keep].astype(np.int64).view("datetime64[s]"), tz="UTC")
    if places is not None or LATITUDE in rows.headers:
        table[LATITUDE], table[LONGITUDE] = position[:, keep]
    frame = pd.DataFrame({name: table[name] for name in FIELDS if name in table}, copy=False)

    headers = dict(rows.headers)
    if places is not None:
        headers |= {name: f"{header} in {places.source}" for name, header in places.headers.items() if name != PLACE}
    frame.attrs["summary"] = {
        "rows_read": skipped.rows_read,
        **summary.count(frame),
        "skipped": skipped.reasons,
        "columns": {name: headers[name] for name in frame.columns},
        "time_zone": zone,
        "notes": notes,
    }
    return frame


def coordinate_faults(latitude: np.ndarray, longitude: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "no_coordinates": np.isnan(latitude) | np.isnan(longitude),
        "coordinates_out_of_range": (np.abs(latitude) > 90) | (np.abs(longitude) > 180),
        "coordinates_zero": (latitude == 0) & (longitude == 0),
    }


def _stray_future(seconds: np.ndarray) -> np.ndarray:
    """A few future rows are typos or sentinels, and would pass for the log's end. Many are a shifted calendar."""
    future = seconds > time.time() + 2 * 86400
    return future if future.sum() <= len(seconds) / 20 else np.zeros_like(future)


def _is_empty(text: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.equal(text, ""), bool)


def _ids(rows: Rows, name: str) -> pa.ChunkedArray:
    column = rows.column(name)
    problem = f'{rows.source}: an id in "{rows.headers[name]}"'
    if pa.types.is_floating(column.type):
        rounded = np.abs(column.to_numpy()) > 2 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        if rounded.any():
            where = rows.cite(name, int(rounded.argmax()))
            raise InputError(f"{problem} is too large for a float to hold exactly ({where}). Load the ids as text.")
    ids = values.filled(column)
    too_long = np.asarray(pc.binary_length(ids)) > MAX_ID_LENGTH
    if too_long.any():
        where = rows.cite(name, int(too_long.argmax()))
        raise InputError(f"{problem} is over {MAX_ID_LENGTH} bytes long ({where}). Shorten it, or see --column.")
    return ids


def _position(rows: Rows) -> np.ndarray:
    """Latitudes above longitudes, NaN where there are none."""
    if LATITUDE not in rows.headers:
        return np.full((2, len(rows)), np.nan)
    return np.stack([values.numbers(rows.column(name)) for name in COORDINATES])


def _look_up(places: Rows, text: dict[str, pa.ChunkedArray], position: np.ndarray) -> np.ndarray:
    """Overwrites positions and labels with what the table of places has. Returns which rows it lists."""
    ids, known = _ids(places, PLACE), _position(places)
    # Of a place's several rows, the first with sound coordinates counts.
    faulty = np.any(list(coordinate_faults(*known).values()), axis=0)
    order = np.argsort(faulty, kind="stable")
    found = pa.array(order).take(pc.index_in(text[PLACE], ids.take(order).combine_chunks()))
    listed = np.asarray(found.is_valid(), bool)
    entry = np.asarray(found.drop_null(), np.int64)
    better = ~faulty[entry] | np.isnan(position[0, listed])
    position[:, np.flatnonzero(listed)[better]] = known[:, entry[better]]
    for name in set(LABELS) & set(places.headers):
        labels = values.filled(values.labels(places.column(name)).take(found))
        text[name] = pc.if_else(pc.equal(labels, ""), text.get(name, labels), labels)
    return listed


def _settle_zone(rows: Rows, seconds: np.ndarray, wall: np.ndarray, position: np.ndarray, settings: Settings) -> str:
    """Turns the wall clocks among `seconds` into UTC, and says what was assumed."""
    if not wall.any():
        return "stated in the times"
    if zone := settings.time_zone or times.zone_in_header(rows):
        seconds[wall] = times.from_wall_clock(seconds[wall], zone)
        return f"{zone}, as {'given' if settings.time_zone else 'the header says'}"
    nowhere = wall & np.isnan(position[0])
    if nowhere.any():
        if not settings.default_zone:
            where = rows.cite(TIME, int(nowhere.argmax()))
            raise InputError(f"{rows.source}: a time has no zone and no coordinates ({where}). Pass --time-zone.")
        seconds[nowhere] = times.from_wall_clock(seconds[nowhere], settings.default_zone)
    placed = wall & ~nowhere
    if not placed.any():
        return f"{settings.default_zone}, assumed"
    seconds[placed], zones = times.from_local_time(seconds[placed], *position[:, placed])
    return f"local time at each place, assumed ({', '.join(zones[:3])}{', ...' * (len(zones) > 3)})"


def _notes(rows: Rows, wall_clocks: np.ndarray) -> list[str]:
    notes = []
    if (files := len({part.source for part in rows.parts})) > 1:
        notes.append(f"read {files:,} files, from {rows.parts[0].source} to {rows.parts[-1].source}")
    if encodings := {part.encoding for part in rows.parts if part.encoding and "utf" not in part.encoding}:
        notes.append(f"text was read as {', '.join(sorted(encodings))}; if names look wrong, pass --encoding")
    if len(wall_clocks) and not (wall_clocks % 86400).any():
        notes.append("the times are dates with no time of day, and were read as midnight")
    return notes
