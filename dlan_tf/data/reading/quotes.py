"""Tells the quotes that enclose a cell from those that someone typed into it, as in `"Odd Bar` and `Subs 12"`."""

import csv
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data.reading import values
from dlan_tf.data.reading.lines import MAX_ROW

_ENCLOSED = '"(?:[^"]|"")*"'


def escape_stray_quotes(
    body: bytes, separator: str, width: int, numeric: Collection[int], is_last: bool
) -> tuple[bytes, list[int], bytes]:
    """Returns text that any CSV parser reads as it was typed, and its lines, from 0, that go on with an earlier cell.

    Unless the body `is_last`, a cell near its end may go on past it. The third result is that end, as it was.

    Args:
        width: the number of cells in a row.
        numeric: the cells that have a digit in every row. A cell may span lines, but not two that are rows as typed.
    """
    if b'"' not in body:
        return body, [], b""
    mark = re.escape(separator)
    enclosed = _ENCLOSED + " *" * (separator != " ")
    cell = f'(?:{enclosed}|[^"{mark}][^{mark}]*|)'
    lines = pc.split_pattern(pa.array([body], pa.large_string()), "\n")[0].values
    unsound = np.flatnonzero(~values.matches(lines, f"^{cell}(?:{mark}{cell})*$")).tolist()
    if not unsound:
        return body, [], b""

    row = re.compile(mark.join(rf"(?=[^{mark}]*\d)" * (at in numeric) + f"[^{mark}]*+" for at in range(width)))
    quoted = re.compile(f'(?<![^{mark}])(?:({enclosed})(?![^{mark}])|"[^{mark}]*)')
    text: list[str] = lines.to_pylist()
    continued: list[int] = []
    settled = len(text) if is_last else body.count(b"\n", 0, max(len(body) - MAX_ROW, 0))
    for start in unsound:
        if continued and start <= continued[-1]:
            continue
        if start >= settled:
            return "\n".join([*text[:start], ""]).encode(), continued, "\n".join(text[start:]).encode()
        rest = _rest_of_record(text, start, separator, width)
        if rest and sum(bool(row.fullmatch(text[at])) for at in (start, *rest)) < 2:
            continued += rest
        else:
            text[start] = quoted.sub(lambda found: found[1] or '"' + found[0].replace('"', '""') + '"', text[start])
    return "\n".join(text).encode(), continued, b""


def _rest_of_record(text: list[str], start: int, separator: str, width: int) -> range:
    """The further lines that make a whole row of the one at `start`, if any do."""
    reader = csv.reader((text[at] + "\n" for at in range(start, len(text))), delimiter=separator, strict=True)
    try:
        return range(start + 1, start + reader.line_num) if len(next(reader)) == width else range(0)
    except csv.Error:
        return range(0)
