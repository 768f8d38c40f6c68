from typing import Any

from keras import ops

from dlan_tf.layers.context import Context
from dlan_tf.models.baselines.counter import Counter
from dlan_tf.models.ranking import Proposal


class Popularity(Counter):
    """The same list for everyone: places by their check-ins in the training rows."""

    def propose(self, context: Context, state: Any) -> Proposal:
        return Proposal(ops.ones_like(context.hour[:, :1]) * self.shares(self.atlas.check_ins))
