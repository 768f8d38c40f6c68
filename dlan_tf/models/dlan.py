import dataclasses
from typing import Any

import keras

from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import Tensor
from dlan_tf.models.dlan_paper import PaperNetwork
from dlan_tf.models.dlan_pointer import PointerNetwork
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import Proposal
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings

SMALL_LOG_ROWS = 64_000
NETWORKS = {"pointer": PointerNetwork, "paper": PaperNetwork}


@dataclasses.dataclass(frozen=True)
class DLANSettings(Settings):
    """
    Attributes:
        matching: `"pointer"`, the default's revisit and discovery matching, or `"paper"`, equations 19 and 20.
        heads: Of the attention; they must divide `d`.
        intervals: Whether time and distance intervals bias the attention, and the paper's matching.
        friends, mix: How many similar users are mixed in, and the share that stays the user's own.
        hidden: The width of the pointer matching's hidden layers.
        revisit_features: Whether the pointer matching sees more of a past check-in than its vector.
        balanced_negatives: How many negatives the paper's balanced sampler draws.
    """

    matching: str = "pointer"
    heads: int = 2
    intervals: bool = True
    friends: int = 2
    mix: float = 7 / 8
    hidden: int = 32
    revisit_features: bool = True
    balanced_negatives: int = 10
    learning_rate: float = 0.012
    weight_decay: float = 0.05
    hide_time: float = 0.3
    hide_users: float = 0.2
    hide_places: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("matching", self.matching in NETWORKS, " or ".join(NETWORKS))
        self.require("heads", self.heads > 0 and self.d % self.heads == 0, f"a divisor of d, which is {self.d}")
        self.require("mix", self.mix <= 1, "at most 1")
        self.require("hidden", self.hidden > 0, "above 0")
        self.require("history", self.history > 2, "3 or more")
        self.require("balanced_negatives", 1 <= self.balanced_negatives <= 64, "from 1 to 64")


# The paper's section 6.3. A window holds a whole trail of 100, and a step 16 of them.
PAPER = {
    "matching": "paper",
    "d": 30,
    "heads": 5,
    "history": 100,
    "window_queries": 100,
    "batch_queries": 1600,
    "negatives": 1024,
    "dropout": 0.2,
    "learning_rate": 0.004,
    "weight_decay": 0.0,
    "patience": 3,
    "hide_time": 0.0,
    "hide_users": 0.0,
    "hide_places": 0.0,
}


class DLAN(Recommender):
    """The double-layer attention network: embedding, interval attention and friends, then one of two matchings.

    Example:
        >>> model = DLAN(data.catalog)  # or DLAN(data.catalog, **PAPER), or DLAN(data.catalog, d=64)
        >>> model.compile()
        >>> model.fit(data.train, validation_data=data.validation, epochs=3)
    """

    Settings = DLANSettings

    def create_layers(self) -> None:
        network = NETWORKS[self.settings.matching]
        self.network = network(self.catalog, self.tensors, self.settings, dtype=self.dtype_policy, name="network")

    @property
    def uses_query_time(self) -> bool:
        return self.settings.matching == "pointer"

    @property
    def scan_size(self) -> int:
        return self.network.scan_size

    @property
    def weight_decay(self) -> float:
        """A small log has few steps in which to decay, and most need of it."""
        return self.settings.weight_decay * min(max(SMALL_LOG_ROWS / int(self.catalog.check_ins.sum()), 1), 8)

    def encode(self, context: Context, training: bool = False) -> Any:
        return self.network(context, training=training)

    def query_losses(self, context: Context, state: Any, target: Tensors) -> Tensor:
        return self.network.query_losses(context, state, target)

    def propose(self, context: Context, state: Any) -> Proposal:
        return self.network.propose(context, state)

    @property
    def tally_variables(self) -> list[keras.Variable]:
        return [self.network.friends.sums] if self.settings.friends else []

    def tallies(self, encoded: Any, target: Tensors) -> list[Tensor]:
        if not self.settings.friends:
            return []
        context, state = encoded
        counted = keras.ops.logical_and(target["place"] >= 0, context.last(context.real))
        return [self.network.friends.tally(context.last(state.check_ins), context.user, counted)]

    def end_epoch(self) -> None:
        if self.settings.friends:
            self.network.friends.refresh()
