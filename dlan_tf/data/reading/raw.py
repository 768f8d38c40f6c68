"""Columns as a source gave them, named but not yet cleaned, with the way back from a row to its line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from dlan_tf.data.reading import values
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.errors import InputError


@dataclass
class Part:
    """One file, or one stretch of a file.

    Attributes:
        table: a column for each field found.
        headers: what the source calls each field.
        lines: the number of each row, counted from 1 in `unit`s.
        malformed: the numbers of the lines that could not be split into fields.
    """

    source: str
    table: pa.Table
    headers: dict[str, str]
    lines: np.ndarray | range
    unit: str = "line"
    malformed: Sequence[int] = field(default_factory=list)
    encoding: str | None = None


def select(
    source: str, headers: Sequence[str], column_at: Callable[[int], pa.Array | pa.ChunkedArray], wanted: Wanted
) -> Part:
    """Takes the wanted columns of a source that has no lines, and converts no other."""
    positions = wanted.positions(headers, source)
    columns = {name: column_at(index) for name, index in positions.items()}
    for name, column in columns.items():
        if pa.types.is_dictionary(column.type):
            columns[name] = column.cast(column.type.value_type)
        elif pa.types.is_nested(column.type):
            raise InputError(f'{source}: "{headers[positions[name]]}" holds {column.type}. Give one {name} a row.')
    table = pa.table(columns)
    names = {name: headers[index] for name, index in positions.items()}
    return Part(source, table, names, range(1, len(table) + 1), unit="row")


def from_frame(frame: pd.DataFrame, wanted: Wanted, source: str = "the DataFrame") -> Part:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    return select(source, [str(name) for name in frame.columns], lambda at: _to_arrow(frame.iloc[:, at]), wanted)


def _to_arrow(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = pd.Series(np.asarray(series.astype(object)), dtype=object)
    # Arrow gives every datetime object the zone of the first, even those that have none.
    if series.dtype == object and pd.api.types.infer_dtype(series) not in ("string", "bytes", "empty"):
        return pa.array([values.scalar_text(value) for value in series], pa.large_string())
    return pa.array(series, from_pandas=True)


class Rows:
    """All parts of a source, end to end."""

    def __init__(self, source: str, parts: Sequence[Part]) -> None:
        self.source = source
        self.parts = parts
        self.headers = {name: header for part in reversed(parts) for name, header in part.headers.items()}
        self._ends = np.cumsum([len(part.table) for part in parts])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def column(self, name: str) -> pa.ChunkedArray:
        """One field. Where parts disagree on its type it becomes text, which every type can be read from."""
        pieces = [
            part.table[name] if name in part.headers else pa.chunked_array([pa.nulls(len(part.table))])
            for part in self.parts
        ]
        if len({piece.type for piece in pieces}) > 1:
            pieces = [values.text(piece) for piece in pieces]
        return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)

    def notes(self) -> list[str]:
        """What the summary says of the files."""
        notes = []
        if (files := len({part.source for part in self.parts})) > 1:
            notes.append(f"read {files:,} files, from {self.parts[0].source} to {self.parts[-1].source}")
        if encodings := {part.encoding for part in self.parts if part.encoding and "utf" not in part.encoding}:
            notes.append(f"text was read as {', '.join(sorted(encodings))}; if names look wrong, pass --encoding")
        return notes

    def locate(self, row: int) -> tuple[Part, int]:
        index = int(np.searchsorted(self._ends, row, side="right"))
        part = self.parts[index]
        return part, int(part.lines[row - self._ends[index] + len(part.table)])

    def cell(self, name: str, row: int) -> str:
        return repr(values.filled(self.column(name)[row : row + 1])[0].as_py()[:60])

    def where(self, row: int) -> str:
        part, line = self.locate(row)
        return f"{part.unit} {line}" + ("" if part.source == self.source else f" of {part.source}")

    def cite(self, name: str, row: int) -> str:
        """Shows one cell, as in `line 2: '03/04/2012'`."""
        return f"{self.where(row)}: {self.cell(name, row)}"
