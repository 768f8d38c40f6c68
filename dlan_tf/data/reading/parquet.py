"""Parquet files. Each column that is wanted is measured before it is spelt out in memory."""

import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select
from dlan_tf.data.reading.unpacking import check_unpacked_size

# Such text cannot be read as a dictionary, and a few bytes of it may repeat a long value in every row.
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_DELTA_BATCH = 64
_BYTES_A_VALUE = 8


def read_parquet(data: bytes, packed_size: int, source: str, wanted: Wanted) -> Part:
    """A nested field is named by its path: `names.primary`."""
    buffer = pa.py_buffer(data)
    metadata = pyarrow.parquet.read_metadata(buffer)
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]

    def column_at(index: int) -> pa.ChunkedArray:
        chunks = [metadata.row_group(group).column(index) for group in range(metadata.num_row_groups)]
        value_size = max(_BYTES_A_VALUE, metadata.schema.column(index).length)
        stated = sum(max(chunk.total_uncompressed_size, value_size * chunk.num_values) for chunk in chunks)
        check_unpacked_size(stated, packed_size, source)
        has_deltas = any(_DELTAS & set(chunk.encodings) for chunk in chunks)
        path = [paths[index]]
        file = pyarrow.parquet.ParquetFile(buffer, metadata=metadata, read_dictionary=None if has_deltas else path)
        batches = file.iter_batches(_DELTA_BATCH, columns=path) if has_deltas else None
        tables = (file.read_row_group(group, path) for group in range(metadata.num_row_groups))
        pieces, size = [], 0
        for table in map(pa.table, batches) if batches else tables:
            for piece in _leaf(table).chunks:
                size += _spelt_out_size(piece)
                check_unpacked_size(size, packed_size, source)
                pieces.append(piece)
        return pa.chunked_array(pieces or [pa.nulls(0)])

    return select(
        source, [re.sub(r"\.(list\.(element|item)|bag\.\w+|array)$", "", path) for path in paths], column_at, wanted
    )


def _leaf(table: pa.Table) -> pa.ChunkedArray:
    return _leaf(table.flatten()) if pa.types.is_struct(table[0].type) else table[0]


def _spelt_out_size(array: pa.Array) -> int:
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        return _spelt_out_size(array.flatten())
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return array.nbytes
