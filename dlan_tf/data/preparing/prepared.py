"""A log made ready for `model.fit` and `evaluate`."""

import dataclasses
import importlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import CATEGORY, LATITUDE, SPLIT
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.offering import offering
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.data.reading import unchanged
from dlan_tf.data.reading.listings import read_listings
from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.reading.times import parse_time
from dlan_tf.errors import InputError, TooFewRows, check_choice


def catalog_of(
    split: protocols.Split, privacy: Privacy, listings: pd.DataFrame | None, ranks_all: bool = False
) -> Catalog:
    """From a split's training rows."""
    options = {"links_all": listings is not None, "ranks_all": ranks_all, "merges_stays": split.merges_stays}
    disk.tidy_up()
    catalog = Catalog.of(split.log, privacy, rows=split.train, **options)
    return catalog if listings is None else offering(catalog, listings)


def describe_places(catalog: Catalog) -> str:
    offered = "are listed" if catalog.has_listings else "are public"
    unvisited = f", {(catalog.visitors == 0).sum():,} of them with no visit" * catalog.has_listings
    public = catalog.public if catalog.has_listings else (~catalog.is_private).sum()
    return f"{public:,} places {offered}{unvisited}; {catalog.is_private.sum():,} are private"


class Prepared:
    """A catalog built from the training rows, and `train`, `validation` and `test` as batched `tf.data.Dataset`s."""

    def __init__(
        self,
        split: protocols.Split,
        protocol: str,
        privacy: Privacy,
        listings: pd.DataFrame | None,
        seed: int,
        history: str = "all",
    ) -> None:
        self.split, self.protocol, self.listings, self.seed, self.history = split, protocol, listings, seed, history
        self.catalog = catalog_of(split, privacy, listings, ranks_all=protocol != "time" and listings is None)
        self.encoded = Encoded.of(split.log, self.catalog)
        if history == "trajectory":
            self.encoded = dataclasses.replace(self.encoded, remembered=split.train.nonzero()[0])
        self.held_out = {
            name: Queries.of(self.encoded, rows.nonzero()[0], fair=protocol == "time")
            for name, rows in (("validation", split.validation), ("test", split.test))
        }
        if not all(self.held_out.values()):
            raise TooFewRows("no held-out check-in is at a listed place. Check that the listings have the log's ids.")

    def __repr__(self) -> str:
        return f"Prepared({'; '.join(self.describe().splitlines())})"

    def describe(self) -> str:
        sizes = " and ".join(f"{len(queries):,} {name}" for name, queries in self.held_out.items())
        lines = [
            f'protocol "{self.protocol}": {self.split.train.sum():,} training rows, {sizes} queries',
            describe_places(self.catalog),
            *(f"dropped {count:,}: {reason}" for reason, count in self.split.dropped.items()),
            *(
                f"no {name} query, {count:,}: {reason}"
                for name, queries in self.held_out.items()
                for reason, count in queries.left_out.items()
            ),
        ]
        if self.history == "trajectory":
            lines.append("a query sees the user's earlier training rows and its own trajectory")
        if self.later_training_rows:
            lines.append(
                f"{self.later_training_rows:,} training rows overlap the held-out ones in time. No query's history "
                "has a later row, but the model learns from them, so its figures flatter it"
            )
        return "\n".join(lines)

    @cached_property
    def later_training_rows(self) -> int:
        """Of a split of one's own. The protocol `paper` has such rows by design."""
        return self.split.later_training_rows() if self.protocol.startswith("own") else 0

    @cached_property
    def learned(self) -> tuple[Encoded, np.ndarray]:
        """The rows that training reads, and which of them are its targets. No held-out row is in a target's history."""
        log, train = self.split.log, self.split.train
        if not (train[1:] & ~train[:-1] & (log.step[1:] > 0)).any():
            return self.encoded, train
        return Encoded.of(log.where(train), self.catalog), np.ones(train.sum(), bool)

    @cached_property
    def train(self) -> Any:
        """Shuffled and sampled anew each time that it is read. `model.fit` cuts it to the model's own settings."""
        return _feeds().TrainingDataset(*self.learned, self.seed)

    @cached_property
    def validation(self) -> Any:
        return _feeds().QueryDataset(self.held_out["validation"])

    @cached_property
    def test(self) -> Any:
        return _feeds().QueryDataset(self.held_out["test"])


def _feeds() -> Any:
    """Imported on first use, so that preparing needs no TensorFlow."""
    return importlib.import_module("dlan_tf.data.preparing.feeds")


def read_log(check_ins: Any, listings: Any, privacy: Privacy, **own_split: Any) -> tuple[CheckIns, pd.DataFrame | None]:
    """The clean check-ins and listings. The listings give their coordinates to a log that is not read yet."""
    listings = None if listings is None else read_listings(listings)
    is_read = unchanged.was_read(check_ins) and LATITUDE in check_ins
    check_ins = read_checkins(check_ins, places=None if is_read else listings, as_frame=False, **own_split)
    categories = [*check_ins.texts.get(CATEGORY, ()), *(() if listings is None else listings[CATEGORY].unique())]
    if unmatched := privacy.unmatched(categories):
        raise InputError(f'--private-category: no place has the category "{unmatched[0]}". Check its spelling.')
    return check_ins, listings


def prepare(
    check_ins: Any,
    protocol: str = "time",
    *,
    split_at: Sequence[Any] | None = None,
    seed: int = 0,
    listings: Any = None,
    min_visitors: int | None = None,
    private_categories: Iterable[str] = (),
    split_column: str | None = None,
    validation: Any = None,
    test: Any = None,
    history: str = "all",
) -> Prepared:
    """Splits a log, and builds the catalog from its training rows.

    Args:
        check_ins: Anything that `read_checkins` takes.
        protocol: `"time"`, `"paper"` or `"trajectory"`.
        split_at: The times at which validation and test begin, in UTC unless they say otherwise. By default they
            leave 80% and 10% of the rows before and between them.
        seed: Decides the order of the training windows and the sampled negatives.
        listings: The places on offer, in any form that `read_listings` takes. No other place is then recommended.
        min_visitors: How many visitors with at most five visits each make a place public; 3 by default.
        private_categories: Categories whose places are private, besides the residential ones.
        split_column: A split of your own: the header of a column that says `train`, `validation` or `val`, or `test`.
        validation, test: The same as two further files or tables; `check_ins` is then the training part. Every
            held-out row is a query, or under `"trajectory"` those that end a trajectory.
        history: What a held-out query sees: `"all"` of the user's earlier rows, or only those that are training rows
            or in its own `"trajectory"`.
    """
    check_choice("history", history, protocols.HISTORIES)
    if split_at is not None and len(split_at) != 2:
        raise InputError("--split-at takes two times, where validation and test begin: 2024-05-01,2024-06-01.")
    if listings is not None and protocol != "time":
        raise InputError(
            f'the protocol "{protocol}" ranks every place of the log. Leave out --listings, or use "time".'
        )
    cuts = None if split_at is None else (parse_time(str(split_at[0]), "UTC"), parse_time(str(split_at[1]), "UTC"))
    privacy = Privacy().changed(min_visitors, private_categories)
    own_split = {"split_column": split_column, "validation": validation, "test": test}
    check_ins, listings = read_log(check_ins, listings, privacy, **own_split)
    disk.tidy_up()
    split = protocols.split(SortedCheckIns.of(check_ins), protocol, cuts)
    if SPLIT in check_ins:
        protocol = "own" if protocol == "time" else f"own-{protocol}"
    return Prepared(split, protocol, privacy, listings, seed, history)
