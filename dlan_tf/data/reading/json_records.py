"""JSON Lines, one JSON array of records, and GeoJSON."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dlan_tf.data.columns import COORDINATES, PLACE, TIME, USER
from dlan_tf.data.reading import lines, values
from dlan_tf.data.reading.headers import GEOMETRY, Wanted, holds_tags
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select
from dlan_tf.errors import InputError

_BATCH = 50_000
_HEAD = 1 << 16
_AFTER_RECORD = re.compile(r"\s*(?:,\s*|(?=\]))")
# Numbers stay text, so that a long id loses no digit and one key may hold 7 here and "a7" there.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=lambda _: None
)


def read_json(blocks: Iterator[str], source: str, wanted: Wanted) -> Iterator[Part]:
    """A nested key is named by its path: `venue.id`."""
    first, second = next(blocks), next(blocks, "")
    head, blocks = first[:_HEAD], itertools.chain([first], filter(None, [second]), blocks)
    array = re.match(r"\s*\[\s*", head) or _features_of_collection(first, is_whole=not second)
    if not array:
        _check_not_one_document(head, source, wanted)
    numbered = _array(blocks, array.end(), source) if array else _lines(blocks, source)
    keys: dict[str, None] = {}
    while batch := list(itertools.islice(numbered, _BATCH)):
        records = {number: record for number, record in batch if isinstance(record, dict)}
        if not records and not keys:
            raise InputError(f"{source}: holds no JSON records. Write one object a line, or one array of objects.")
        rows = list(records.values())
        if dict in set(map(type, itertools.chain.from_iterable(map(dict.values, rows)))):
            rows = [dict(flatten(_from_feature(row))) for row in rows]
        keys |= dict.fromkeys(itertools.chain.from_iterable(rows))
        nested = [key for row in rows[:1] for key, cell in row.items() if "." in key or isinstance(cell, list)]
        if nested and not wanted.given and wanted.count(list(keys)) < 2:
            raise _not_a_table(source, nested[0], wanted)
        part = _select(rows, list(keys), source, wanted)
        part.lines, part.unit = np.fromiter(records, np.int64), "record" if array else "line"
        part.malformed = [number for number, _ in batch if number not in records]
        yield part


def _features_of_collection(text: str, is_whole: bool) -> re.Match[str] | None:
    """Where the features of a GeoJSON collection begin. A row of JSON Lines may have a field of that name too."""
    found = re.search(r'"features"\s*:\s*\[\s*(?=[{\]])', text[:_HEAD])
    # A collection may give its type last, and the end of a long file is not at hand.
    if not found or (is_whole and '"FeatureCollection"' not in text[:_HEAD] + text[-_HEAD:]):
        return None
    line = text[text.rfind("\n", 0, found.start()) + 1 :][: lines.MAX_ROW + 2].partition("\n")[0]
    is_row = len(line) < len(text.strip()) and isinstance(_record(line), dict)
    return None if is_row else found


def _check_not_one_document(head: str, source: str, wanted: Wanted) -> None:
    """An object that holds a list of objects, and is too long to be a line, is a row only if its keys are fields."""
    inner = re.search(r'"([^"]+)"\s*:\s*\[\s*\{', head)
    if not inner or any(isinstance(record, dict) for _, record in itertools.islice(_lines(iter([head]), source), 2)):
        return
    if wanted.count(re.findall(r'"([^"]+)"\s*:', head[: inner.start()])) < 2:
        raise _not_a_table(source, inner[1], wanted)


def _not_a_table(source: str, key: str, wanted: Wanted) -> InputError:
    fields = ", ".join(name for name in wanted.fields if name in (USER, PLACE, TIME, *COORDINATES))
    return InputError(
        f'{source}: holds nested JSON ("{key[:60]}") that is no table, as a Google Takeout export does. '
        f"Convert it to one flat record a row, with {fields}."
    )


def _select(rows: list[dict[str, Any]], keys: list[str], source: str, wanted: Wanted) -> Part:
    def column_at(index: int) -> pa.Array:
        is_list = holds_tags(keys[index]) or index in wanted.candidates(GEOMETRY, keys)
        to_text = values.scalar_text if is_list else _first
        cells = (row.get(keys[index]) for row in rows)
        try:
            return pa.array([cell if isinstance(cell, str) else to_text(cell) for cell in cells], pa.large_string())
        except UnicodeEncodeError:
            raise InputError(f'{source}: "{keys[index]}" holds half of a Unicode character. Mend it.') from None

    return select(source, keys, column_at, wanted)


def _first(cell: Any) -> str | None:
    """Of a list, such as a place's names, the first stands for all."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell[0] if isinstance(cell, list) and cell and isinstance(cell[0], str) else None


def _array(blocks: Iterator[str], start: int, source: str) -> Iterator[tuple[int, Any]]:
    """Decodes one record at a time from a window of the text, so that a huge one is never built."""
    pieces = (block[at : at + lines.MAX_ROW] for block in blocks for at in range(0, len(block), lines.MAX_ROW))
    window = next(pieces)
    is_all = window.lstrip().startswith("[")
    for number in itertools.count(1):
        while len(window) - start <= lines.MAX_ROW + _HEAD and (more := next(pieces, "")):
            window, start = window[start:] + more, 0
        if window.startswith("]", start):
            break
        end, after = start, None
        try:
            record, end = _DECODER.raw_decode(window, start)
            after = _AFTER_RECORD.match(window, end)
        except json.JSONDecodeError as error:
            end = len(window) if error.msg.startswith("Unterminated") else error.pos
        except RecursionError:
            pass
        if end - start > lines.MAX_ROW:
            raise lines.too_long(source, f"record {number}")
        if not after:
            raise InputError(f"{source}: not valid JSON at record {number}. Mend it, or write one object a line.")
        yield number, record
        start = after.end()
    if is_all and any(map(str.strip, itertools.chain([window[start + 1 :]], pieces))):
        raise InputError(f"{source}: more follows its array of records. Write one array, or one object a line.")


def _lines(blocks: Iterator[str], source: str) -> Iterator[tuple[int, Any]]:
    every_line = (line for text, _ in lines.in_whole_lines(blocks, source) for line in lines.split(text))
    for number, line in enumerate(every_line, start=1):
        if line and not line.isspace():
            yield number, _record(line)


def _record(line: str) -> Any:
    try:
        return _DECODER.decode(line.strip().removesuffix(","))
    except (ValueError, RecursionError):
        return None


def _from_feature(record: dict[str, Any]) -> dict[str, Any]:
    """A GeoJSON feature is a row of its properties, its geometry and, if they have none, its id."""
    if record.get("type") != "Feature" or GEOMETRY not in record:
        return record
    row = record["properties"] if isinstance(record.get("properties"), dict) else {}
    if "id" in record and not {"id", "ID", "@id"} & row.keys():
        row["id"] = record["id"]
    return row | {GEOMETRY: record[GEOMETRY]}


def flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A GeoJSON geometry stays in one piece, under a path that ends in `geometry`."""
    for key, value in record.items():
        if not isinstance(value, dict):
            yield f"{prefix}{key}", value
        elif "type" in value and ("coordinates" in value or "geometries" in value):
            yield f"{prefix}{key}" + f".{GEOMETRY}" * (key != GEOMETRY), json.dumps(value, default=list)
        else:
            yield from flatten(value, f"{prefix}{key}.")
