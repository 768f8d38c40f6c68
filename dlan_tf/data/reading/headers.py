"""Decides which header of a source is which field of the check-in table."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dlan_tf.data.columns import CATEGORY, COORDINATES, FIELDS, LATITUDE, LONGITUDE, NAME, PLACE, TIME, USER
from dlan_tf.errors import InputError

# The day, in sources that keep it apart from the time of day.
DATE = "date"

_PERSON = "(user|customer|member|visitor|rider|passenger|person|account|client|guest|device)"
_PLACE = "(poi|venue|place|location|loc|business|store|shop|spot|merchant|restaurant|station|site|destination)"
_ID = "(id|uid|uuid|key|code|no|number)"
_EVENT = "(checkin|checkedin|visit|visited|event|arrival|arrived|order|ordered)"
_MOMENT = f"({_EVENT}?(timestamp|datetime|time|ts)|{_EVENT}at)"
_UNIT = "(unix|epoch|iso|local)?(s|sec|seconds|ms|millis|milliseconds)?"
_WHERE = f"({_PLACE}|geo|gps|position|coordinates|coords)?"
# For each field, patterns for the lower-case letters and digits of a header, from the surest to the least sure.
_SPELLINGS = {
    USER: ["userid", f"{_PERSON}{_ID}|uid", f"{_PERSON}|username"],
    PLACE: ["poiid", f"{_PLACE}{_ID}|poi", f"{_PLACE}|itemid|pid|vid"],
    TIME: [
        "timestamp",
        f"(utc|gmt){_MOMENT}|{_MOMENT}(utc|gmt)",
        f"(unix|epoch|local)?{_MOMENT}{_UNIT}|unix|epoch",
        "(when|createdat|created|starttime|startedat)(utc|gmt)?|utc",
        f"(utc|local)?{_EVENT}?date(utc|local)?",
    ],
    LATITUDE: ["latitude", f"{_WHERE}(latitude|lat)(deg)?"],
    LONGITUDE: ["longitude", f"{_WHERE}(longitude|long|lng|lon)(deg)?"],
    CATEGORY: ["category", f"{_PLACE}?(categoryname|catname)", f"{_PLACE}?(category|categories|cat)|{_PLACE}type"],
    NAME: ["name", f"{_PLACE}name", _PLACE],
    DATE: [f"(utc|local)?{_EVENT}?date(utc|local)?", "day"],
}


def _letters(header: str) -> str:
    without_unit = re.sub(r"(?<=.)[(\[].*", "", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]", "", without_unit.casefold())


@dataclass(frozen=True)
class Wanted:
    """The fields to look for, those that must be there, and the headers that the caller has named.

    A table of places, which is one that needs no user, may call its key `id` or whatever the log does: `log_key`.
    """

    required: Sequence[str]
    given: Mapping[str, str] = field(default_factory=dict)
    log_key: str | None = None

    def _candidates(self, name: str, headers: Sequence[str], free: Sequence[int]) -> list[int]:
        """The positions of the headers that look most like a field."""
        typed = self.given.get(name, name)
        exact = [index for index in free if headers[index].strip() == typed.strip()]
        if not typed or exact:
            return exact if typed else []
        patterns = [re.escape(_letters(typed))] if name in self.given else _SPELLINGS[name]
        if name == PLACE and USER not in self.required:
            patterns = [re.escape(_letters(self.log_key or PLACE)), *patterns, "id"]
        letters = {index: _letters(headers[index]) for index in free}
        matches = ([index for index in free if re.fullmatch(pattern, letters[index])] for pattern in patterns)
        return next(filter(None, matches), [])

    def count(self, headers: Sequence[str]) -> int:
        """How many fields a row would name, were it the header."""
        return len({found[0] for name in FIELDS if (found := self._candidates(name, headers, range(len(headers))))})

    def positions(self, headers: Sequence[str], source: str) -> dict[str, int]:
        """Maps each field that the source has to its column."""
        is_log = USER in self.required
        names = [name for name in _SPELLINGS if is_log or name not in (USER, TIME, DATE)]
        found: dict[str, int] = {}
        for name in sorted(names, key=lambda name: name not in self.given):
            free = [index for index in range(len(headers)) if name in self.given or index not in found.values()]
            candidates = self._candidates(name, headers, free)
            if len(candidates) == 1:
                found[name] = candidates[0]
            elif candidates and name != DATE:
                quoted = [f'"{headers[index]}"' for index in candidates]
                advice = f"Pass --column {name}={quoted[0]} or another" if len(set(quoted)) > 1 else "Rename one"
                raise InputError(f"{source}: {' and '.join(quoted)} could each be the {name}. {advice}.")
            elif self.given.get(name):
                raise InputError(f'{source}: no column "{self.given[name]}" for --column {name}. {_listing(headers)}')

        required = [*self.required, *(COORDINATES if set(COORDINATES) & set(found) else ())]
        if missing := [name for name in FIELDS if name in required and name not in found]:
            advice = f"pass --column {missing[0]}=HEADER" if is_log else f"rename its column to {missing[0]}"
            if is_log and not found:
                advice += ", with a position from 1 as HEADER if there is no header"
            elif is_log and missing[0] in COORDINATES:
                advice += ", or --places FILE"
            raise InputError(f"{source}: no column for {', '.join(missing)}: {advice}. {_listing(headers)}")
        return {name: found[name] for name in names if name in found}


def _listing(headers: Sequence[str]) -> str:
    return f"Its columns are: {', '.join(repr(header[:40]) for header in headers[:30])}."
