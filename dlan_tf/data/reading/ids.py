"""Ids are text as it was typed, except that a whole number is one id however a program has written it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import disk
from dlan_tf.data.reading import positions, values
from dlan_tf.data.reading.coded import Coded
from dlan_tf.data.reading.raw import Rows
from dlan_tf.errors import InputError
from dlan_tf.limits import MAX_ID_LENGTH

# Not three zeros: 1,000 and 1.000 may be a thousand.
_WITH_FRACTION = r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$"
_WITH_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d\d?$"
# R writes 100000 as 1e+05 and loses nothing. Spreadsheets use an exponent from here on, and keep six digits.
_ROUNDED_FROM = 10**11


def read_ids(rows: Rows, name: str) -> Coded:
    """A missing id is ""."""

    def refuse(bad: np.ndarray, problem: str, advice: str, start: int = 0) -> None:
        if bad.any():
            where = rows.cite(name, start + int(bad.argmax()))
            raise InputError(f'{rows.source}: an id in "{rows.headers[name]}" {problem} ({where}). {advice}.')

    for part in disk.parts(len(rows)):
        if pa.types.is_floating((column := rows.column(name, part)).type):
            rounded = np.abs(column.to_numpy()) > 2 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
            refuse(rounded, "is too large for a float to hold exactly", "Load the ids as text", part.start)
    ids = rows.coded(name)
    too_long = np.asarray(pc.binary_length(ids.texts)) > MAX_ID_LENGTH
    refuse(too_long[ids.codes], f"is over {MAX_ID_LENGTH} bytes long", "Shorten it, or see --column")
    if not values.matches(ids.texts, f"{_WITH_FRACTION}|{_WITH_EXPONENT}").any():
        return ids

    texts = pc.replace_substring_regex(ids.texts, _WITH_FRACTION, r"\1")
    has_exponent = values.matches(texts, _WITH_EXPONENT)
    numbers = [Decimal(text.replace(",", ".")) for text in texts.filter(has_exponent).to_pylist()]
    rounded = has_exponent.copy()
    rounded[has_exponent] = [number >= _ROUNDED_FROM for number in numbers]
    refuse(rounded[ids.codes], "has been rounded by a spreadsheet", "Export the ids again as text")
    written_out = pa.array([f"{number.normalize():f}" for number in numbers], texts.type)
    return ids.renamed(pc.replace_with_mask(texts, pa.array(has_exponent), written_out))


def ids_of_positions(position: np.ndarray) -> pa.ChunkedArray:
    """For a log with no place ids. Six decimals are a tenth of a metre, and give the same id from any file format."""
    codes, points = pd.factorize(position[0] + 1j * position[1], use_na_sentinel=False)
    ids = pa.array([f"{point.real:z.6f},{point.imag:z.6f}" for point in points.tolist()], pa.large_string())
    return pa.chunked_array([pc.if_else(positions.is_sound(position), ids.take(codes), "")])
