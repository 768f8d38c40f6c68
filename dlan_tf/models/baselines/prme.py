import dataclasses

from keras import ops

from dlan_tf.layers.base import Tensor, as_float, per_entry, per_query
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import kilometres
from dlan_tf.models.baselines.baseline import Baseline, BaselineSettings, dot, is_located
from dlan_tf.models.losses import Tensors


@dataclasses.dataclass(frozen=True)
class PRMESettings(BaselineSettings):
    """
    Attributes:
        taste_share: The paper's alpha: the weight of the user's space against the sequential one.
        sequence_hours: The paper's tau: after a longer gap the last place no longer counts.
    """

    d: int = 128
    learning_rate: float = 0.0025
    taste_share: float = 0.2
    sequence_hours: float = 6.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("taste_share", self.taste_share <= 1, "at most 1")


class PRME(Baseline, stored_as="PRME"):
    """Personalised ranking metric embedding with its geographic weight, PRME-G (Feng et al., IJCAI 2015).

        P[c] = |XP[user] - XP[c]|^2        S[c] = |XS[last place] - XS[c]|^2
        -logit[c] = (1 + km to c)^0.25 (alpha P[c] + (1 - alpha) S[c])    within tau of the last check-in
        -logit[c] = P[c]                                                  later

    It learns by the pairwise loss. Without a query time, the visit is taken to come within tau.

    Departure: the paper ranks only places that are new to the user; here all are ranked. Checked against a third
    party's implementation, not against the paper's text.
    """

    Settings = PRMESettings
    uses_query_time = True

    def create_layers(self) -> None:
        self.user, self.liked = self.table("user", "user"), self.table("place", "liked")
        self.sequential = self.table("place", "sequential")

    def match(self, context: Context, state: None, places: Tensor) -> Tensor:
        taste = _squared_distances(ops.expand_dims(self.user(context.user), 1), self.liked(places))
        sequence = _squared_distances(self.sequential(context.last(context.place)), self.sequential(places))
        weight = ops.sqrt(ops.sqrt(1.0 + kilometres(context.here, self.tensors.locate(places))))
        share = self.settings.taste_share
        follows = ops.logical_and(per_query(context.gap_hours) <= self.settings.sequence_hours, is_located(context))
        return -ops.where(follows, weight * (share * taste + (1 - share) * sequence), taste)

    def query_losses(self, context: Context, state: None, target: Tensors) -> Tensor:
        return self.pairwise_losses(context, state, target)


def _squared_distances(queries: Tensor, places: Tensor) -> Tensor:
    """In float32, since the three terms nearly cancel."""
    queries, places = as_float(queries), as_float(places)
    squares = per_query(ops.sum(queries * queries, axis=2)) + per_entry(ops.sum(places * places, axis=2))
    return squares - 2 * dot(queries, places)
