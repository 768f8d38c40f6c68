"""Clean check-ins as columns of numbers, which need not fit in memory."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.columns import COORDINATES, FIELDS, PLACE, SPLIT, STRING, TIME, USER


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CheckIns:
    """
    Attributes:
        columns: Times are Unix seconds, and a text is its position in `texts`.
        texts: The distinct values of each column of text.
        summary: What was read, and what was skipped.
    """

    columns: disk.Columns
    texts: dict[str, pd.Index]
    summary: dict[str, Any]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        columns, texts = {}, {}
        for name in (name for name in (*FIELDS, SPLIT) if name in frame):
            if name == TIME:
                columns[name] = frame[name].to_numpy("datetime64[s]").view(np.int64)
            elif name in COORDINATES:
                columns[name] = frame[name].to_numpy(float)
            else:
                codes, texts[name] = pd.factorize(frame[name])
                columns[name] = codes.astype(np.int32)
        return cls(columns, texts, frame.attrs.get("summary", {}))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows of {', '.join(self.columns)})"

    def __len__(self) -> int:
        return len(self.time)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @property
    def user(self) -> np.ndarray:
        return self.columns[USER]

    @property
    def place(self) -> np.ndarray:
        return self.columns[PLACE]

    @property
    def time(self) -> np.ndarray:
        return self.columns[TIME]

    @property
    def user_ids(self) -> pd.Index:
        return self.texts[USER]

    @property
    def place_ids(self) -> pd.Index:
        return self.texts[PLACE]

    def where(self, keep: np.ndarray) -> Self:
        """The marked rows. Every text keeps its number."""
        return self if keep.all() else dataclasses.replace(self, columns=disk.where(self.columns, keep))

    def take(self, rows: np.ndarray | slice) -> Self:
        return dataclasses.replace(self, columns={name: values[rows] for name, values in self.columns.items()})

    def frame(self) -> pd.DataFrame:
        """The table of `read_checkins`, in memory."""

        def column(name: str, values: np.ndarray) -> Any:
            if name == TIME:
                return pd.DatetimeIndex(values.astype("datetime64[s]"), tz="UTC")
            return self.texts[name].astype(STRING).array.take(values) if name in self.texts else np.array(values)

        names = (name for name in (*FIELDS, SPLIT) if name in self)
        frame = pd.DataFrame({name: column(name, self.columns[name]) for name in names}, copy=False)
        frame.attrs["summary"] = self.summary
        return frame
