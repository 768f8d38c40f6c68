"""From the columns of a source to the check-in table and its summary."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import summary
from dlan_tf.data.columns import FIELDS, LATITUDE, LONGITUDE, PLACE, SPLIT, TIME, USER
from dlan_tf.data.reading import own_split, positions, times, values
from dlan_tf.data.reading.clocks import Visits, overrules, to_utc
from dlan_tf.data.reading.frames import FRAME_NAME
from dlan_tf.data.reading.ids import ids_of_positions, read_ids
from dlan_tf.data.reading.labels import read_labels
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.settings import Settings
from dlan_tf.data.reading.skipping import Skipped


def clean(rows: Rows, places: Rows | None, settings: Settings) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table, and a line for each option that had nothing to apply to."""
    skipped = Skipped(rows)
    text = {USER: read_ids(rows, USER)}
    user, position = values.codes(text[USER])[0], positions.read_position(rows)
    skipped.add("no_user", values.is_empty(text[USER]))
    wrong_sign = np.zeros(len(rows), bool)
    if PLACE in rows.headers:
        text[PLACE] = read_ids(rows, PLACE)
        skipped.add("no_place", values.is_empty(text[PLACE]))
    else:
        wrong_sign = positions.mend_signs(position, user, np.arange(len(rows)))
        text[PLACE] = ids_of_positions(position)
        rows.headers[PLACE] = f"{rows.headers[LATITUDE]} + {rows.headers[LONGITUDE]}"
        rows.notes.append("there are no place ids, so each distinct position is a place")
        skipped.add_positions(position)
    seconds, is_utc = times.read_times(rows, settings.time_format)
    skipped.add("no_time", np.isnan(seconds))
    skipped.add("future_time", times.stray_future(seconds))

    text |= read_labels(rows)
    listed = np.ones(len(rows), bool) if places is None else _look_up(places, text, position)
    place, place_ids = values.codes(text[PLACE])
    mended = {
        positions.WRONG_SIGN: wrong_sign | positions.mend_signs(position, user, place),
        positions.FROM_OTHER_ROWS: positions.fill_from_other_rows(position, place),
    }
    if settings.require_coordinates:
        skipped.add("unlisted_place", ~listed & np.isnan(position[0]))
        skipped.add_positions(position)
    position[:, ~positions.is_sound(position)] = np.nan
    skipped.check(settings.max_skipped)
    if SPLIT in rows.headers:
        text[SPLIT] = own_split.read_parts(rows, skipped.keep)

    keep = np.flatnonzero(skipped.keep)
    table = {name: pd.arrays.ArrowStringArray(column) for name, column in text.items()}
    if len(keep) < len(rows):
        table = {name: column[keep] for name, column in table.items()}
    if places is not None or LATITUDE in rows.headers:
        table[LATITUDE], table[LONGITUDE] = position[:, keep]
    if settings.require_coordinates and settings.check_swap and len(keep):
        positions.check_not_swapped(position[:, keep], rows if places is None else places)

    known = settings.place_zones(place_ids) if settings.place_zones else None
    visits = Visits(rows, keep, user[keep], seconds[keep], is_utc[keep], place[keep], position[:, keep], known)
    utc, zone = to_utc(visits, settings)
    table[TIME] = pd.DatetimeIndex(utc.astype(np.int64).view("datetime64[s]"), tz="UTC")
    frame = pd.DataFrame({name: table[name] for name in (*FIELDS, SPLIT) if name in table}, copy=False)

    headers = dict(rows.headers)
    if places is not None:
        table_name = "the table of places" if places.source == FRAME_NAME else places.source
        headers |= {name: f"{header} in {table_name}" for name, header in places.headers.items() if name != PLACE}
    notes = list(dict.fromkeys(rows.notes + ([] if places is None else places.notes)))
    notes += positions.notes({what: which[keep] for what, which in mended.items()})
    if len(wall_clocks := visits.seconds[~visits.is_utc]) and not (wall_clocks % 86400).any():
        notes.append("the times are dates with no time of day, and were read as midnight")
    unused = _unused_options(visits, places, settings)
    frame.attrs["summary"] = {
        "rows_read": skipped.rows_read,
        **summary.count(frame),
        "skipped": skipped.reasons,
        "columns": {name: headers[name] for name in frame.columns},
        "time_zone": zone,
        "notes": notes + unused,
    }
    return frame, unused


def _unused_options(visits: Visits, places: Rows | None, settings: Settings) -> list[str]:
    unused = []
    # The zone of a history may be meant for the time of the query too.
    if settings.require_coordinates and overrules(visits, settings.time_zone):
        unused.append(
            f"--time-zone {settings.time_zone} was not used, since the times state a zone of their own; "
            "--time-zone local reads them as the clock at each place"
        )
    if settings.time_format and times.is_typed(visits.rows.column(TIME)):
        unused.append("--time-format was not used, since the times are not text")
    if settings.encoding and not visits.rows.is_text and (places is None or not places.is_text):
        unused.append("--encoding was not used, since no text file was read")
    return unused


def _look_up(places: Rows, text: dict[str, pa.ChunkedArray], position: np.ndarray) -> np.ndarray:
    """Overwrites positions and labels with what the table of places has. Returns which rows it lists."""
    ids, known = read_ids(places, PLACE), positions.read_position(places)
    # Of a place's several rows, the first with sound coordinates counts.
    faulty = ~positions.is_sound(known)
    order = np.argsort(faulty, kind="stable")
    found = pa.array(order).take(pc.index_in(text[PLACE], ids.take(order).combine_chunks()))
    listed = np.asarray(found.is_valid(), bool)
    entry = np.asarray(found.drop_null(), np.int64)
    better = ~faulty[entry] | np.isnan(position[0, listed])
    position[:, np.flatnonzero(listed)[better]] = known[:, entry[better]]
    for name, column in read_labels(places).items():
        labels = values.filled(column.take(found))
        text[name] = pc.if_else(pc.equal(labels, ""), text.get(name, labels), labels)
    return listed
