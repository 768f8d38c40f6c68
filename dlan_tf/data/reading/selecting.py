"""Takes the wanted columns out of any table, and converts no other."""

import functools
import json
from collections.abc import Callable, Sequence

import pyarrow as pa

from dlan_tf.data.columns import CATEGORY, TIME
from dlan_tf.data.reading import geometry, time_formats, values
from dlan_tf.data.reading.headers import AXES, DATE, GEOMETRY, SeveralColumns, Wanted, without_type
from dlan_tf.data.reading.raw import Part
from dlan_tf.errors import InputError

_SAMPLE = 200


def select(
    source: str, headers: Sequence[str], column_at: Callable[[int], pa.Array | pa.ChunkedArray], wanted: Wanted
) -> Part:
    shapes = wanted.candidates(GEOMETRY, headers)
    names = [*headers, *(headers[index] + axis for index in shapes for axis in AXES)]

    def stored(index: int, name: str) -> pa.ChunkedArray:
        column = pa.table({name: column_at(index)})[name]
        if pa.types.is_dictionary(column.type):
            return column.cast(column.type.value_type)
        if not pa.types.is_nested(column.type):
            return column
        if name not in (CATEGORY, GEOMETRY):
            raise InputError(f'{source}: "{names[index]}" holds {column.type}. Give one {name} a row.')
        return pa.chunked_array([[json.dumps(cell or [], default=str) for cell in column.to_pylist()]], pa.string())

    @functools.cache
    def points_at(index: int) -> tuple[pa.Array, pa.Array]:
        return geometry.read_points(stored(index, GEOMETRY))

    def read(index: int, name: str) -> pa.ChunkedArray:
        if index < len(headers):
            return stored(index, name)
        shape, axis = divmod(index - len(headers), len(AXES))
        return pa.chunked_array([points_at(shapes[shape])[axis]])

    try:
        positions = wanted.positions(names, source)
    except SeveralColumns as error:
        if error.name != TIME:
            raise
        dates = [values.filled(read(index, DATE)[:_SAMPLE]) for index in wanted.candidates(DATE, names)[:1]]
        samples = {index: values.filled(read(index, TIME)[:_SAMPLE]) for index in error.candidates}
        offered = [index for index, text in samples.items() if time_formats.is_readable(text, *dates)]
        raise wanted.several(TIME, names, error.candidates, offered or error.candidates, source) from None
    table = pa.table({name: read(index, name) for name, index in positions.items()})
    found = {name: without_type(names[index]) for name, index in positions.items()}
    as_given = {name for name in wanted.fields if wanted.named(name, names)}
    return Part(source, table, found, range(1, len(table) + 1), unit="row", as_given=as_given)
