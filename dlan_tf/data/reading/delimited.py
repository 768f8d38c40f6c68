"""CSV and its relatives: finds the separator and the header, and keeps track of line numbers."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dlan_tf.data.columns import COORDINATES, TIME
from dlan_tf.data.reading import lines, values
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.layouts import KNOWN_LAYOUTS
from dlan_tf.data.reading.quotes import escape_stray_quotes
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select

SEPARATORS = ",\t;| "
LINES_SEARCHED = 50


@dataclass
class _Layout:
    separator: str
    headers: list[str]
    lines_above: int
    notes: list[str] = field(default_factory=list)


def read_delimited(blocks: Iterator[str], source: str, wanted: Wanted) -> Iterator[Part]:
    """Every cell stays text."""
    pieces = lines.in_whole_lines(blocks, source)
    first, is_last = next(pieces)
    head = list(itertools.islice(lines.split(first), 2 * LINES_SEARCHED))
    layout = _find_layout(head[:LINES_SEARCHED], wanted)
    separator, above, rest = layout.separator, layout.lines_above, b""
    width = _width(head[above:], layout)
    headers = [header.strip() for header in layout.headers[:width]]
    numeric = [index for name in (TIME, *COORDINATES) for index in wanted.candidates(name, headers)[:1]]
    is_spaced = separator != " " and all(separator + " " in line for line in head[above:][:2])

    pieces = itertools.chain([(first[sum(len(line) + 1 for line in head[:above]) :], is_last)], pieces)
    for text, is_last in pieces:
        # Arrow sees a quote only straight after the separator.
        body = (text.replace(f'{separator} "', f'{separator}"') if is_spaced else text).encode()
        body, continued, rest = escape_stray_quotes(rest + body, separator, width, numeric, is_last)
        table, misfits = _parse(body, separator, width)
        count = len(table) + len(misfits) + len(continued)
        line_of_record, keep = above + 1 + np.delete(np.arange(count), continued), ~_blank(table)
        part = select(source, headers, functools.partial(_trimmed, table if keep.all() else table.filter(keep)), wanted)
        part.lines, part.unit, part.notes = np.delete(line_of_record, list(misfits))[keep], "line", [*layout.notes]
        part.malformed = line_of_record[[record for record, has_text in misfits.items() if has_text]].tolist()
        above += count
        yield part


def _trimmed(table: pa.Table, index: int) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(table[index])


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _find_layout(head: list[str], wanted: Wanted) -> _Layout:
    """The header is the line that names the most fields, under the separator that makes it do so."""
    options = [
        _Layout(separator, _cells(line, separator), above)
        for above, line in enumerate(head, start=1)
        for separator in SEPARATORS
        if separator in line or separator == ","
    ]
    best = max(options, key=lambda option: _named(option, wanted))
    if _named(best, wanted) >= 2:
        return best
    has_marks = any(option.separator != " " and len(option.headers) > 1 for option in options)
    rows = [option for option in options if option.separator != " " or not has_marks]
    widest = max(rows, key=lambda option: sum(map(bool, option.headers)))
    alike = [row for row in rows if (row.separator, len(row.headers)) == (widest.separator, len(widest.headers))]
    first = next((row for row in alike if sum(map(bool, row.headers)) > 1), widest)
    if not _is_data(first.headers) and not any(header.isdecimal() for header in first.headers):
        return first
    for known in KNOWN_LAYOUTS:
        if known.is_log == wanted.is_log and any(known.fits(row.headers) for row in alike):
            notes = [f"a file with no header was read in the layout of {known.name}"]
            return _Layout(first.separator, list(known.cells), first.lines_above - 1, notes)
    return _Layout(first.separator, [str(index + 1) for index in range(len(first.headers))], first.lines_above - 1)


def _named(layout: _Layout, wanted: Wanted) -> int:
    return 0 if _is_data(layout.headers) else wanted.count(layout.headers)


def _is_data(cells: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d+[.,]\d+|.*\d:\d\d:\d\d.*|\d+[-/]\d+[-/]\d+\b.*", cell.strip()) for cell in cells)


def _width(head: list[str], layout: _Layout) -> int:
    """The number of fields in a row: the header's, give or take a separator at the end of either."""
    rows = [cells for line in head if any(cells := _cells(line, layout.separator))]
    widths = [len(cells) for cells in rows]
    usual = max(widths, key=widths.count, default=len(layout.headers))
    named = len(list(itertools.dropwhile(lambda header: not header.strip(), reversed(layout.headers))))
    fits = usual >= named and not any("".join(row[len(layout.headers) :]).strip() for row in rows if len(row) == usual)
    return usual if fits else len(layout.headers)


def _parse(body: bytes, separator: str, width: int) -> tuple[pa.Table, dict[int, bool]]:
    """Returns the rows of the right width, and for each other record whether it has any text."""
    misfits: dict[int, bool] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[row.number - 1] = bool(row.text.replace(separator, "").strip())
        return "skip"

    schema = pa.schema({str(index): pa.large_string() for index in range(width)})
    if not body:
        return schema.empty_table(), misfits
    table = pyarrow.csv.read_csv(
        pa.py_buffer(body),
        # With threads, Arrow does not number the rows that it sets aside. A character is up to four bytes.
        pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=4 * lines.MAX_ROW),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in body,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=schema),
    )
    return table, misfits


def _blank(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        if not blank.any():
            break
        blank &= values.is_empty(pc.utf8_trim_whitespace(column))
    return blank
