"""The base of every model: what it must say, and what follows from that."""

import dataclasses
import types
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.offering import offering
from dlan_tf.data.preparing.training_windows import UNIFORM_DRAWS
from dlan_tf.data.preparing.windows import PER_CHECK_IN
from dlan_tf.data.reading.listings import read_listings
from dlan_tf.errors import InputError
from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context, Narrowing
from dlan_tf.layers.pool import Pool, RetrievedPool
from dlan_tf.layers.rows import pick
from dlan_tf.models import evidence, losses, ranking, weights
from dlan_tf.models.losses import Tensors
from dlan_tf.models.open_places import OpenPlaces
from dlan_tf.models.ranking import Proposal, Scores
from dlan_tf.models.settings import Settings
from dlan_tf.models.storable import Storable


class Recommender(Storable):
    """Scores the next place for windows of check-ins (see `dlan_tf.data.preparing.windows`).

    A model writes `create_layers`, `encode` and `match`. It then learns by a sampled softmax and ranks by a full one,
    unless it also overrides `query_losses` or `propose`. A file knows its class by the class's name, or by the
    `stored_as="..."` in the class statement, which lets the class be renamed.

    Args:
        catalog: From `prepare`.
        constants: Those of a stored model, in place of today's `CONSTANTS`.
        settings: Fields of the model's `Settings`.
    """

    Settings: ClassVar[type[Settings]] = Settings
    # Numbers that shape the answers, and are no settings. The model reads them from `constants`, and stores them.
    CONSTANTS: ClassVar[dict[str, Any]] = {}
    uses_query_time = False
    # Whether `propose` weighs `context.point` itself. If not, its scores are weighed by Bayes's rule afterwards.
    reads_point = False

    def __init__(
        self,
        catalog: Catalog,
        *,
        name: str | None = None,
        dtype: Any = None,
        constants: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(catalog, Catalog):
            raise InputError(f"a model needs the catalog of `prepare(check_ins)`. Received: {type(catalog).__name__}.")
        name = name or type(self).__name__.lower()
        super().__init__(catalog, self.Settings.of(settings), name=name, dtype=dtype, autocast=False)
        self.constants = types.SimpleNamespace(**evidence.CONSTANTS | self.CONSTANTS | dict(constants or {}))
        self.tensors = CatalogTensors(catalog, name="tensors")
        self.open_places = OpenPlaces(self.tensors)
        self.create_layers()
        self.built = True
        window, target = _blank_batch(min(self.settings.history, 4))
        context = self.context(window)
        self.query_losses(context, self.encode(context), target)

    @property
    def scan_size(self) -> int:
        """How many numbers the largest array of one held-out query has."""
        return self.tensors.places

    @property
    def query_batch(self) -> int:
        """How many queries to rank at once."""
        return min(self.largest_query_batch, 32)

    @property
    def largest_query_batch(self) -> int:
        """How many fit in memory with ease."""
        return max(2**22 // self.scan_size, 1)

    @property
    def trained_until(self) -> int:
        """The Unix time of the newest check-in that the model may have learned from."""
        return self.catalog.trained_until

    def create_layers(self) -> None:
        """Makes the layers, from `self.settings`, `self.catalog` and `self.tensors`."""

    def encode(self, context: Context, training: bool = False) -> Any:
        """Whatever `match` needs to know of each query: a tensor, or a tuple of them."""

    def match(self, context: Context, state: Any, places: Tensor) -> Tensor:
        """float32 logits, `(B, Q, C)`, for `(B or 1, C)` places."""
        raise NotImplementedError

    def query_losses(self, context: Context, state: Any, target: Tensors) -> Tensor:
        """`(B, Q)`."""
        places = losses.candidates(target, target["negatives"], self.tensors.places)
        return losses.sampled_softmax(self.match(context, state, places), target)

    def tallies(self, context: Context, state: Any, target: Tensors) -> list[Tensor]:
        """What a batch adds to each of `tally_variables`."""
        return []

    def propose(self, context: Context, state: Any) -> Proposal:
        return Proposal(ops.softmax(self.match(context, state, self.all_places())[:, 0]) + ranking.TINY)

    def all_places(self) -> Tensor:
        """`(1, places)`."""
        return ops.expand_dims(ops.arange(self.tensors.places, dtype="int32"), 0)

    def context(self, window: Tensors, training: bool = False) -> Context:
        """Cuts a window to the model's history. In training, also hides what serving will not always have."""
        length = max(self.settings.history, window["timed"].shape[1])
        cut = dict(window)
        if length < window["place"].shape[1]:
            cut |= {name: window[name][:, -length:] for name in PER_CHECK_IN if name in window}
        if training:
            visitors = self.tensors.take("visitors", ops.clip(cut["place"], 0, self.tensors.places - 1))
            cut["hidden_places"] = cut["place_draw"] * visitors < self.settings.hide_places
            # A listed place keeps its position before its first visit, and so does one whose caller sends it.
            is_sent = ops.expand_dims(window["user_draw"] * 16 % 1 < 0.5, 1)
            is_listed = ops.logical_and(self.catalog.has_listings, cut["place"] < self.tensors.public)
            cut["sent_places"] = ops.logical_or(is_sent, is_listed)
            cut["hidden_user"] = window["user_draw"] < self.settings.hide_users
            cut["timed"] = ops.logical_and(cut["timed"], window["time_draw"] >= self.settings.hide_time)
        return Context.of(cut, self.tensors)

    def retrieve(self, context: Context, state: Any, narrowing: Narrowing | None) -> Pool | None:
        """The places that `propose` is to score, if it need not score them all."""
        return None

    def asked(
        self, window: Tensors, narrowing: Narrowing | None = None, exhaustive: bool = False
    ) -> tuple[Context, Any]:
        """The context and the state of each window's last query. What is shut at its time is not allowed."""
        context = self.context(window | {name: window[name][:, -1:] for name in ("query_time", "timed")})
        state = self.encode(context)
        context = context._replace(pool=None if exhaustive else self.retrieve(context, state, narrowing))
        pool = self._pool(context)
        if narrowing is not None:
            wanted = ops.sum(ops.cast(narrowing.candidates >= 0, "int32"), axis=1)
            context = context._replace(allowed=narrowing.allows(pool), wanted=wanted)
        if self.catalog.hours is not None:
            context = context._replace(is_open=self.open_places.by_schedule(window))
            is_open = pool.spread(context.is_open, "hours_of_place")
            context = context._replace(allowed=is_open if narrowing is None else is_open & context.allowed)
        return context, state

    def _pool(self, context: Context) -> Pool:
        return context.pool or Pool(self.tensors, self.tensors.public)

    def scores(self, window: Tensors, narrowing: Narrowing | None = None, exhaustive: bool = False) -> Scores:
        """Of each window's last query, laid out as `dlan_tf.models.ranking` says."""
        (context, state), key, public = self.asked(window, narrowing, exhaustive), window["place"], self.tensors.public
        pool, proposal = self._pool(context), self.proposal(context, state)
        values = ranking.merge(key, proposal, None if context.pool else public)
        # A place of the history that is not public comes back to its user, unless there are listings.
        own = (key < public) | (not self.catalog.has_listings)
        if self.catalog.hours is not None:
            schedule = self.tensors.take("hours_of_place", ops.clip(key, 0, public - 1))
            own &= pick(context.is_open, schedule)
        if context.allowed is not None or self.catalog.has_listings:
            others = ops.ones_like(values[:, : -key.shape[1]], "bool") if context.allowed is None else context.allowed
            values = ops.where(ops.concatenate([others, own], axis=1), values, 0.0)
        return Scores(values, ops.concatenate([pool.numbers, key], 1) if isinstance(pool, RetrievedPool) else key, pool)

    def call(self, window: Tensors) -> Tensor:
        """The scores with a column for every public place, however many there are."""
        return self.scores(window, exhaustive=True).values

    def proposal(self, context: Context, state: Any) -> Proposal:
        """`propose`, given the point if there is one."""
        proposal, point = self.propose(context, state), context.point
        if point is None or self.reads_point:
            return proposal
        places = self.tensors.locate(slice(proposal.catalog.shape[1]))
        parts = [proposal.catalog * evidence.likelihood(point, places, self.constants)]
        if proposal.history is not None:
            parts.append(proposal.history * evidence.history_likelihood(point, context, self.constants))
        total = ops.where(point.accuracy_km > 0, sum(ops.sum(part, axis=1, keepdims=True) for part in parts), 1.0)
        floors = (ranking.TINY * as_float(prior > 0) for prior in proposal if prior is not None)
        return Proposal(
            *(ops.maximum(part / (total + 1e-37), floor) for part, floor in zip(parts, floors, strict=True))
        )

    def loss_and_tallies(self, window: Tensors, target: Tensors) -> tuple[Tensor, list[Tensor]]:
        """Each weight is a share of the whole batch, so the replicas' losses add up to one device's."""
        context = self.context(window, training=True)
        state = self.encode(context, training=True)
        loss = ops.sum(self.query_losses(context, state, target) * as_float(target["weight"]))
        return loss, self.tallies(context, state, target)

    def copy(
        self, catalog: Catalog | None = None, dtype: Any = "float32", same_city: bool = True, **changes: Any
    ) -> Self:
        """The model with no optimizer, in the current strategy's scope, for this catalog or another."""
        settings = dataclasses.asdict(self.settings) | changes
        catalog = self.catalog if catalog is None else catalog
        copy = type(self)(catalog, name=self.name, dtype=dtype, constants=vars(self.constants), **settings)
        weights.transfer(self, copy, same_city)
        return copy

    def served(self, listings: Any = None) -> Self:
        """The model as it recommends: with these listings in place of its own, and under the privacy rule."""
        if listings is not None:
            return self.copy(offering(self.catalog, read_listings(listings)))
        if not (self.catalog.ranks_all and self.catalog.knows_visitors):
            return self
        served = self.graphs.get("served", lambda: self.copy(offering(self.catalog)))
        weights.transfer(self, served)
        return served


def _blank_batch(length: int) -> tuple[Tensors, Tensors]:
    """Enough for every layer to meet its input's width."""

    def zeros(columns: int, dtype: type = np.int32) -> Tensor:
        return ops.convert_to_tensor(np.zeros((1, columns), dtype))

    window = {"place": zeros(length), "time": zeros(length), "query_time": zeros(1), "timed": zeros(1, bool)}
    target = {"place": zeros(1), "negatives": zeros(1), "log_count": zeros(1, np.float32)}
    target |= {"point_query": zeros(1), "point_places": zeros(1)[:, None], "point": zeros(3, np.float32)[:, None]}
    target |= dict.fromkeys(["point_accuracy_km", "point_reach_km"], zeros(1, np.float32))
    target["point_log_chance"] = zeros(1, np.float32)[:, None]
    return window | {"user": zeros(1)[0]}, target | {"uniform": zeros(UNIFORM_DRAWS)}
