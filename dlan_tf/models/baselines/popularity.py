from typing import Any

from keras import ops

from dlan_tf.layers.context import Context
from dlan_tf.models.baselines.counting import CountingBaseline
from dlan_tf.models.ranking import Proposal


class Popularity(CountingBaseline, stored_as="Popularity"):
    """The same list for everyone: places by their check-ins in the training rows."""

    def propose(self, context: Context, state: Any) -> Proposal:
        return Proposal(ops.ones_like(context.hour[:, :1]) * self.popularity())
