"""The places of the synthetic city: where they are, when they appeal, and how people come upon them."""

import numpy as np
from scipy.spatial import KDTree

ZONE = "America/Chicago"
CENTRE = (41.5, -93.0)
KM_PER_DEGREE = 111.2

# Category: share of the places, busiest local hours, hours of spread, and appeal at the weekend against a weekday.
KINDS = {
    "Home": (0.0, (7, 22), 1.8, 1.3),
    "Office": (0.08, (9, 14), 1.5, 0.05),
    "Café": (0.14, (8, 15), 1.6, 1.0),
    "Restaurant": (0.20, (12.5, 19.5), 1.3, 1.2),
    "Bar": (0.11, (22,), 2.2, 1.8),
    "Shop": (0.13, (15,), 2.8, 1.8),
    "Grocery": (0.08, (18,), 2.2, 1.2),
    "Gym": (0.05, (6.5, 18.5), 1.2, 0.6),
    "Park": (0.06, (13,), 3.0, 2.2),
    "Station": (0.07, (8, 17.5), 1.0, 0.3),
    "Cinema": (0.04, (20,), 1.6, 2.0),
    "Museum": (0.04, (13,), 2.2, 2.5),
}
HOME, OFFICE = 0, 1
_FIRST_WORDS = ["Amber", "Birch", "Copper", "Dusty", "Elder", "Fern", "Granite", "Hazel", "Ivory", "Juniper", "Linden"]
_SECOND_WORDS = ["Arch", "Brook", "Corner", "Ferry", "Gate", "Heron", "Kiln", "Lantern", "Meadow", "Otter", "Wharf"]


def _appeal(peaks: tuple[float, ...], spread: float, weekend: float) -> np.ndarray:
    apart = (np.arange(24)[:, None] + 0.5 - np.array(peaks) + 12) % 24 - 12
    weekday = 0.02 + np.exp(-0.5 * (apart / spread) ** 2).max(axis=1)
    return np.concatenate([weekday, weekend * np.roll(weekday, 1)])


# A row for each hour of a weekday, then for each hour of a weekend day; a column for each category.
APPEAL = np.column_stack([_appeal(*kind[1:]) for kind in KINDS.values()])


def choose(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws one column for each row, in proportion to its weight."""
    total = np.cumsum(weights, axis=1)
    return (total < rng.random((len(total), 1)) * total[:, -1:]).sum(axis=1)


def _scatter(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=count) + 1j * rng.normal(size=count)


class CityMap:
    """Places in neighbourhoods, homes first. A position is kilometres east and north of the centre, as one complex."""

    def __init__(self, places: int, homes: int, rng: np.random.Generator) -> None:
        self.homes = homes
        self.share = np.array([kind[0] for kind in KINDS.values()])
        others = 1 + rng.multinomial(places - homes - (len(KINDS) - 1), self.share[1:] / self.share.sum())
        self.category = np.repeat(np.arange(len(KINDS)), [homes, *others])

        centres = _scatter(4 + places // 150, rng) * 3 * (places / 1500) ** (1 / 3)
        spread_km = np.where(self.category == HOME, 1.0, 0.6)
        self.position = rng.choice(centres, places) + _scatter(places, rng) * spread_km
        self.latitude = (CENTRE[0] + self.position.imag / KM_PER_DEGREE).round(6)
        self.longitude = (CENTRE[1] + self.position.real / KM_PER_DEGREE / np.cos(np.radians(CENTRE[0]))).round(6)

        self._popularity = rng.lognormal(0, 1.5, places)
        by_category = np.bincount(self.category, self._popularity)
        self._fame = np.cumsum(self._popularity / by_category[self.category])
        self._unvisited = np.ones(places, bool)
        self._tree = KDTree(self._points(self.position, self.category), balanced_tree=False)

    @staticmethod
    def _points(position: np.ndarray, category: np.ndarray) -> np.ndarray:
        # Categories lie far apart on a third axis, so that one tree finds the nearest places of any one of them.
        return np.column_stack([position.real, position.imag, category * 1e4])

    def discover(
        self, start: np.ndarray, category: np.ndarray, rng: np.random.Generator, reach_km: float
    ) -> np.ndarray:
        """Picks a place of each category: one where a trip of heavy-tailed length ends, or a famous one."""
        count = len(start)
        end = start + reach_km * rng.lognormal(0, 0.9, count) * np.exp(2j * np.pi * rng.random(count))
        near = self._tree.query(self._points(end, category), k=8)[1]
        famous = np.searchsorted(self._fame, category[:, None] + rng.random((count, 2)) * 0.999999)
        options = np.column_stack([near, famous])
        weight = self._popularity[options] + 30 * self._unvisited[options]
        weight *= self.category[options] == category[:, None]
        weight /= 1 + np.abs(self.position[options] - start[:, None]) ** 2
        found = options[np.arange(count), choose(weight, rng)]
        self._unvisited[found] = False
        return found

    def category_names(self) -> np.ndarray:
        return np.array(list(KINDS), object)[self.category]

    def place_names(self, rng: np.random.Generator) -> np.ndarray:
        words = np.array([f"{first} {second} " for first in _FIRST_WORDS for second in _SECOND_WORDS], object)
        return rng.choice(words, len(self.category)) + self.category_names()
