"""What the baselines that learn have in common."""

import dataclasses
from typing import Any

from keras import ops

from dlan_tf.layers.base import Tensor
from dlan_tf.layers.base import dot as dot
from dlan_tf.layers.context import Context
from dlan_tf.layers.embedding import Embedding
from dlan_tf.models import losses
from dlan_tf.models.losses import Tensors
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings


@dataclasses.dataclass(frozen=True)
class BaselineSettings(Settings):
    """Baselines stop on validation. Each one's `d` and `learning_rate` won its `benchmarks/baselines_search.py`."""

    d: int = 64
    learning_rate: float = 0.005
    history: int = 8
    batch_queries: int = 512
    patience: int = 2
    weight_decay: float = 0.05


@dataclasses.dataclass(frozen=True)
class SequenceSettings(BaselineSettings):
    """Every check-in of a window is also a query, so that one pass over them serves them all."""

    history: int = 50
    window_queries: int = 50
    batch_queries: int = 400
    dropout: float = 0.2


class Baseline(Recommender):
    Settings = BaselineSettings

    def table(self, of: str, name: str, width: int = 0, scale: float = 0.05) -> Embedding:
        """Vectors, `d` wide by default, for each place, user or category."""
        size = {"place": self.tensors.places, "user": self.tensors.users, "category": self.tensors.categories}[of]
        return Embedding(size, width or self.settings.d, of, scale, dtype=self.dtype_policy, name=name)

    def pairwise_losses(self, context: Context, state: Any, target: Tensors, negatives: int = 64) -> Tensor:
        """Bayesian personalised ranking against places drawn with equal chances."""
        drawn = target["uniform"][:, :negatives]
        logits = self.match(context, state, losses.candidates(target, drawn, self.tensors.places))
        return losses.pairwise(logits, target, drawn)


def is_located(context: Context) -> Tensor:
    """`(B, Q, 1)`: whether any check-in before the query has a position. If not, `context.here` is a stand-in."""
    return ops.expand_dims(context.last(ops.cumsum(ops.cast(context.located, "int32"), axis=1)) > 0, 2)
