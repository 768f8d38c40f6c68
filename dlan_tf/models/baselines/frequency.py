from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import Tensor
from dlan_tf.models.baselines.counting import VisitCounting, once_each


class Frequency(VisitCounting):
    """The user's own places by their number of visits, then by recency."""

    def visit_weights(self, context: Context) -> Tensor:
        return once_each(context)
