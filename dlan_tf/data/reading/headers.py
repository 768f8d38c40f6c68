"""Decides which header of a source is which field of the check-in table, or of a table of places."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dlan_tf.data.columns import (
    CATEGORY,
    COORDINATES,
    FIELDS,
    LATITUDE,
    LISTING_FIELDS,
    LONGITUDE,
    NAME,
    OPENING_HOURS,
    PLACE,
    SPLIT,
    TIME,
    USER,
)
from dlan_tf.errors import InputError

# The day, in sources that keep it apart from the time of day.
DATE = "date"
# Both coordinates in one column. They go by its header with `.y` and `.x` added.
GEOMETRY = "geometry"
AXES = (".y", ".x")
# Whether a place has closed down.
CLOSED = "closed"
LOG_COLUMNS = (*FIELDS, DATE, GEOMETRY)
PLACES_COLUMNS = (PLACE, *COORDINATES, CATEGORY, NAME, GEOMETRY)
LISTING_COLUMNS = (*LISTING_FIELDS, CLOSED, GEOMETRY)

_PERSON = "(user|customer|member|visitor|rider|passenger|person|account|client|guest|device)"
_PLACE = "(poi|venue|place|location|loc|business|store|shop|spot|merchant|restaurant|station|site|destination)"
_ID = "(id|uid|uuid|key|code|no|number)"
_EVENT = "(checkin|checkedin|visit|visited|event|arrival|arrived|order|ordered)"
_MOMENT = f"({_EVENT}?(timestamp|datetime|time|ts)|{_EVENT}at)"
_UNIT = "(unix|epoch|iso|local|true)?(s|sec|seconds|ms|millis|milliseconds)?"
_WHERE = f"({_PLACE}|geo|gps|position|coordinates|coords)?"
_SHAPES = [f"{_WHERE}(geometry|geom)|thegeom", "(geom|geometry)?(wkt|wkb)(geometry)?|coordinates|point|center|centroid"]
_YES, _NO = r"^(true|yes|1(\.0)?)$", r"^(false|no|0(\.0)?)$"
# For each header that says whether a place has closed down, the values that say that it has.
_CLOSED_VALUES = {
    "dateclosed|closeddate": r"\d",  # Foursquare OS Places
    "(operating|business)status": "closed",  # Overture
    "(is|permanently)?closed": _YES,
    "isopen": _NO,  # Yelp
}
# For each field, patterns for the lower-case letters and digits of a header, from the surest to the least sure.
_SPELLINGS = {
    USER: ["userid", f"{_PERSON}{_ID}|uid", f"{_PERSON}|username", "entityid"],
    PLACE: ["poiid", f"{_PLACE}{_ID}|poi", f"{_PLACE}|itemid|pid|vid", "fsq(place)?id"],
    TIME: [
        "timestamp",
        f"(utc|gmt){_MOMENT}|{_MOMENT}(utc|gmt)",
        f"(unix|epoch|local)?{_MOMENT}{_UNIT}|unix|epoch",
        "(when|createdat|created|starttime|startedat)(utc|gmt)?|utc",
        f"(utc|local)?{_EVENT}?date(utc|local)?",
    ],
    LATITUDE: ["latitude", f"{_WHERE}(latitude|lat)(deg)?", *(f"({shape})y" for shape in _SHAPES)],
    LONGITUDE: ["longitude", f"{_WHERE}(longitude|long|lng|lon)(deg)?", *(f"({shape})x" for shape in _SHAPES)],
    CATEGORY: [
        "category",
        f"{_PLACE}?(categoryname|catname)",
        f"{_PLACE}?(category|categories|cat)",
        *("fsqcategorylabels", "categoriesprimary", "taxonomyprimary", "basiccategory"),
        rf"{_PLACE}?category\d",
        f"{_PLACE}type",
        "amenity",
    ],
    NAME: ["name", f"{_PLACE}name|namesprimary", _PLACE],
    DATE: [f"(utc|local)?{_EVENT}?date(utc|local)?", "day"],
    OPENING_HOURS: ["openinghours", "(open|operating|business)?hours"],
    CLOSED: list(_CLOSED_VALUES),
    GEOMETRY: _SHAPES,
    SPLIT: [],
}
# In a table of places `id` comes before a bare word: OpenStreetMap's `shop` holds the kind of shop.
_PLACE_KEYS = [f"{_PLACE}{_ID}|poi", "fsq(place)?id|geoid", "itemid|pid|vid", "id", _PLACE]


def without_type(header: str) -> str:
    """RecBole writes `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", header.strip())


def _letters(header: str) -> str:
    without_unit = re.sub(r"(?<=.)[(\[].*", "", unicodedata.normalize("NFKC", without_type(header)))
    return re.sub(r"[\W_]", "", without_unit.casefold())


def holds_tags(header: str) -> bool:
    return _letters(header).endswith(("categories", "tags"))


def holds_paths(header: str) -> bool:
    return _letters(header) == "fsqcategorylabels"


def closed_values(header: str) -> str:
    """A pattern for the cells that mark a place as closed, in lower case."""
    known = (values for spelling, values in _CLOSED_VALUES.items() if re.fullmatch(spelling, _letters(header)))
    return next(known, f"closed|{_YES}")


class SeveralColumns(InputError):
    """More than one header could be the field `name`."""

    def __init__(self, message: str, name: str = "", candidates: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.name, self.candidates = name, candidates


@dataclass(frozen=True)
class Wanted:
    """What to look for in a source.

    Attributes:
        given: the headers that the caller has named. A number is a position from 1, and "" leaves a field out.
        if_present: the fields whose given header may be meant for another table.
        prefix: what comes before a field of this table in `--column`.
        log_key: the log's header for its place ids, which a table of places may share.
    """

    fields: Sequence[str]
    required: Sequence[str]
    given: Mapping[str, str] = field(default_factory=dict)
    if_present: Collection[str] = ()
    prefix: str = ""
    log_key: str | None = None

    @property
    def is_log(self) -> bool:
        return USER in self.fields

    def named(self, name: str, headers: Sequence[str]) -> list[int]:
        """The positions of the header that the caller has given for a field."""
        if not (typed := self.given.get(name, "").strip()):
            return []
        exact = [index for index, header in enumerate(headers) if header.strip() == typed]
        alike = [index for index, header in enumerate(headers) if _letters(header) == _letters(typed) != ""]
        return exact or alike

    def candidates(self, name: str, headers: Sequence[str], taken: Collection[int] = ()) -> list[int]:
        """The positions of the headers that look most like a field."""
        if (typed := self.given.get(name)) is not None:
            found = self.named(name, headers)
            if not found and typed.isdecimal() and 1 <= int(typed) <= len(headers):
                return [int(typed) - 1]
            if not typed or self._has_given(name, headers):
                return found
        patterns = _SPELLINGS[name]
        if name == PLACE and not self.is_log:
            # A header that is a bare word, such as `location`, may mean something else here. A position surely does.
            key = _letters(self.log_key or PLACE)
            patterns = ["poiid", *_PLACE_KEYS]
            if not key.isdecimal():
                patterns.insert(2 if re.fullmatch(_PLACE, key) else 1, re.escape(key))
        if name in COORDINATES and self.given.get(GEOMETRY) and self._has_given(GEOMETRY, headers):
            shapes = self.candidates(GEOMETRY, headers)
            axes = {headers[index] + AXES[COORDINATES.index(name)] for index in shapes}
            return [index for index, header in enumerate(headers) if header in axes]
        letters = {index: _letters(header) for index, header in enumerate(headers) if index not in taken}
        exact = [index for index in letters if headers[index].strip() == name]
        matches = ([index for index in letters if re.fullmatch(pattern, letters[index])] for pattern in patterns)
        return exact or next(filter(None, matches), [])

    def _has_given(self, name: str, headers: Sequence[str]) -> bool:
        return name not in self.if_present or bool(self.named(name, headers))

    def count(self, headers: Sequence[str]) -> int:
        """How many fields a row would name, were it the header."""
        by_position = {name for name, typed in self.given.items() if typed.isdecimal()}
        names = [name for name in self.fields if name != DATE and name not in by_position]
        return len({found[0] for name in names if (found := self.candidates(name, headers))})

    def positions(self, headers: Sequence[str], source: str) -> dict[str, int]:
        """Maps each field that the source has to its column."""
        found: dict[str, int] = {}
        for name in sorted(self.fields, key=lambda name: name not in self.given):
            candidates = self.candidates(name, headers, found.values())
            if not candidates and self.given.get(name) and name not in self.if_present:
                option = "--split-column" if name == SPLIT else f"--column {self.prefix}{name}"
                raise InputError(f'{source}: no column "{self.given[name]}" for {option}. {_listing(headers)}')
            if name == GEOMETRY:
                continue
            if len(candidates) == 1:
                found[name] = candidates[0]
            elif candidates and name != DATE:
                raise self.several(name, headers, candidates, candidates, source)
        self._check_required(found, headers, source)
        return {name: found[name] for name in self.fields if name in found}

    def several(
        self, name: str, headers: Sequence[str], candidates: Sequence[int], offered: Sequence[int], source: str
    ) -> SeveralColumns:
        quoted = {index: f'"{headers[index].strip()}"' for index in candidates}
        is_distinct = len(set(quoted.values())) == len(quoted)
        options = [f"--column {self.prefix}{name}={quoted[index] if is_distinct else index + 1}" for index in offered]
        message = f"{source}: {' and '.join(quoted.values())} could each be the {name}. Pass {' or '.join(options)}."
        return SeveralColumns(message, name, candidates)

    def _check_required(self, found: Mapping[str, int], headers: Sequence[str], source: str) -> None:
        required = {*self.required, *(COORDINATES if set(COORDINATES) & set(found) else ())}
        may_do_without_ids = self.is_log and PLACE not in self.required and LATITUDE in found
        taken = {headers[index].strip() for index in found.values()}
        # Any column that is left over may be the id under a header that we do not know. An unnamed one is an index.
        left = [header for header in headers if _letters(header) and not {header, header + AXES[0]} & taken]
        if not may_do_without_ids or (left and self.given.get(PLACE) != ""):
            required.add(PLACE)
        missing = [name for name in self.fields if name in required and name not in found]
        if not missing:
            return
        advice = "pass " + " ".join(f"--column {self.prefix}{name}=HEADER" for name in missing)
        if not found:
            advice += ", with a position from 1 as HEADER if there is no header"
        elif missing == [PLACE] and may_do_without_ids:
            advice += ', or --column poi_id="" to make each distinct position a place'
        elif set(missing) == set(COORDINATES):
            advice += f", or --column {self.prefix}geometry=HEADER" + ", or --places FILE" * self.is_log
        raise InputError(f"{source}: no column for {', '.join(missing)}: {advice}. {_listing(headers)}")


def _listing(headers: Sequence[str]) -> str:
    return f"Its columns are: {', '.join(repr(header[:40]) for header in headers[:30])}."
