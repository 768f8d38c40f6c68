from keras import ops

from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.models.baselines.counting import VisitCounting, once_each


class Markov(VisitCounting, stored_as="Markov"):
    """The user's own places by how often each came straight after the current one, then as `Frequency` has them."""

    def visit_weights(self, context: Context) -> Tensor:
        follows = ops.pad(as_float(ops.equal(context.key[:, :-1], context.key[:, -1:])), [(0, 0), (1, 0)])
        return follows + once_each(context) / (2 * self.settings.history)
