"""What was read, as a dictionary for JSON and as a few lines for people."""

from typing import Any

import numpy as np

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.local_time import iso
from dlan_tf.data.reading.skipping import REASONS


def time_span(seconds: np.ndarray) -> dict[str, str | None]:
    return (
        {"first": iso(seconds.min()), "last": iso(seconds.max())} if len(seconds) else dict.fromkeys(["first", "last"])
    )


def count(log: CheckIns) -> dict[str, Any]:
    return {"check_ins": len(log), "users": len(log.user_ids), "places": len(log.place_ids), **time_span(log.time)}


def format_summary(summary: dict[str, Any]) -> str:
    """Renders `read_checkins(...).attrs["summary"]`."""
    lines = [
        "{check_ins:,} check-ins by {users:,} users at {places:,} places, from {rows_read:,} rows".format(**summary)
    ]
    if summary["first"]:
        lines.append("from {first} to {last}".format(**summary))
    lines += [_columns_line(summary), f"time zone: {summary['time_zone']}"]
    return "\n".join([*lines, *skipped_lines(summary), *_note_lines(summary)])


def format_listings_summary(summary: dict[str, Any]) -> str:
    """Renders `read_listings(...).attrs["summary"]`."""
    counts = "{listed:,} places listed, from {rows_read:,} rows: {closed:,} closed, {duplicates:,} repeating an id"
    lines = [counts.format(**summary), _columns_line(summary)]
    if given := summary["opening_hours"]["given"]:
        lines.append(f"opening hours: given for {given:,} places")
    return "\n".join([*lines, *listing_problems(summary), *_note_lines(summary)])


def _columns_line(summary: dict[str, Any]) -> str:
    columns = (name if name == header else f'{name} = "{header}"' for name, header in summary["columns"].items())
    return f"columns: {', '.join(columns)}"


def _note_lines(summary: dict[str, Any]) -> list[str]:
    return [f"note: {note}" for note in summary["notes"]]


def listing_problems(summary: dict[str, Any]) -> list[str]:
    lines, hours = skipped_lines(summary), summary["opening_hours"]
    if hours["unreadable"]:
        lines.append(
            f"{hours['unreadable']:,} places count as always open, since their hours are not in OpenStreetMap's "
            f"syntax (first: {hours['example']!r}; write them like 'Mo-Fr 09:00-17:00')"
        )
    return lines


def skipped_lines(summary: dict[str, Any]) -> list[str]:
    lines = []
    for reason, entry in summary["skipped"].items():
        file = f" of {entry['file']}" if "file" in entry else ""
        lines.append(f"skipped {entry['count']:,}: {REASONS[reason][0]} (first on line {entry['first_line']}{file})")
    return lines
