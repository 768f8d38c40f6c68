from typing import Any

from keras import ops

from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.models.baselines.baseline import is_located
from dlan_tf.models.baselines.counting import CountingBaseline
from dlan_tf.models.ranking import TINY, Proposal

# Places within about 100 m are equally near.
SOFTENING_KM2 = 0.01


class Nearby(CountingBaseline):
    """Popularity over the squared distance from the last known place; popularity alone if there is none."""

    def propose(self, context: Context, state: Any) -> Proposal:
        squares = squared_chords(context.here, ops.expand_dims(self.tensors.position, 1))[:, 0]
        weights = self.shares(self.tensors.check_ins) / ops.where(
            is_located(context)[:, 0], squares + SOFTENING_KM2, 1.0
        )
        return Proposal(weights / ops.sum(weights, axis=1, keepdims=True) + TINY)
