"""A column of text as a number for each row, so that each distinct text is cleaned, and held, once."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dlan_tf.data import disk

# The texts so far are hashed again with each stretch of rows, so that is this many parts long.
_STRETCH = 8


@dataclasses.dataclass(frozen=True)
class Coded:
    codes: np.ndarray
    texts: pa.Array

    @classmethod
    def of(cls, rows: int, text_of: Callable[[slice], pa.ChunkedArray]) -> Self:
        """`text_of` gives the cells of some rows, with none missing."""
        texts = pa.array([], pa.large_string())

        def pieces() -> Iterator[np.ndarray]:
            nonlocal texts
            for part in disk.parts(rows, _STRETCH * disk.PART_ROWS):
                known = len(texts)
                chunks = pa.chunked_array([texts, *text_of(part).chunks]).dictionary_encode().chunks
                texts = chunks[-1].dictionary if chunks else texts
                yield np.concatenate([np.zeros(0, np.int32), *(chunk.indices.to_numpy() for chunk in chunks)])[known:]

        codes = disk.column(pieces())
        return cls(codes, texts)

    def renamed(self, texts: Any) -> Self:
        """With another text for each of its own. Equal ones become one."""
        encoded = pa.array(texts, pa.large_string()).dictionary_encode()
        if len(encoded.dictionary) == len(encoded):
            return type(self)(self.codes, encoded.dictionary)
        return type(self)(disk.computed(encoded.indices.to_numpy().take, self.codes), encoded.dictionary)

    def where(self, keep: np.ndarray) -> Self:
        """The marked rows, and only their texts."""
        codes = disk.where({"": self.codes}, keep)[""]
        if (is_used := disk.counts(codes, len(self.texts)) > 0).all():
            return type(self)(codes, self.texts)
        return type(self)(disk.computed((is_used.cumsum(dtype=np.int32) - 1).take, codes), self.texts.filter(is_used))

    def is_empty(self) -> np.ndarray:
        return self.codes == self.texts.index("").as_py()

    def cells(self, rows: np.ndarray | slice = slice(None)) -> pa.Array:
        return self.texts.take(self.codes[rows])

    @property
    def index(self) -> pd.Index:
        return pd.Index(pd.arrays.ArrowStringArray(self.texts))
