import dataclasses
import math

from keras import ops

from dlan_tf.layers.base import Tensor
from dlan_tf.layers.context import Context, hours_between
from dlan_tf.models.baselines.counting import VisitCounting
from dlan_tf.models.settings import Settings


@dataclasses.dataclass(frozen=True)
class RoutineSettings(Settings):
    """
    Attributes:
        sharpness: Of the bell around the query's time of day. At 16, a visit 1.1 hours off counts half.
        half_weight_days: The age at which a visit counts half.
    """

    sharpness: float = 16.0
    half_weight_days: float = 14.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("half_weight_days", self.half_weight_days > 0, "above 0")


class Routine(VisitCounting, stored_as="Routine"):
    """The user's own visits, weighted by how near their time of day is to the query's, and by their age.

        weight = (0.05 + exp(sharpness (cos(angle between the two on a 24-hour dial) - 1))) / (1 + age / half weight)

    Without a query time, age alone counts.
    """

    Settings = RoutineSettings
    # A visit at the wrong hour, or long ago, still counts for something.
    CONSTANTS = VisitCounting.CONSTANTS | {"other_hours": 0.05, "oldest": 1e-3}
    uses_query_time = True

    def visit_weights(self, context: Context) -> Tensor:
        cosine = ops.cos((context.hour - context.query_hour) * (2 * math.pi / 24))
        timely = ops.where(
            context.timed, self.constants.other_hours + ops.exp(self.settings.sharpness * (cosine - 1.0)), 1.0
        )
        age_days = hours_between(context.query_time, context.time) / 24
        return timely * (self.constants.oldest + 1.0 / (1.0 + age_days / self.settings.half_weight_days))
