"""The settings that every model has. A model's own subclass adds to them and changes their defaults."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

from dlan_tf.data.preparing.training_windows import BATCH_QUERIES, NEGATIVES
from dlan_tf.data.preparing.windows import WINDOW
from dlan_tf.errors import InputError, check_choice

_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
        d: The width of the vectors.
        history: How many of the latest check-ins the model reads.
        epochs: Passes over the training rows; 0 suits the number to the log.
        patience: Stop after this many epochs without a better validation MRR, and keep the best. With 0, all epochs
            run and the learning rate falls to zero along a cosine.
        batch_queries: About how many queries make a step, over all replicas.
        window_queries: How many of them share a window; 0 suits the number to the histories' lengths.
        negatives: How many places are sampled for a window; 0 is the whole catalog.
        hide_time, hide_users, hide_places: The share of query times and users that training withholds, and of the
            places with one visitor (for others it is divided by their number of visitors).
    """

    d: int = 32
    history: int = WINDOW
    dropout: float = 0.0
    learning_rate: float = 0.01
    weight_decay: float = 0.0
    epochs: int = 0
    patience: int = 0
    batch_queries: int = BATCH_QUERIES
    window_queries: int = 0
    negatives: int = NEGATIVES
    hide_time: float = 0.0
    hide_users: float = 0.05
    hide_places: float = 0.1

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if not isinstance(value, str):
                self.require(name, 0 <= value < math.inf, "0 or more")
        for name in ("d", "learning_rate", "batch_queries"):
            self.require(name, getattr(self, name) > 0, "above 0")
        for name in ("hide_time", "hide_users", "hide_places"):
            self.require(name, getattr(self, name) <= 1, "at most 1")
        self.require("dropout", self.dropout < 1, "below 1")
        self.require("history", 1 <= self.history <= WINDOW, f"from 1 to {WINDOW}")

    def require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"the setting {name} must be {what}. Received: {getattr(self, name)}.")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Settings from values of the right types, or from their texts."""
        kinds = {field.name: type(field.default) for field in dataclasses.fields(cls)}
        for name in values:
            check_choice("setting", name, kinds)
        return cls(**{name: _convert(name, kinds[name], value) for name, value in values.items()})


def _convert(name: str, kind: type, value: Any) -> Any:
    try:
        return _WORDS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        raise InputError(f"the setting {name} takes {_KINDS[kind]}. Received: {value!r}.") from None
