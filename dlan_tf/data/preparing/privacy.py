"""Which places are nobody's home, and so may be shown to anyone."""

import dataclasses
import numbers
import re
from collections.abc import Iterable
from typing import Self

import numpy as np

from dlan_tf.errors import InputError

MIN_VISITORS = 3
# A household comes back again and again. So visitors count if they have this few visits, or if there are this many.
CASUAL_VISITS, CROWD = 5, 10
_RESIDENTIAL = re.compile(
    r"(private )?(home|house|residence|residential|apartment|condo|condominium|flat)s?"
    r"( (private|building|area|complex|or condo|apartment|condo))*"
    r"|housing development|(college )?residence hall|dorm(itory)?|(fraternity|sorority) house|trailer park"
)


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


@dataclasses.dataclass(frozen=True)
class Privacy:
    """`--min-visitors`, and the names from `--private-category`."""

    min_visitors: int = MIN_VISITORS
    categories: tuple[str, ...] = ()

    def changed(self, min_visitors: int | None, categories: Iterable[str] | str) -> Self:
        """With another threshold, unless that is `None`, and further private categories."""
        if min_visitors is not None and not (isinstance(min_visitors, numbers.Integral) and min_visitors >= 1):
            raise InputError(f"--min-visitors must be a whole number, 1 or more. Received: {min_visitors!r}.")
        names = (*self.categories, *([categories] if isinstance(categories, str) else categories))
        if not all(isinstance(name, str) and words(name) for name in names):
            raise InputError(f"--private-category takes the name of a category. Received: {categories!r}.")
        return type(self)(int(min_visitors or self.min_visitors), tuple(dict.fromkeys(names)))

    def is_residential(self, categories: Iterable[str]) -> np.ndarray:
        """Letter case and punctuation do not matter. Of a path such as `Community > Residence`, any part counts."""
        added = set(map(words, self.categories))
        parts = ([*map(words, {name, *name.split(">")})] for name in categories)
        return np.array([any(part in added or _RESIDENTIAL.fullmatch(part) for part in own) for own in parts], bool)

    def is_frequented(self, visitors: np.ndarray, casual_visitors: np.ndarray) -> np.ndarray:
        return (casual_visitors >= self.min_visitors) | (visitors >= max(CROWD, self.min_visitors))

    def unmatched(self, categories: Iterable[str]) -> list[str]:
        """The added names that none of these categories has."""
        known = {words(part) for name in categories for part in (name, *name.split(">"))}
        return [name for name in self.categories if words(name) not in known]
