from typing import Any

from keras import ops

from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.models.baselines.baseline import is_located
from dlan_tf.models.baselines.counting import CountingBaseline
from dlan_tf.models.ranking import TINY, Proposal


class Nearby(CountingBaseline, stored_as="Nearby"):
    """Popularity over the squared distance from the last known place; popularity alone if there is none."""

    CONSTANTS = {"softening_km2": 0.01}  # places within about 100 m are equally near

    def propose(self, context: Context, state: Any) -> Proposal:
        squares = squared_chords(context.here, self.tensors.locate())[:, 0]
        weights = self.popularity() / ops.where(is_located(context)[:, 0], squares + self.constants.softening_km2, 1.0)
        return Proposal(weights / ops.sum(weights, axis=1, keepdims=True) + TINY)
