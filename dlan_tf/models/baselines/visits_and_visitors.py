from typing import Any

from keras import ops

from dlan_tf.layers.base import as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.rows import sum_into
from dlan_tf.models.baselines.baseline import is_located
from dlan_tf.models.baselines.counting import CountingBaseline
from dlan_tf.models.ranking import Proposal


class VisitsAndVisitors(CountingBaseline, stored_as="VisitsAndVisitors"):
    """The counting rule that a run's uses are set beside: a place's visitors, and 100 for each of the user's visits.

    A new place's weight falls with its distance from the last check-in, unless there is a point to weigh it by.
    """

    CONSTANTS = {"own_visit": 100.0, "softening_km": 0.1, "decay": 1.5}

    def propose(self, context: Context, state: Any) -> Proposal:
        tensors, constants, public = self.tensors, self.constants, slice(self.tensors.public)
        km = ops.sqrt(squared_chords(context.here, tensors.locate(public))[:, 0])
        is_far = is_located(context)[:, 0] & (True if context.point is None else context.point.accuracy_km <= 0)
        new = (tensors.take("visitors", public) + 0.5) / ops.where(
            is_far, 1 + km / constants.softening_km, 1.0
        ) ** constants.decay
        visits = sum_into(as_float(ops.equal(context.key, context.anchor)), context.anchor, tensors.places)[:, public]
        new, own = ops.where(visits > 0, 0.0, new), constants.own_visit * as_float(context.real)
        own *= 1.0 + 1e-3 / (1.0 + context.lag(1)[0].astype("float32"))  # the later visit breaks a tie
        total = ops.sum(own, axis=1, keepdims=True) + ops.sum(new, axis=1, keepdims=True) + 1e-20
        return Proposal(new / total, own / total)
