from dlan_tf.layers.base import Tensor
from dlan_tf.layers.context import Context
from dlan_tf.models.baselines.counting import VisitCounting, once_each


class Frequency(VisitCounting, stored_as="Frequency"):
    """The user's own places by their number of visits, then by recency."""

    def visit_weights(self, context: Context) -> Tensor:
        return once_each(context)
