"""JSON Lines, and one JSON array of records."""

import io
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part, select
from dlan_tf.errors import InputError

_BATCH = 50_000
# Numbers stay text, so that a long id loses no digit and one key may hold 7 here and "a7" there.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=lambda _: None
)


def read_json(data: bytes, source: str, wanted: Wanted) -> Iterator[Part]:
    """Reads UTF-8 bytes. A nested key is named by its path: `venue.id`."""
    is_array = data[:1024].lstrip().startswith(b"[")
    numbered = enumerate(_array(data, source), start=1) if is_array else _lines(data)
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


def _array(data: bytes, source: str) -> list[Any]:
    try:
        return _DECODER.decode(data.decode())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON ({error}). Mend it, or write one object a line.") from None


def _lines(data: bytes) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), start=1):
        if not line.isspace():
            try:
                yield number, _DECODER.decode(line.rstrip().removesuffix(","))
            except (ValueError, RecursionError):
                yield number, None


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
