import dataclasses
from typing import Any, Self

import keras
from keras import ops

from dlan_tf.errors import check_choice
from dlan_tf.layers.base import Tensor
from dlan_tf.layers.check_in_embedding import CheckInEmbedding
from dlan_tf.layers.context import Context
from dlan_tf.layers.interval_attention import IntervalAttention
from dlan_tf.layers.user_similarity import UserSimilarity
from dlan_tf.models.losses import Tensors
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings


@dataclasses.dataclass(frozen=True)
class DLANSettings(Settings):
    """
    Attributes:
        heads: Of the attention; they must divide `d`.
        intervals: Whether time and distance intervals bias the attention, and the paper's matching.
        friends, mix: How many similar users are mixed in, and the share that stays the user's own.
    """

    heads: int = 2
    intervals: bool = True
    friends: int = 0
    mix: float = 7 / 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("heads", self.heads > 0 and self.d % self.heads == 0, f"a divisor of d, which is {self.d}")
        self.require("mix", self.mix <= 1, "at most 1")
        self.require("history", self.history > 2, "3 or more")


class DLAN(Recommender, stored_as="DLAN"):
    """The double-layer attention network: an embedding, interval attention and friends, then one of two matchings.

    Example:
        >>> model = DLAN(data.catalog)  # the default; or DLAN(data.catalog, matching="paper", heads=3)
        >>> model.compile()
        >>> model.fit(data.train, validation_data=data.validation, epochs=3)
    """

    # Friends are sought among this many of the most active users, so that a step costs no more in a larger log.
    CONSTANTS = {"friends_pool": 4096}

    def __new__(cls, *args: Any, matching: str = "pointer", **kwargs: Any) -> Self:
        kinds = {kind.stored_as.removeprefix("dlan-"): kind for kind in DLAN.__subclasses__()}
        check_choice("matching", matching, kinds)
        return super().__new__(kinds[matching] if cls is DLAN else cls, *args, **kwargs)

    def __init__(self, *args: Any, matching: str = "", name: str = "dlan", **kwargs: Any) -> None:
        super().__init__(*args, name=name, **kwargs)

    def create_shared_layers(self, longest: tuple[float, float], categories: int, scale: float, ids: int) -> None:
        """Only the first `ids` users and places have a vector of their own."""
        settings, users, dtype = self.settings, self.tensors.users, self.dtype_policy
        d, bounds = settings.d, longest if settings.intervals else None
        self.own_vectors = [min(size, ids) for size in (users, self.tensors.places)]
        self.embedding = CheckInEmbedding(
            self.own_vectors[0], self.own_vectors[1], d, categories, scale, dtype=dtype, name="embedding"
        )
        self.dropout = keras.layers.Dropout(settings.dropout, dtype=dtype, name="dropout")
        self.attention = IntervalAttention(d, settings.heads, bounds, dtype=dtype, name="attention")
        if settings.friends:
            pool = min(users, self.constants.friends_pool)
            self.friends = UserSimilarity(pool, d, settings.friends, settings.mix, dtype=dtype, name="friends")

    def embed(self, context: Context, training: bool) -> Tensor:
        user, place = map(ops.minimum, (context.user, context.place), self.own_vectors)
        return self.dropout(self.embedding(user, place, context.hour, context.category), training=training)

    def tallies(self, context: Context, state: Any, target: Tensors) -> list[Tensor]:
        if not self.settings.friends:
            return []
        counted = ops.logical_and(target["place"] >= 0, context.last(context.real))
        return [self.friends.tally(context.last(state.check_ins), context.true_user, counted)]

    @property
    def tally_variables(self) -> list[keras.Variable]:
        return [self.friends.sums] if self.settings.friends else []

    def end_epoch(self) -> None:
        if self.settings.friends:
            self.friends.refresh()
