import dataclasses

from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import kilometres
from dlan_tf.models import losses
from dlan_tf.models.baselines.baseline import Baseline, BaselineSettings, dot, is_located
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal


@dataclasses.dataclass(frozen=True)
class FPMCLRSettings(BaselineSettings):
    """
    Attributes:
        region_km: The radius of the local region.
    """

    d: int = 128
    region_km: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("region_km", self.region_km > 0, "above 0")


class FPMCLR(Baseline, stored_as="FPMCLR"):
    """A factorised personalised Markov chain in a local region (Cheng, Yang, Lyu and King, IJCAI 2013).

        logit[c] = U[user] . LU[c] + IL[last place] . LI[c]

    Only places in the region around the last place are candidates, and only they are negatives in the pairwise loss.

    Departures: the region is a disc, where the paper takes a square of a grid and its eight neighbours. The previous
    "basket" is the last check-in alone. Checked against a third party's implementation, not against the paper's text.
    """

    Settings = FPMCLRSettings

    def create_layers(self) -> None:
        self.user, self.liked = self.table("user", "user"), self.table("place", "liked")
        self.source, self.destination = self.table("place", "source"), self.table("place", "destination")

    def match(self, context: Context, state: None, places: Tensor) -> Tensor:
        taste = dot(ops.expand_dims(self.user(context.user), 1), self.liked(places))
        return taste + dot(self.source(context.last(context.place)), self.destination(places))

    def in_region(self, context: Context, places: Tensor) -> Tensor:
        is_near = kilometres(context.here, self.tensors.locate(places)) <= self.settings.region_km
        return ops.logical_or(is_near, ops.logical_not(is_located(context)))

    def query_losses(self, context: Context, state: None, target: Tensors) -> Tensor:
        drawn = target["uniform"]
        places = losses.candidates(target, drawn, self.tensors.places)
        reachable, allowed, _ = losses.split_candidates(as_float(self.in_region(context, places)), target, drawn)
        return reachable * losses.pairwise(self.match(context, state, places), target, drawn, allowed > 0)

    def propose(self, context: Context, state: None) -> Proposal:
        places = self.all_places()
        inside = self.in_region(context, places)
        shares = ops.softmax(ops.where(inside, self.match(context, state, places), MASKED))
        return Proposal(ops.where(inside, shares + TINY, 0.0)[:, 0])
