"""Public data sets whose files have no header, and are known by the look of their cells."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_ANY = ".*"
_WHOLE = r"-?\d+(\.0)?"
_DEGREES = r"[-\u2212]?\d+([.,]\d+)?([eE][-+]?\d+)?"
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[-+][\d:]+)"
_FOURSQUARE_TIME = r"\w{3} \w{3} \d\d [\d:]{8} [-+]\d{4} \d{4}"


class KnownLayout(NamedTuple):
    """`cells` has a header for each column, and a pattern for its cells."""

    name: str
    is_log: bool
    cells: dict[str, str]

    def fits(self, row: Sequence[str]) -> bool:
        patterns = [*self.cells.values(), *[""] * (len(row) - len(self.cells))]
        return len(row) == len(patterns) and all(map(re.fullmatch, patterns, map(str.strip, row)))


KNOWN_LAYOUTS = [
    KnownLayout(
        "Foursquare's NYC and Tokyo check-ins",
        True,
        # The headers are those of Kaggle's copy.
        {
            **dict.fromkeys(["userId", "venueId", "venueCategoryId", "venueCategory"], _ANY),
            **dict.fromkeys(["latitude", "longitude", "timezoneOffset"], _ANY),
            "utcTimestamp": _FOURSQUARE_TIME,
        },
    ),
    KnownLayout(
        "Foursquare's global check-ins",
        True,
        {"userId": _ANY, "venueId": _ANY, "utcTimestamp": _FOURSQUARE_TIME, "timezoneOffset": _WHOLE},
    ),
    KnownLayout(
        "Foursquare's global places",
        False,
        {"venueId": _ANY, "latitude": _DEGREES, "longitude": _DEGREES, "venueCategory": _ANY, "country": "[A-Z]{2}"},
    ),
    KnownLayout(
        "SNAP's Gowalla and Brightkite check-ins",
        True,
        {"user": _WHOLE, "time": _ISO_TIME, "latitude": _DEGREES, "longitude": _DEGREES, "location_id": _ANY},
    ),
]
