"""Cuts long work into pieces, since one call into NumPy, protobuf or `json` holds the GIL and stalls every caller."""

from collections.abc import Iterator

# About a millisecond of the slowest work, which is writing floats as JSON.
_VALUES = 1024


def shared(strings: list[bytes], seen: dict[bytes, bytes]) -> list[bytes]:
    """Equal strings as one object. Ids repeat, and freeing a million objects is one long step too."""
    return list(map(seen.setdefault, strings, strings))


def slices(rows: int, values_per_row: int = 1) -> Iterator[slice]:
    """Covers `rows` rows, with at least one in each slice."""
    step = max(_VALUES // max(values_per_row, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))
