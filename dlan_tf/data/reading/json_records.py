"""JSON Lines, and one JSON array of records."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dlan_tf.data.reading import lines
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part, select
from dlan_tf.errors import InputError

_BATCH = 50_000
_AFTER_RECORD = re.compile(r"\s*(?:,\s*|(?=\]))")
# Numbers stay text, so that a long id loses no digit and one key may hold 7 here and "a7" there.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=lambda _: None
)


def read_json(text: str, source: str, wanted: Wanted) -> Iterator[Part]:
    """A nested key is named by its path: `venue.id`."""
    is_array = re.match(r"\s*\[\s*", text)
    numbered = _array(text, is_array.end(), source) if is_array else _lines(text, source)
    keys: dict[str, None] = {}
    while batch := list(itertools.islice(numbered, _BATCH)):
        records = {number: record for number, record in batch if isinstance(record, dict)}
        if not records and not keys:
            raise InputError(f"{source}: holds no JSON records. Write one object a line, or one array of objects.")
        rows = list(records.values())
        if dict in set(map(type, itertools.chain.from_iterable(map(dict.values, rows)))):
            rows = [dict(_flatten(row)) for row in rows]
        keys |= dict.fromkeys(itertools.chain.from_iterable(rows))
        part = _select(rows, list(keys), source, wanted)
        part.lines, part.unit = np.fromiter(records, np.int64), "record" if is_array else "line"
        part.malformed = [number for number, _ in batch if number not in records]
        yield part


def _select(rows: list[dict[str, Any]], keys: list[str], source: str, wanted: Wanted) -> Part:
    def column_at(index: int) -> pa.Array:
        cells = (row.get(keys[index]) for row in rows)
        try:
            return pa.array([cell if isinstance(cell, str) else _first(cell) for cell in cells], pa.large_string())
        except UnicodeEncodeError:
            raise InputError(f'{source}: "{keys[index]}" holds broken text. Mend it, or pass --encoding.') from None

    return select(source, keys, column_at, wanted)


def _first(cell: Any) -> str | None:
    """Of a list, such as a place's categories, the first stands for all."""
    return cell[0] if isinstance(cell, list) and cell and isinstance(cell[0], str) else None


def _array(text: str, start: int, source: str) -> Iterator[tuple[int, Any]]:
    """Decodes one record at a time from a window of the text, so that a huge one is never built."""
    window, offset = "", 0
    number = 0
    while not text.startswith("]", start):
        number += 1
        if offset + len(window) < min(start + lines.MAX_ROW + 1, len(text)):
            window, offset = text[start : start + 2 * lines.MAX_ROW], start
        end, after = start, None
        try:
            record, length = _DECODER.raw_decode(window, start - offset)
            end = offset + length
            after = _AFTER_RECORD.match(text, end)
        except json.JSONDecodeError as error:
            end = offset + (len(window) if error.msg.startswith("Unterminated") else error.pos)
        except RecursionError:
            pass
        if end - start > lines.MAX_ROW:
            raise lines.too_long(source, f"record {number}")
        if not after:
            raise InputError(f"{source}: not valid JSON at record {number}. Mend it, or write one object a line.")
        yield number, record
        start = after.end()
    if text[start + 1 :].strip():
        raise InputError(f"{source}: more follows its array of records. Write one array, or one object a line.")


def _lines(text: str, source: str) -> Iterator[tuple[int, Any]]:
    lines.check_lengths(text, source)
    for number, line in enumerate(lines.split(text), start=1):
        if line := line.strip():
            try:
                yield number, _DECODER.decode(line.removesuffix(","))
            except (ValueError, RecursionError):
                yield number, None


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
