"""The part of a split that each row belongs to, by a column of the log or by its file."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dlan_tf.data.columns import PARTS, SPLIT
from dlan_tf.data.reading.coded import Coded
from dlan_tf.data.reading.raw import Rows
from dlan_tf.errors import InputError

_SPELLINGS = (
    {part: part for part in PARTS} | {"training": "train"} | dict.fromkeys(["val", "valid", "dev"], "validation")
)


class SplitSources(NamedTuple):
    train: Any
    validation: Any
    test: Any


def check_options(split_column: str | None, validation: Any, test: Any) -> None:
    if (validation is None) != (test is None):
        raise InputError("--validation and --test go together. Give both, beside the training rows.")
    if split_column is not None and validation is not None:
        raise InputError("give the split either by --split-column, or by --validation and --test.")
    if split_column == "":
        raise InputError("--split-column takes the header of the column that says train, validation or test.")


def joined(parts: dict[str, Rows]) -> Rows:
    """As one source, so that dates, zones and ids are read alike in all three."""
    for name, rows in parts.items():
        for part in rows.parts:
            part.table = part.table.append_column(SPLIT, pa.repeat(name, len(part.table)))
            part.headers[SPLIT] = "the file"
    return Rows(parts["train"].source, [part for rows in parts.values() for part in rows.parts])


def read_parts(rows: Rows, keep: np.ndarray) -> Coded:
    """Each row's part, in one spelling. Every row to `keep` must have one."""
    column = rows.coded(SPLIT)
    parts = column.renamed([_SPELLINGS.get(text.strip().lower(), "") for text in column.texts.to_pylist()])
    if (faulty := parts.is_empty() & keep).any():
        raise InputError(
            f'{rows.source}: the column "{rows.headers[SPLIT]}" must say train, validation, val or test '
            f"({rows.cite(SPLIT, int(faulty.argmax()))}). Mend that row, or give --split-column another header."
        )
    return parts
