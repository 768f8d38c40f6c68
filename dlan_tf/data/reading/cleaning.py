"""From the columns of a source to clean check-ins and their summary."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import disk, summary
from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import FIELDS, LATITUDE, LONGITUDE, PLACE, SPLIT, TIME, USER
from dlan_tf.data.reading import own_split, positions, times, values
from dlan_tf.data.reading.clocks import Visits, overrules, to_utc
from dlan_tf.data.reading.coded import Coded
from dlan_tf.data.reading.frames import FRAME_NAME
from dlan_tf.data.reading.ids import ids_of_positions, read_ids
from dlan_tf.data.reading.labels import read_labels
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.settings import Settings
from dlan_tf.data.reading.skipping import Skipped


def clean(rows: Rows, places: Rows | None, settings: Settings) -> tuple[CheckIns, list[str]]:
    """Returns the check-ins, and a line for each option that had nothing to apply to."""
    disk.tidy_up()
    skipped, text, position = Skipped(rows), {USER: read_ids(rows, USER)}, positions.read_position(rows)
    skipped.add("no_user", text[USER].is_empty())
    wrong_sign = np.zeros(len(rows), bool)
    if PLACE in rows.headers:
        text[PLACE] = read_ids(rows, PLACE)
        skipped.add("no_place", text[PLACE].is_empty())
    else:
        wrong_sign = positions.mend_signs(position, text[USER].codes, None)
        text[PLACE] = Coded.of(len(rows), lambda part: ids_of_positions(position[:, part]))
        rows.headers[PLACE] = f"{rows.headers[LATITUDE]} + {rows.headers[LONGITUDE]}"
        rows.notes.append("there are no place ids, so each distinct position is a place")
        skipped.add_positions(position)
    seconds, is_utc = times.read_times(rows, settings.time_format)
    skipped.add("no_time", np.isnan(seconds))
    skipped.add("future_time", times.stray_future(seconds))

    text |= read_labels(rows)
    listed = np.ones(len(rows), bool) if places is None else _look_up(places, text, position)
    mended = {
        positions.WRONG_SIGN: wrong_sign | positions.mend_signs(position, text[USER].codes, text[PLACE].codes),
        positions.FROM_OTHER_ROWS: positions.fill_from_other_rows(position, text[PLACE].codes),
    }
    if settings.require_coordinates:
        skipped.add("unlisted_place", ~listed & np.isnan(position[0]))
        skipped.add_positions(position)
    positions.forget_unsound(position)
    skipped.check(settings.max_skipped)
    if SPLIT in rows.headers:
        text[SPLIT] = own_split.read_parts(rows, skipped.keep)

    keep = skipped.keep
    text = {name: column.where(keep) for name, column in text.items()}
    visits = Visits(
        rows,
        settings.place_zones(text[PLACE].index) if settings.place_zones else None,
        disk.column(disk.marked_rows(keep)),
        text[USER].codes,
        text[PLACE].codes,
        **disk.where({"seconds": seconds, "is_utc": is_utc, "position": position.T}, keep),
    )
    columns = {name: column.codes for name, column in text.items()}
    if places is not None or LATITUDE in rows.headers:
        columns[LATITUDE], columns[LONGITUDE] = visits.position.T
    if settings.require_coordinates and settings.check_swap and keep.any():
        positions.check_not_swapped(visits.position.T, rows if places is None else places)
    utc, zone = to_utc(visits, settings)
    columns[TIME] = disk.computed(lambda seconds: seconds.astype(np.int64), utc)
    columns = {name: columns[name] for name in (*FIELDS, SPLIT) if name in columns}
    check_ins = CheckIns(columns, {name: column.index for name, column in text.items()}, {})

    headers = dict(rows.headers)
    if places is not None:
        table_name = "the table of places" if places.source == FRAME_NAME else places.source
        headers |= {name: f"{header} in {table_name}" for name, header in places.headers.items() if name != PLACE}
    notes = list(dict.fromkeys(rows.notes + ([] if places is None else places.notes)))
    notes += positions.notes({what: which & keep for what, which in mended.items()})
    if not visits.is_utc.all() and disk.computed(_is_date_or_utc, visits.seconds, visits.is_utc).all():
        notes.append("the times are dates with no time of day, and were read as midnight")
    unused = _unused_options(visits, places, settings)
    described = {
        "rows_read": skipped.rows_read,
        **summary.count(check_ins),
        "skipped": skipped.reasons,
        "columns": {name: headers[name] for name in columns},
        "time_zone": zone,
        "notes": notes + unused,
    }
    return dataclasses.replace(check_ins, summary=described), unused


def _is_date_or_utc(seconds: np.ndarray, is_utc: np.ndarray) -> np.ndarray:
    return is_utc | (seconds % 86400 == 0)


def _unused_options(visits: Visits, places: Rows | None, settings: Settings) -> list[str]:
    unused = []
    # The zone of a history may be meant for the time of the query too.
    if settings.require_coordinates and overrules(visits, settings.time_zone):
        unused.append(
            f"--time-zone {settings.time_zone} was not used, since the times state a zone of their own; "
            "--time-zone local reads them as the clock at each place"
        )
    if settings.time_format and times.is_typed(visits.rows.column(TIME, slice(0))):
        unused.append("--time-format was not used, since the times are not text")
    if settings.encoding and not visits.rows.is_text and (places is None or not places.is_text):
        unused.append("--encoding was not used, since no text file was read")
    return unused


def _look_up(places: Rows, text: dict[str, Coded], position: np.ndarray) -> np.ndarray:
    """Overwrites positions and labels with what the table of places has. Returns which rows it lists."""
    known, place = positions.read_position(places), text[PLACE].codes
    # Of a place's several rows, the first with sound coordinates counts.
    faulty = ~positions.is_sound(known)
    order = np.argsort(faulty, kind="stable")
    found = pa.array(order).take(pc.index_in(text[PLACE].texts, read_ids(places, PLACE).cells(order)))
    entry = found.fill_null(-1).to_numpy()
    listed = (entry >= 0)[place]
    for rows in disk.marked_rows(listed):
        rows = rows[~faulty[entry[place[rows]]] | np.isnan(position[0, rows])]
        position[:, rows] = known[:, entry[place[rows]]]
    for name, column in read_labels(places).items():
        labels = Coded(place, column.cells().take(found).fill_null(""))
        text[name] = _or_else(labels, text[name]) if name in text else labels.renamed(labels.texts)
    return listed


def _or_else(first: Coded, second: Coded) -> Coded:
    is_empty, texts = values.is_empty(first.texts), pa.concat_arrays([first.texts, second.texts])
    codes = disk.computed(lambda x, y: np.where(is_empty[x], len(is_empty) + y, x), first.codes, second.codes)
    return Coded(codes, texts).renamed(texts)
