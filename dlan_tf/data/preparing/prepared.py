"""A log made ready for `model.fit` and `evaluate`."""

import importlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.reading.times import parse_time
from dlan_tf.errors import InputError


class Prepared:
    """A catalog built from the training rows, and `train`, `validation` and `test` as batched `tf.data.Dataset`s."""

    def __init__(self, split: protocols.Split, protocol: str, seed: int = 0) -> None:
        self.split, self.protocol, self.seed = split, protocol, seed
        self.catalog = Catalog.of(split.log.where(split.train), split.min_visitors)
        self.encoded = Encoded.of(split.log, self.catalog)
        self.held_out = {
            "validation": Queries(self.encoded, split.validation.nonzero()[0]),
            "test": Queries(self.encoded, split.test.nonzero()[0]),
        }

    def __repr__(self) -> str:
        return f"Prepared({'; '.join(self.describe().splitlines())})"

    def describe(self) -> str:
        sizes = " and ".join(f"{len(queries):,} {name}" for name, queries in self.held_out.items())
        lines = [
            f'protocol "{self.protocol}": {self.split.train.sum():,} training rows at {len(self.catalog):,} places, '
            f"{sizes} queries",
            *(f"dropped {count:,}: {reason}" for reason, count in self.split.dropped.items()),
        ]
        return "\n".join(lines)

    @cached_property
    def train(self) -> Any:
        """Shuffled and sampled anew each time that it is read. `model.fit` cuts it to the model's own settings."""
        return _feeds().TrainingDataset(self.encoded, self.split.train, self.seed)

    @cached_property
    def validation(self) -> Any:
        return _feeds().QueryDataset(self.held_out["validation"])

    @cached_property
    def test(self) -> Any:
        return _feeds().QueryDataset(self.held_out["test"])


def _feeds() -> Any:
    """Imported on first use, so that preparing needs no TensorFlow."""
    return importlib.import_module("dlan_tf.data.preparing.feeds")


def prepare(
    check_ins: Any, protocol: str = "time", *, split_at: Sequence[Any] | None = None, seed: int = 0
) -> Prepared:
    """Splits a log, and builds the catalog from its training rows.

    Args:
        check_ins: Anything that `read_checkins` takes.
        protocol: `"time"`, `"paper"` or `"trajectory"`.
        split_at: The times at which validation and test begin, in UTC unless they say otherwise. By default they
            leave 80% and 10% of the rows before and between them.
        seed: Decides the order of the training windows and the sampled negatives.
    """
    if split_at is not None and len(split_at) != 2:
        raise InputError("--split-at takes two times, where validation and test begin: 2024-05-01,2024-06-01.")
    cuts = None if split_at is None else (parse_time(str(split_at[0]), "UTC"), parse_time(str(split_at[1]), "UTC"))
    return Prepared(protocols.split(SortedCheckIns.of(read_checkins(check_ins)), protocol, cuts), protocol, seed)
