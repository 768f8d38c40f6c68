"""Cuts long work into pieces, since one call into NumPy, protobuf or `json` holds the GIL and stalls every caller."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from dlan_tf.limits import MAX_BATCH

Arrays = Mapping[str, np.ndarray]

# About a millisecond of the slowest work, which is writing floats as JSON.
_VALUES = 1024
_ROWS = 64


def shared(strings: list[bytes], seen: dict[bytes, bytes]) -> list[bytes]:
    """Equal strings as one object. Ids repeat, and freeing a million objects is one long step too."""
    return list(map(seen.setdefault, strings, strings))


def slices(rows: int, values_per_row: int = 1) -> Iterator[slice]:
    """Covers `rows` rows, with at least one in each slice."""
    step = max(_VALUES // max(values_per_row, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def in_row_slices(run: Callable[[Arrays], dict[str, np.ndarray]], inputs: Arrays) -> dict[str, np.ndarray]:
    """Runs a signature of our own exports, whose queries are independent, and whose answers are padded on the right.

    A request that the graph will refuse for its rows goes in whole.
    """
    rows, *others = {np.shape(values)[:1] or (0,) for values in inputs.values()} or {(0,)}
    if others or not _ROWS < rows[0] <= MAX_BATCH:
        return run(inputs)
    parts, seen = [], dict[bytes, bytes]()
    for start in range(0, rows[0], _ROWS):
        parts.append(run({name: values[start : start + _ROWS] for name, values in inputs.items()}))
        for values in parts[-1].values():
            if values.dtype == object:
                values.flat[:] = shared(values.ravel().tolist(), seen)
    outputs = {}
    for name, first in parts[0].items():
        width = max(part[name].shape[1] for part in parts)
        outputs[name] = np.full((rows[0], width), b"" if first.dtype == object else 0, first.dtype)
        for start, part in zip(range(0, rows[0], _ROWS), parts, strict=True):
            outputs[name][start : start + _ROWS, : part[name].shape[1]] = part[name]
    return outputs
