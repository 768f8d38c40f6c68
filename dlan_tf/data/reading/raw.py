"""Columns as a source gave them, named but not yet cleaned, with the way back from a row to its line."""

import itertools
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dlan_tf.data import disk
from dlan_tf.data.reading import values
from dlan_tf.data.reading.coded import Coded


@dataclass
class Part:
    """One file, or one stretch of a file.

    Attributes:
        table: a column for each field found.
        headers: what the source calls each field.
        lines: the number of each row, counted from 1 in `unit`s.
        malformed: the numbers of the lines that could not be split into fields.
        as_given: the fields that were found under the header that the caller named.
    """

    source: str
    table: pa.Table
    headers: dict[str, str]
    lines: np.ndarray | pa.ChunkedArray | range
    unit: str = "line"
    malformed: Sequence[int] = field(default_factory=list)
    is_text: bool = False
    as_given: Collection[str] = ()
    notes: list[str] = field(default_factory=list)


def gathered(parts: Iterator[Part]) -> list[Part]:
    """The first rows stay in memory. The others' tables go to a temporary file, and are mapped from there."""
    found, rows = list[Part](), 0
    for part in parts:
        if (rows := rows + len(part.table)) > disk.PART_ROWS:
            return found + _on_disk(itertools.chain([part], parts))
        found.append(part)
    return found


def _on_disk(parts: Iterator[Part]) -> list[Part]:
    found, edges = [], [0]
    with tempfile.TemporaryFile() as file:
        for part in parts:
            if isinstance(part.lines, np.ndarray):
                part.table, part.lines = part.table.append_column("lines", [part.lines]), range(0)
            with pa.ipc.new_stream(file, part.table.schema) as writer:
                writer.write_table(part.table)
            part.table = None
            found.append(part)
            edges.append(file.tell())
        content = disk.mapped(file)
    for part, span in zip(found, disk.between(edges), strict=True):
        part.table = pa.ipc.open_stream(pa.py_buffer(content[span])).read_all()
        part.lines = part.table["lines"] if "lines" in part.table.column_names else part.lines
    return found


class Rows:
    """All parts of a source, end to end.

    Attributes:
        prefix: what comes before a field of this table in `--column`.
        notes: what was assumed in reading it, for the summary.
    """

    def __init__(self, source: str, parts: Sequence[Part], prefix: str = "") -> None:
        self.source, self.parts, self.prefix = source, parts, prefix
        self.is_text = any(part.is_text for part in parts)
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        if (files := len({part.source for part in parts})) > 1:
            self.notes.insert(0, f"read {files:,} files, from {parts[0].source} to {parts[-1].source}")
        self.headers = {name: header for part in reversed(parts) for name, header in part.headers.items()}
        self._ends = np.cumsum([len(part.table) for part in parts])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def column(self, name: str, rows: slice = slice(None)) -> pa.ChunkedArray:
        """One field. Where parts disagree on its type it becomes text, which every type can be read from."""
        wholes = [
            part.table[name] if name in part.headers else pa.chunked_array([pa.nulls(len(part.table))])
            for part in self.parts
        ]
        start, stop, _ = rows.indices(len(self))
        pieces = [
            whole[max(start - end + len(whole), 0) : stop - end + len(whole)]
            for whole, end in zip(wholes, self._ends.tolist(), strict=True)
            if start < end and end - len(whole) < stop
        ] or [wholes[0][:0]]
        if len({whole.type for whole in wholes}) > 1:
            pieces = [values.text(piece) for piece in pieces]
        return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)

    def coded(self, name: str) -> Coded:
        return Coded.of(len(self), lambda rows: values.filled(self.column(name, rows)))

    def take(self, name: str, rows: np.ndarray) -> pa.ChunkedArray:
        """The cells of some sorted rows."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows // disk.PART_ROWS)) + 1)
        pieces = [self.column(name, slice(run[0], run[-1] + 1)).take(run - run[0]) for run in runs]
        return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)

    def locate(self, row: int) -> tuple[Part, int]:
        index = int(np.searchsorted(self._ends, row, side="right"))
        part = self.parts[index]
        own = int(row - self._ends[index]) + len(part.table)
        return part, int(np.asarray(part.lines[own : own + 1])[0])

    def cell(self, name: str, row: int) -> str:
        return repr(values.filled(self.column(name, slice(row, row + 1)))[0].as_py()[:60])

    def where(self, row: int) -> str:
        part, line = self.locate(row)
        return f"{part.unit} {line}" + ("" if part.source == self.source else f" of {part.source}")

    def cite(self, name: str, row: int) -> str:
        """Shows one cell, as in `line 2: '03/04/2012'`."""
        return f"{self.where(row)}: {self.cell(name, row)}"
