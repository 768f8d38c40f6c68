"""Any source of check-ins, as one clean table."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dlan_tf.data import summary
from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import COORDINATES, LABELS, LATITUDE, PLACE, SPLIT, TIME, USER
from dlan_tf.data.reading import own_split, times, unchanged
from dlan_tf.data.reading.cleaning import clean
from dlan_tf.data.reading.clocks import LOCAL
from dlan_tf.data.reading.headers import GEOMETRY, LOG_COLUMNS, PLACES_COLUMNS, Wanted
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.settings import PlaceZones, Settings
from dlan_tf.data.reading.skipping import check_share
from dlan_tf.data.reading.sources import no_rows, read_rows
from dlan_tf.errors import InputError, check_choice

MAX_SKIPPED = 0.2
_PLACES = "places."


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
    split_column: str | None = None,
    validation: Any = None,
    test: Any = None,
    as_frame: bool = True,
) -> Any:
    """Reads check-ins into the table that everything else takes.

    Args:
        source: a file, folder or pattern; a DataFrame; a TFDS name; or what `tfds.load` returned.
        columns: the header of any field that is not recognised, as in `{"poi_id": "shop"}`. `""` leaves a field out.
            `"places.poi_id"` and the like name the headers of `places`.
        time_zone: the zone of times that state none. By default they are local time at the place.
            `"local"` reads every time so, even one that states a zone.
        time_format: a `strptime` format, or `"%s"` for Unix seconds.
        places: a file or DataFrame with each place's coordinates, and perhaps its category and name.
        encoding: of text files, where it is detected wrongly.
        max_skipped: the share of unusable rows above which reading stops.
        require_coordinates: if false, as for a history, coordinates may be absent or NaN, and there may be no rows.
        default_zone: the zone of times that state none, where no row of the same user has a known place.
        place_zones: gives the zones of place ids, with None for one that it does not know. It wins over coordinates.
        split_column, validation, test: a split of your own, as for `prepare`. It comes back as the column `split`.
        as_frame: if false, the result is compact, and on disk if it is large. Whatever takes a log takes it too.

    Returns:
        A DataFrame of `user_id` and `poi_id` (strings), `timestamp` (UTC, seconds), `latitude`, `longitude`, and
        `category` and `name` if the source has them, in the source's order and with its duplicates.
        `attrs["summary"]` says what was read and what was skipped.

    Example:
        >>> read_checkins("visits.csv", columns={"poi_id": "shop"}, time_zone="UTC")
    """
    given = {name: str(header) for name, header in (columns or {}).items()}
    for name in given:
        check_choice("field for --column", name, [*LOG_COLUMNS, *(_PLACES + name for name in PLACES_COLUMNS)])
        if name.startswith(_PLACES) and places is None:
            raise InputError(f"--column {name} is for a table of places. Give one with --places, or leave it out.")
    if time_zone and time_zone.lower() == LOCAL:
        time_zone = LOCAL
    elif time_zone:
        times.find_zone(time_zone)
    if time_format:
        times.check_format(time_format)
    check_share(max_skipped)
    own_split.check_options(split_column, validation, test)

    is_compact = isinstance(source, CheckIns)
    is_typed = is_compact or unchanged.has_clean_types(source, [USER, PLACE, TIME])
    zone_matters = time_zone and (require_coordinates or time_zone == LOCAL)
    splits_anew = validation is not None or (is_typed and split_column != (SPLIT if SPLIT in source else None))
    has_options = given or places is not None or time_format or encoding or zone_matters or splits_anew
    if is_typed and not has_options and (LATITUDE in source or not require_coordinates):
        if is_compact:
            return source.frame() if as_frame else source
        if _is_unchanged(source):
            return source.copy(deep=False) if as_frame else CheckIns.from_frame(source)

    was_read = is_typed or unchanged.was_read(source)
    settings = Settings(
        *(time_zone, time_format, encoding, max_skipped, require_coordinates, default_zone, place_zones),
        check_swap=not (was_read if places is None else unchanged.was_read(places))
        and not any(name.endswith(COORDINATES) for name in given),
        check_nights=require_coordinates and not was_read and not time_zone,
    )
    source = source if validation is None else own_split.SplitSources(source, validation, test)
    given |= {} if split_column is None else {SPLIT: str(split_column)}
    if places is None:
        required = [USER, TIME, *(COORDINATES if require_coordinates else ())]
        rows, place_rows = read_rows(source, Wanted(_log_columns(given), required, given), encoding), None
    else:
        rows, place_rows = _read_both(source, places, given, encoding)

    check_ins, unused = clean(rows, place_rows, settings)
    if require_coordinates and not len(check_ins):
        raise no_rows(rows.source)
    if lines := summary.skipped_lines(check_ins.summary) + unused:
        warnings.warn(f"{rows.source}: {'; '.join(lines)}", SkippedRowsWarning, stacklevel=2)
    return check_ins.frame() if as_frame else check_ins


def _log_columns(given: Mapping[str, str]) -> tuple[str, ...]:
    return (*LOG_COLUMNS, SPLIT) if SPLIT in given else LOG_COLUMNS


def _read_both(source: Any, places: Any, given: dict[str, str], encoding: str | None) -> tuple[Rows, Rows]:
    """A header that is named for coordinates or a label is meant for whichever of the two tables has it."""
    either = {name: given[name] for name in (*COORDINATES, GEOMETRY, *LABELS) if given.get(name)}
    for_log = {name: header for name, header in given.items() if not either.get(name, "").isdecimal()}
    wanted = Wanted(_log_columns(given), [USER, PLACE, TIME], for_log, if_present=either)
    rows = read_rows(source, wanted, encoding, beside=places)

    own = {name.removeprefix(_PLACES): header for name, header in given.items() if name.startswith(_PLACES)}
    left_out = {name: "" for name in LABELS if given.get(name) == ""}
    if not given.get(PLACE, "0").isdecimal():
        either = either | {PLACE: given[PLACE]}
    in_log = {name for part in rows.parts for name in part.as_given} - set(own)
    wanted = Wanted(
        PLACES_COLUMNS, [PLACE, *COORDINATES], either | left_out | own, in_log, _PLACES, rows.headers[PLACE]
    )
    return rows, read_rows(places, wanted, encoding)


def _is_unchanged(frame: pd.DataFrame) -> bool:
    stated = frame.attrs.get("summary", {})
    return (
        unchanged.is_sound(frame, stated.get("check_ins"))
        and list(stated["columns"]) == list(frame.columns)
        and summary.time_span(frame[TIME].to_numpy("datetime64[s]").view("int64")).items() <= stated.items()
    )
