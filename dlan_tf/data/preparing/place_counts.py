"""What some rows of a log say about each place, by the log's own numbers. It reads a few users at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.columns import CATEGORY, COORDINATES, LABELS, PLACE, TIME, USER
from dlan_tf.data.preparing.ordering import stable_order, starts_of_runs
from dlan_tf.data.preparing.privacy import CASUAL_VISITS, Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns


class PlaceCounts:
    """
    Attributes:
        first_visits: The user, the place and the time of each user's first visit to each place.
        user_rows: How many rows each user has.
    """

    def __init__(self, log: SortedCheckIns, rows: np.ndarray, privacy: Privacy) -> None:
        self._log, self._rows, places = log, rows, len(log.place_ids)
        self.visitors, self.check_ins, self._casual = np.zeros((3, places), np.int64)
        self.user_rows, self._is_home = np.zeros(len(log.user_ids), np.int64), np.zeros(places, bool)
        self._is_residential = privacy.is_residential(log.texts.get(CATEGORY, ()))
        self._least, self._most = np.full((2, places), np.inf), np.full((2, places), -np.inf)
        # For each kind of label and each place: the newest time with one, and its number.
        self._newest = {name: np.full((2, places), -1) for name in LABELS if name in log}
        self.first_visits = disk.joined(map(self._add, log.parts(rows)))
        self.frequented = privacy.is_frequented(self.visitors, self._casual) & ~self._is_home

    def _add(self, part: SortedCheckIns) -> disk.Columns:
        pairs, place = part.pairs(), part.place
        order = stable_order(pairs)
        starts = starts_of_runs(pairs[order])
        firsts, is_casual = order[starts], np.diff(starts, append=len(part)) <= CASUAL_VISITS
        np.add.at(self.user_rows, part.user, 1)
        for counts, rows in ((self.check_ins, slice(None)), (self.visitors, firsts), (self._casual, firsts[is_casual])):
            np.add.at(counts, place[rows], 1)
        for least, most, name in zip(self._least, self._most, COORDINATES, strict=True):
            np.minimum.at(least, place, part.columns[name])
            np.maximum.at(most, place, part.columns[name])
        for name, (newest, label) in self._newest.items():
            codes = part.columns[name]
            time = np.where(codes == part.texts[name].get_indexer([""])[0], -2, part.time)
            np.maximum.at(newest, place, time)
            is_newest = time == newest[place]
            label[place[is_newest]] = codes[is_newest]
        if CATEGORY in part:
            self._is_home[place[self._is_residential[part.columns[CATEGORY]]]] = True
        return {name: part.columns[name][firsts] for name in (USER, PLACE, TIME)}

    def label(self, name: str, places: np.ndarray) -> pd.Index:
        """Each place's most recent non-empty value of an optional column."""
        if name not in self._newest:
            return pd.Index([""]).repeat(len(places))
        return self._log.texts[name].astype(str).append(pd.Index([""]))[self._newest[name][1, places]]

    def degrees(self) -> np.ndarray:
        """`(2, places)`: medians. Of rows that lie far apart, as across the date line, never a mean of two."""
        found, varies = self._least.copy(), np.logical_or(*self._least < self._most)

        def pieces() -> Iterator[disk.Columns]:
            for part in self._log.parts(self._rows & varies[self._log.place]):
                yield {name: part.columns[name] for name in (PLACE, *COORDINATES)}

        for group in disk.grouped(pieces(), PLACE, self.check_ins * varies):
            places, starts, counts = np.unique(np.sort(group[PLACE]), return_index=True, return_counts=True)
            for axis, name in enumerate(COORDINATES):
                ordered = group[name][np.lexsort((group[name], group[PLACE]))]
                lower = ordered[starts + (counts - 1) // 2]
                median = (lower + ordered[starts + counts // 2]) / 2
                spread = np.maximum(self._most[axis, places] - median, median - self._least[axis, places])
                found[axis, places] = np.where(spread > 0.01, lower, median)
        return found
