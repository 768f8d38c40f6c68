"""DataFrames, whose cells may be any Python object."""

import numpy as np
import pandas as pd
import pyarrow as pa

from dlan_tf.data.reading import values
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.json_records import flatten
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select

FRAME_NAME = "the DataFrame"


def from_frame(frame: pd.DataFrame, wanted: Wanted, source: str = FRAME_NAME) -> Part:
    """A column of dictionaries, as pandas makes of nested Parquet, is named by its paths: `names.primary`."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = []
    for name, series in frame.items():
        if series.dtype.kind == "O" and isinstance(next(iter(series.dropna()[:1]), None), dict):
            records = [dict(flatten({str(name): cell})) if isinstance(cell, dict) else {} for cell in series]
            columns += pd.DataFrame(records, dtype=object).items()
        else:
            columns.append((str(name), series))
    return select(source, [name for name, _ in columns], lambda at: _to_arrow(columns[at][1]), wanted)


def _to_arrow(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if series.dtype.name in ("category", "geometry"):
        series = pd.Series(np.asarray(series.astype(object)), dtype=object)
    # Arrow gives every datetime object the zone of the first, even those that have none.
    if series.dtype == object and pd.api.types.infer_dtype(series) not in ("string", "bytes", "empty"):
        return pa.array([values.scalar_text(value) for value in series], pa.large_string())
    return pa.array(series, from_pandas=True)
