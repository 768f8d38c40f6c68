"""Writes recommendations batch by batch, so that a large log's never have to fit into memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dlan_tf.errors import InputError
from dlan_tf.writing import written_whole

# A spreadsheet reads a cell that starts like this, even after spaces, as a formula. A plain negative number is some id.
_FORMULA = r"[\t\r\n]|[\s\x00-\x1f\xa0]*(?:[=+@]|-(?:\D|\d+\D))"


def write_csv(frames: Iterable[pd.DataFrame], file: IO[str]) -> None:
    """Text that a spreadsheet would run gets an apostrophe in front, which is its mark for text."""
    for number, frame in enumerate(frames):
        for name in frame.select_dtypes(exclude="number"):
            text = frame[name].fillna("").astype(str)
            frame[name] = text.mask(text.str.match(f"(?:{_FORMULA})"), "'" + text)
        frame.to_csv(file, header=number == 0, index=False, lineterminator="\n")


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    # Under pandas 2, a column of text with no value in the first part would get no type.
    typed = (frame.astype({name: "string" for name in frame if frame[name].dtype == object}) for frame in frames)
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in typed)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def write_file(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """CSV or Parquet, by the name's ending. The file is whole or absent."""
    ending = path.suffix.lower()
    if ending not in (".csv", ".parquet"):
        raise InputError(f"{path}: cannot tell the format. End the name with .csv or .parquet.")
    if path.exists():
        raise InputError(f"{path} exists already, and is never overwritten. Give another --out, or remove it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as draft:
        if ending == ".parquet":
            _write_parquet(frames, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(frames, file)
