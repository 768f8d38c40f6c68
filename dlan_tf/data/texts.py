"""Many texts at once, through Arrow. pandas would make a Python object of each, and keep it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data.columns import STRING


def as_arrow(texts: pd.Index) -> pa.Array:
    return pa.table([pa.array(texts.astype(STRING))], [""])[0].cast(pa.large_string()).combine_chunks()


def as_bytes(texts: pd.Index) -> np.ndarray:
    return as_arrow(texts).cast(pa.large_binary()).to_numpy(zero_copy_only=False)


def positions_in(among: pd.Index, wanted: pd.Index) -> np.ndarray:
    """As `among.get_indexer(wanted)`, for one call."""
    return pc.index_in(as_arrow(wanted), as_arrow(among)).fill_null(-1).to_numpy()
