"""Parquet files. Each column that is wanted is measured before it is spelt out in memory."""

import collections
import functools
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dlan_tf.data import disk
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select
from dlan_tf.data.reading.unpacking import check_unpacked_size

# Such text cannot be read as a dictionary, and a few bytes of it may repeat a long value in every row.
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_DELTA_BATCH = 64
_BYTES_A_VALUE = 8


def read_parquet(content: pa.NativeFile, packed_size: int, source: str, wanted: Wanted) -> Iterator[Part]:
    """A nested field is named by its path: `names.primary`. A part is some whole row groups."""
    metadata = pyarrow.parquet.read_metadata(content)
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    headers = [re.sub(r"\.(list\.(element|item)|bag\.\w+|array)$", "", path) for path in paths]
    every_group, sizes = [*map(metadata.row_group, range(metadata.num_row_groups))], collections.Counter[int]()

    @functools.cache
    def has_deltas(index: int) -> bool:
        """It first checks the size that the file states for the column."""
        chunks = [group.column(index) for group in every_group]
        value_size = max(_BYTES_A_VALUE, metadata.schema.column(index).length)
        stated = sum(max(chunk.total_uncompressed_size, value_size * chunk.num_values) for chunk in chunks)
        check_unpacked_size(stated, packed_size, source)
        return any(_DELTAS & set(chunk.encodings) for chunk in chunks)

    def column_at(groups: list[int], index: int) -> pa.ChunkedArray:
        path, in_deltas = [paths[index]], has_deltas(index)
        file = pyarrow.parquet.ParquetFile(content, metadata=metadata, read_dictionary=None if in_deltas else path)
        batches = file.iter_batches(_DELTA_BATCH, groups, path) if in_deltas else None
        pieces = []
        for table in map(pa.table, batches) if batches else (file.read_row_group(group, path) for group in groups):
            for piece in _leaf(table).chunks:
                sizes[index] += _spelt_out_size(piece)
                check_unpacked_size(sizes[index], packed_size, source)
                pieces.append(piece)
        column = pa.chunked_array(pieces or [pa.nulls(0)])
        # Spark writes its timestamps so by default. They are in UTC, and the file has no way to say it.
        is_sparks = metadata.schema.column(index).physical_type == "INT96" and pa.types.is_timestamp(column.type)
        return column.cast(pa.timestamp(column.type.unit, "UTC")) if is_sparks else column

    starts = [0, *itertools.accumulate(group.num_rows for group in every_group)]
    runs = itertools.groupby(range(len(every_group)), lambda group: starts[group] // disk.PART_ROWS)
    for groups in [list(run) for _, run in runs] or [[]]:
        part = select(source, headers, functools.partial(column_at, groups), wanted)
        above = starts[min(groups, default=0)]
        part.lines = range(above + 1, above + 1 + len(part.table))
        yield part


def _leaf(table: pa.Table) -> pa.ChunkedArray:
    return _leaf(table.flatten()) if pa.types.is_struct(table[0].type) else table[0]


def _spelt_out_size(array: pa.Array) -> int:
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        return _spelt_out_size(array.flatten())
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return array.nbytes
