"""Counts the rows that cannot be used, and stops when they are so many that the columns are probably wrong."""

from typing import Any

import numpy as np

from dlan_tf.data.columns import LATITUDE, LONGITUDE, PLACE, TIME, USER
from dlan_tf.data.reading.positions import coordinate_faults
from dlan_tf.data.reading.raw import Part, Rows
from dlan_tf.errors import InputError

# So few bad rows say nothing of the columns, whatever their share of a short history.
_ALWAYS_TOLERATED = 3
# For each reason: its words, the field that shows it, and what to do when it is common.
REASONS = {
    "malformed": ("malformed", None, "Look for separators inside unquoted cells, such as decimal commas"),
    "no_user": ("no user id", USER, "Pass --column user_id=HEADER"),
    "no_place": ("no place id", PLACE, "Pass --column poi_id=HEADER"),
    "no_time": ("no readable time", TIME, "Pass --time-format or --column timestamp=HEADER"),
    "future_time": ("a time in the future", TIME, "Check the year"),
    "no_coordinates": ("no readable coordinates", LATITUDE, "Give them in decimal degrees"),
    "unlisted_place": ("place not among the places", PLACE, "Check that both files have the same ids"),
    "coordinates_out_of_range": (
        "coordinates out of range",
        LATITUDE,
        "Latitude and longitude may be swapped, or not in degrees: pass --column latitude=HEADER "
        "--column longitude=HEADER",
    ),
    "coordinates_zero": ("coordinates 0,0", LATITUDE, "Give the true ones"),
}


def check_share(max_skipped: float) -> None:
    if not 0 <= max_skipped <= 1:
        raise InputError(f"--max-skipped is a share, from 0 to 1. Received: {max_skipped}.")


class Skipped:
    """A row is counted once, under the first reason that applies."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._first_row: dict[str, int] = {}
        self._left_out = 0
        self.keep = np.ones(len(rows), bool)
        self.reasons: dict[str, dict[str, Any]] = {}
        malformed = sum(len(part.malformed) for part in rows.parts)
        self.rows_read = len(rows) + malformed
        if malformed:
            part = next(part for part in rows.parts if part.malformed)
            self._record("malformed", malformed, part, part.malformed[0])

    def _record(self, reason: str, count: int, part: Part, line: int) -> None:
        self.reasons[reason] = {"count": count, "first_line": line}
        if part.source != self._rows.source:
            self.reasons[reason]["file"] = part.source

    def add(self, reason: str, bad: np.ndarray) -> None:
        bad = bad & self.keep
        if bad.any():
            self._first_row[reason] = int(bad.argmax())
            self._record(reason, int(bad.sum()), *self._rows.locate(self._first_row[reason]))
            self.keep &= ~bad

    def add_positions(self, position: np.ndarray) -> None:
        for reason, bad in coordinate_faults(*position).items():
            self.add(reason, bad)

    def leave_out(self, unwanted: np.ndarray) -> int:
        """Drops rows that have no fault, and returns their number."""
        self._left_out = int(unwanted.sum())
        self.keep &= ~unwanted
        return self._left_out

    def check(self, max_share: float) -> None:
        kept = int(self.keep.sum())
        lost = self.rows_read - self._left_out - kept
        if not lost or (kept and lost <= max(max_share * (kept + lost), _ALWAYS_TOLERATED)):
            return
        reason = max(self.reasons, key=lambda reason: self.reasons[reason]["count"])
        words, field, advice = REASONS[reason]
        advice = advice.replace("--column ", f"--column {self._rows.prefix}")
        if reason in ("no_coordinates", "coordinates_zero") and USER in self._rows.headers:
            advice += ", here or with --places FILE"
        entry = self.reasons[reason]
        example = f"{entry.get('file', '')} line {entry['first_line']}".strip()
        if field in self._rows.headers:
            row = self._first_row[reason]
            example = f'"{self._rows.headers[field]}", {self._rows.cite(field, row)}'
            if field == LATITUDE:
                example += f' with "{self._rows.headers[LONGITUDE]}" {self._rows.cell(LONGITUDE, row)}'
        otherwise = " To go on without these rows, pass --max-skipped 1." if kept else ""
        raise InputError(
            f"{self._rows.source}: {lost:,} of {self.rows_read:,} rows cannot be used, most often: {words} "
            f"({example}). {advice}.{otherwise}"
        )
