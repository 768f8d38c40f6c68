from typing import Any

from keras import ops

from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.models.baselines.baseline import is_located
from dlan_tf.models.baselines.counter import Counter
from dlan_tf.models.ranking import TINY, Proposal

# Places within about 100 m are equally near.
SOFTENING_KM2 = 0.01


class Nearby(Counter):
    """Popularity over the squared distance from the last known place; popularity alone if there is none."""

    def propose(self, context: Context, state: Any) -> Proposal:
        squares = squared_chords(context.here, ops.expand_dims(self.atlas.position, 1))[:, 0]
        weights = self.shares(self.atlas.check_ins) / ops.where(is_located(context)[:, 0], squares + SOFTENING_KM2, 1.0)
        return Proposal(weights / ops.sum(weights, axis=1, keepdims=True) + TINY)
