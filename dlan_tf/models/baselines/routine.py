import dataclasses
import math

from keras import ops

from dlan_tf.layers.context import Context, hours_between
from dlan_tf.layers.geometry import Tensor
from dlan_tf.models.baselines.counting import VisitCounting
from dlan_tf.models.settings import Settings

# A visit at the wrong hour, or long ago, still counts for something.
OTHER_HOURS, OLDEST = 0.05, 1e-3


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


class Routine(VisitCounting):
    """The user's own visits, weighted by how near their time of day is to the query's, and by their age.

        weight = (0.05 + exp(sharpness (cos(angle between the two on a 24-hour dial) - 1))) / (1 + age / half weight)

    Without a query time, age alone counts.
    """

    Settings = RoutineSettings

    @property
    def uses_query_time(self) -> bool:
        return True

    def visit_weights(self, context: Context) -> Tensor:
        cosine = ops.cos((context.hour - context.query_hour) * (2 * math.pi / 24))
        timely = ops.where(context.timed, OTHER_HOURS + ops.exp(self.settings.sharpness * (cosine - 1.0)), 1.0)
        age_days = hours_between(context.query_time, context.time) / 24
        return timely * (OLDEST + 1.0 / (1.0 + age_days / self.settings.half_weight_days))
