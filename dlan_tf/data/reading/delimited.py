"""CSV and its relatives: finds the separator and the header, and keeps track of line numbers."""

import csv
import io
import itertools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part
from dlan_tf.errors import InputError

SEPARATORS = ",\t;| "
LINES_SEARCHED = 50
_HEAD_BYTES = 1 << 18
# Foursquare's official files have no header, and are known by their last column. Kaggle's copy has these.
_FOURSQUARE_TIME = r"\w{3} \w{3} \d\d [\d:]{8} [-+]\d{4} \d{4}\s*"
_FOURSQUARE_HEADERS = [
    *("userId", "venueId", "venueCategoryId", "venueCategory"),
    *("latitude", "longitude", "timezoneOffset", "utcTimestamp"),
]


@dataclass
class _Layout:
    separator: str
    headers: list[str]
    lines_above: int


def read_delimited(data: bytes, source: str, wanted: Wanted) -> Part:
    """Reads UTF-8 bytes. Every cell stays text."""
    head = data[:_HEAD_BYTES].splitlines(keepends=True)
    lines = [line.decode(errors="replace") for line in head[: 2 * LINES_SEARCHED]]
    layout = _find_layout(lines[:LINES_SEARCHED], wanted)
    positions = wanted.positions(layout.headers, source)
    width = _width(lines[layout.lines_above :], layout)

    body = data[sum(map(len, head[: layout.lines_above])) :] if layout.lines_above else data
    if layout.separator != " " and all(layout.separator + " " in line for line in lines[layout.lines_above :][:2]):
        # Arrow sees a quote only straight after the separator.
        body = body.replace(f'{layout.separator} "'.encode(), f'{layout.separator}"'.encode())
    table, misfits = _parse(body, source, layout.separator, width)

    records = len(table) + len(misfits)
    line_of_record = layout.lines_above + _line_numbers(body, records, source, layout)
    keep = ~_blank(table)
    table = pa.table({name: pc.utf8_trim_whitespace(table[index]) for name, index in positions.items()})
    return Part(
        source,
        table if keep.all() else table.filter(keep),
        {name: layout.headers[index].strip() for name, index in positions.items()},
        lines=np.delete(line_of_record, list(misfits))[keep],
        malformed=line_of_record[[record for record, has_text in misfits.items() if has_text]].tolist(),
    )


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _find_layout(lines: list[str], wanted: Wanted) -> _Layout:
    """The header is the line that names the most fields, under the separator that makes it do so."""
    options = [
        _Layout(separator, _cells(line, separator), above)
        for above, line in enumerate(lines, start=1)
        for separator in SEPARATORS
        if separator in line or separator == ","
    ]
    widest = max(options, key=lambda option: (option.separator != " ") * sum(map(bool, option.headers)))
    # A file with no header has its columns named by position: --column user_id=1.
    numbered = _Layout(widest.separator, [str(index + 1) for index in range(len(widest.headers))], 0)
    best = max([*options[: len(SEPARATORS)], numbered, *options[len(SEPARATORS) :]], key=lambda o: _named(o, wanted))
    if _named(best, wanted) >= 2:
        return best
    alike = [row for row in options if len(row.headers) == len(_FOURSQUARE_HEADERS) and row.separator != " "]
    if any(re.fullmatch(_FOURSQUARE_TIME, option.headers[-1]) for option in alike):
        return _Layout(alike[0].separator, _FOURSQUARE_HEADERS, alike[0].lines_above - 1)
    return widest


def _named(layout: _Layout, wanted: Wanted) -> int:
    is_data = any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in layout.headers)
    return 0 if is_data else wanted.count(layout.headers)


def _width(lines: list[str], layout: _Layout) -> int:
    """The number of fields in a row: the header's, give or take a separator at the end of either."""
    rows = [cells for line in lines if any(cells := _cells(line, layout.separator))]
    widths = [len(cells) for cells in rows]
    usual = max(widths, key=widths.count, default=len(layout.headers))
    named = len(list(itertools.dropwhile(lambda header: not header.strip(), reversed(layout.headers))))
    fits = usual >= named and not any("".join(row[len(layout.headers) :]).strip() for row in rows if len(row) == usual)
    return usual if fits else len(layout.headers)


def _parse(body: bytes, source: str, separator: str, width: int) -> tuple[pa.Table, dict[int, bool]]:
    """Returns the rows of the right width, and for each other record whether it has any text."""
    misfits: dict[int, bool] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[row.number - 1] = bool(row.text.replace(separator, "").strip())
        return "skip"

    schema = pa.schema({str(index): pa.large_string() for index in range(width)})
    if not body:
        return schema.empty_table(), misfits
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            # With threads, Arrow does not number the rows that it sets aside.
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in body,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema),
        )
    except pa.ArrowInvalid:
        raise InputError(f"{source}: a row runs on for over a megabyte. Look for a quote left open.") from None
    return table, misfits


def _line_numbers(body: bytes, records: int, source: str, layout: _Layout) -> np.ndarray:
    """The line on which each record starts, from 1."""
    if b'"' not in body or records == body.count(b"\n") + (not body.endswith(b"\n")):
        return np.arange(1, records + 1)
    # A quoted cell spans lines. Strict parsing tells a real one from a stray quote that has swallowed other rows.
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(body), "utf-8"), delimiter=layout.separator, strict=True)
    starts = [1]
    try:
        for _ in reader:
            starts.append(reader.line_num + 1)
    except csv.Error:
        line = layout.lines_above + starts[-1]
        raise InputError(f"{source}: a quote on line {line} is not closed properly. Close it or remove it.") from None
    return np.array(starts[:-1])


def _blank(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        if not blank.any():
            break
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""), bool)
    return blank
