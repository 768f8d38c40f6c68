"""Columns that may be larger than memory. They are worked on a part at a time, and kept in mapped temporary files.

Columns of one part stay in memory. The files have no name, so they go with their last array, or with the process.
"""

import contextlib
import gc
import itertools
import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from dlan_tf.memory import return_freed_memory

PART_ROWS = 1 << 20

Columns = dict[str, np.ndarray]
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def mapped(file: IO[bytes]) -> np.ndarray:
    """The bytes that have been written to a temporary file. They outlive its closing."""
    file.flush()
    if not file.tell():
        return np.zeros(0, np.uint8)
    _maps.add(content := mmap.mmap(file.fileno(), 0))
    return np.frombuffer(content, np.uint8)


def release() -> None:
    """Hands the pages that have been touched back to the system's cache. Their contents stay."""
    for content in list(_maps) if hasattr(mmap, "MADV_DONTNEED") else ():
        content.madvise(mmap.MADV_DONTNEED)


def tidy_up() -> None:
    """Between two stages of a job on a large log, returns the memory that the first has used."""
    if _maps:
        gc.collect()
        release()
        pa.default_memory_pool().release_unused()
        return_freed_memory()


def between(edges: Iterable[int]) -> Iterator[slice]:
    for start, end in itertools.pairwise(edges):
        yield slice(start, end)
        release()


def parts(rows: int, size: int = 0) -> Iterator[slice]:
    """Of `size` rows, or by default `PART_ROWS`. At least one, even of no rows."""
    return between([*range(0, max(rows, 1), size or PART_ROWS), rows])


def marked_rows(marked: np.ndarray) -> Iterator[np.ndarray]:
    return (part.start + np.flatnonzero(marked[part]) for part in parts(len(marked)))


def joined(pieces: Iterable[Columns]) -> Columns:
    """One or more pieces, end to end."""
    pieces = iter(pieces)
    first, second = next(pieces), next(pieces, None)
    if second is None:
        return first
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile()) for name in first}
        for piece in itertools.chain([first, second], pieces):
            for name, file in files.items():
                file.write(np.ascontiguousarray(piece[name], first[name].dtype).ravel().view(np.uint8).data)
        return {name: mapped(files[name]).view(x.dtype).reshape(-1, *x.shape[1:]) for name, x in first.items()}


def column(pieces: Iterable[np.ndarray]) -> np.ndarray:
    return joined({"": piece} for piece in pieces)[""]


def set_aside(values: np.ndarray) -> np.ndarray:
    """A large array moves to disk, where it takes no memory until it is read."""
    return column([values, values[:0]]) if values.size > 2 * PART_ROWS else values


def computed(function: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    """`function(*columns)`, for one that treats each row apart."""
    return column(function(*(x[part] for x in columns)) for part in parts(len(columns[0])))


def where(columns: Columns, keep: np.ndarray) -> Columns:
    if keep.all():
        return columns
    return joined({name: x[part][keep[part]] for name, x in columns.items()} for part in parts(len(keep)))


def counts(codes: np.ndarray, size: int) -> np.ndarray:
    total = np.zeros(size, np.int64)
    for part in parts(len(codes)):
        np.add.at(total, codes[part], 1)
    return total


def nth_smallest(values: np.ndarray, rank: int) -> int:
    """From rank 0, of whole numbers such as seconds. It counts their high digits, and then the low ones of one."""
    least, span = int(values.min()), int(np.ptp(values))
    base = int(span**0.5) + 1
    highs = sum(np.bincount((values[part] - least) // base, minlength=base + 1) for part in parts(len(values)))
    below = np.append(0, np.cumsum(highs))
    high = int(np.searchsorted(below, rank, side="right")) - 1
    offsets = (values[part] - (least + high * base) for part in parts(len(values)))
    lows = sum(np.bincount(x[(x >= 0) & (x < base)], minlength=base) for x in offsets)
    return least + high * base + int(np.searchsorted(np.cumsum(lows), rank - below[high], side="right"))


def grouped(pieces: Iterable[Columns], key: str, sizes: np.ndarray) -> Iterator[Columns]:
    """Deals rows out into parts by ranges of one column's codes, lowest first. Within a part they keep their order.

    `sizes` says about how many rows each code has.
    """
    part_of = np.unique((np.cumsum(sizes) - sizes) // PART_ROWS, return_inverse=True)[1].astype(np.uint16)
    last, edges = int(part_of.max(initial=0)), [np.zeros(1, np.int64)]
    if not last:
        yield joined(pieces)
        return

    def dealt(piece: Columns) -> Columns:
        part = part_of[piece[key]]
        edges.append(edges[-1][-1] + np.append(0, np.bincount(part, minlength=last + 1).cumsum()))
        order = np.argsort(part, kind="stable")
        return {name: values[order] for name, values in piece.items()}

    columns = joined(map(dealt, pieces))
    for part in range(last + 1):
        yield {name: np.concatenate([x[at[part] : at[part + 1]] for at in edges[1:]]) for name, x in columns.items()}
        release()
