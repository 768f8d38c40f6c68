"""The places that may be recommended, from any table of places."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import opening_hours, summary
from dlan_tf.data.columns import COORDINATES, LISTING_FIELDS, LISTINGS_PREFIX, OPENING_HOURS, PLACE
from dlan_tf.data.reading import positions, unchanged, values
from dlan_tf.data.reading.headers import CLOSED, LISTING_COLUMNS, Wanted, closed_values
from dlan_tf.data.reading.ids import read_ids
from dlan_tf.data.reading.labels import read_label, read_labels
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.reader import MAX_SKIPPED, SkippedRowsWarning
from dlan_tf.data.reading.skipping import Skipped, check_share
from dlan_tf.data.reading.sources import no_rows, read_rows
from dlan_tf.errors import InputError, check_choice


def read_listings(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    max_skipped: float = MAX_SKIPPED,
) -> pd.DataFrame:
    """Reads the table of places that are on offer. Those that it marks as closed are left out.

    Args:
        source: a file, folder, pattern or DataFrame: CSV, Parquet, GeoJSON, Foursquare OS Places or Overture.
        columns: the header of any field that is not recognised, as in `{"poi_id": "ref"}`. `""` leaves a field out.
        encoding: of text files, where it is guessed wrongly.
        max_skipped: the share of unusable rows above which reading stops.

    Returns:
        One row a place: `poi_id`, `latitude`, `longitude`, and `category`, `name` and `opening_hours`, which are ""
        where the source has none. `attrs["summary"]` accounts for every row; `format_listings_summary` renders it.

    Example:
        >>> read_checkins("visits.csv", places=read_listings("shops.geojson"))
    """
    given = {name.removeprefix(LISTINGS_PREFIX): str(header) for name, header in (columns or {}).items()}
    for name in given:
        check_choice("field of the listings", name, LISTING_COLUMNS)
    check_share(max_skipped)
    if not given and not encoding and _is_unchanged(source):
        return source.copy(deep=False)

    rows = read_rows(source, Wanted(LISTING_COLUMNS, [PLACE, *COORDINATES], given, prefix=LISTINGS_PREFIX), encoding)
    frame = _clean(rows, max_skipped)
    if not unchanged.was_read(source) and not set(COORDINATES) & set(given):
        positions.check_not_swapped(frame[list(COORDINATES)].to_numpy().T, rows)
    unused = ["--encoding was not used, since no text file was read"] * bool(encoding and not rows.is_text)
    if lines := summary.listing_problems(frame.attrs["summary"]) + unused:
        warnings.warn(f"{rows.source}: {'; '.join(lines)}", SkippedRowsWarning, stacklevel=2)
    return frame


def _is_unchanged(source: Any) -> bool:
    return (
        unchanged.has_clean_types(source, LISTING_FIELDS)
        and tuple(source.columns) == LISTING_FIELDS
        and unchanged.is_sound(source, source.attrs.get("summary", {}).get("listed"))
        and source[PLACE].is_unique
    )


def _clean(rows: Rows, max_skipped: float) -> pd.DataFrame:
    skipped = Skipped(rows)
    closed = skipped.leave_out(_is_closed(rows))
    ids, position = read_ids(rows, PLACE), positions.read_position(rows)
    skipped.add("no_place", ids.is_empty())
    skipped.add_positions(position)
    skipped.check(max_skipped)
    if closed and not skipped.keep.any():
        raise InputError(
            f'{rows.source}: "{rows.headers[CLOSED]}" marks every place as closed. If it means something else, '
            f'pass --column {LISTINGS_PREFIX}closed="".'
        )
    if not skipped.keep.any():
        raise no_rows(rows.source)

    place = ids.codes
    mended = positions.mend_signs(position, place, place)
    sound = np.flatnonzero(skipped.keep)
    keep = np.sort(sound[np.unique(place[sound], return_index=True)[1]])
    text = {PLACE: ids, **read_labels(rows), OPENING_HOURS: read_label(rows, OPENING_HOURS)}
    blank = pa.repeat(pa.scalar("", pa.large_string()), len(keep))
    table = {
        name: pd.arrays.ArrowStringArray(text[name].cells(keep) if name in text else blank) for name in LISTING_FIELDS
    }
    frame = pd.DataFrame(table | dict(zip(COORDINATES, position[:, keep], strict=True)))
    frame.attrs["summary"] = {
        "rows_read": skipped.rows_read,
        "listed": len(frame),
        "closed": closed,
        "duplicates": len(sound) - len(keep),
        "skipped": skipped.reasons,
        "opening_hours": _count_hours(frame[OPENING_HOURS]),
        "columns": rows.headers,
        "notes": rows.notes + positions.notes({positions.WRONG_SIGN: mended[keep]}),
    }
    return frame


def _is_closed(rows: Rows) -> np.ndarray:
    marks = pc.utf8_lower(pc.utf8_trim_whitespace(values.filled(rows.column(CLOSED))))
    return values.matches(marks, closed_values(rows.headers.get(CLOSED, "")))


def _count_hours(texts: pd.Series) -> dict[str, Any]:
    counts = texts[texts != ""].value_counts(sort=False)
    unreadable = {text: count for text, count in counts.items() if opening_hours.parse(text) is None}
    example = next(iter(unreadable))[:60] if unreadable else None
    return {"given": int(counts.sum()), "unreadable": int(sum(unreadable.values())), "example": example}
