"""The base of every model: what it must say, and what follows from that."""

import dataclasses
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.windows import UNIFORM_DRAWS
from dlan_tf.errors import InputError
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context, as_float
from dlan_tf.layers.geometry import Tensor
from dlan_tf.models import losses, ranking
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import Proposal
from dlan_tf.models.settings import Settings
from dlan_tf.models.trainable import Trainable

FORMAT_VERSION = 1


class Recommender(Trainable):
    """Scores the next place for windows of check-ins (see `dlan_tf.data.preparing.windows`).

    A model writes `create_layers`, `encode` and `match`. It then learns by a sampled softmax and ranks by a full one,
    unless it also overrides `query_losses` or `propose`.

    Args:
        catalog: From `prepare`.
        settings: Fields of the model's `Settings`.
    """

    Settings: ClassVar[type[Settings]] = Settings

    def __init__(self, catalog: Catalog, *, name: str | None = None, dtype: Any = None, **settings: Any) -> None:
        if not isinstance(catalog, Catalog):
            raise InputError(f"a model needs the catalog of `prepare(check_ins)`. Received: {type(catalog).__name__}.")
        super().__init__(name=name or type(self).__name__.lower(), dtype=dtype, autocast=False)
        self.catalog = catalog
        self.settings: Any = self.Settings.of(settings)
        self.tensors = CatalogTensors(catalog, name="tensors")
        self.create_layers()
        self.built = True
        window, target = _blank_batch(min(self.settings.history, 4))
        context = self.context(window)
        self.query_losses(context, self.encode(context), target)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("dlan_tf")(cls)

    @property
    def uses_query_time(self) -> bool:
        return False

    @property
    def scan_size(self) -> int:
        """How many numbers the largest array of one held-out query has."""
        return self.tensors.places

    @property
    def query_batch(self) -> int:
        """How many queries to rank at once."""
        return int(np.clip(2**22 // self.scan_size, 1, 32))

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

    def propose(self, context: Context, state: Any) -> Proposal:
        return Proposal(ops.softmax(self.match(context, state, self.all_places())[:, 0]) + ranking.TINY)

    def all_places(self) -> Tensor:
        return self.tensors.all_places()

    def context(self, window: Tensors, training: bool = False) -> Context:
        """Cuts a window to the model's history. In training, also hides what serving will not always have."""
        length = max(self.settings.history, window["timed"].shape[1])
        cut = dict(window)
        if length < window["place"].shape[1]:
            cut |= {name: window[name][:, -length:] for name in ("place", "time", "place_draw") if name in window}
        if training:
            visitors = ops.take(self.tensors.visitors, ops.clip(cut["place"], 0, self.tensors.places - 1), axis=0)
            cut["hidden"] = cut["place_draw"] * visitors < self.settings.hide_places
            cut["user"] = ops.where(window["user_draw"] < self.settings.hide_users, self.tensors.users, cut["user"])
            cut["timed"] = ops.logical_and(cut["timed"], window["time_draw"] >= self.settings.hide_time)
        return self.tensors(cut)

    def call(self, window: Tensors, training: bool = False) -> Any:
        """The scores of each window's last query, laid out as `dlan_tf.models.ranking` says.

        In training it stops short of the catalog, and returns what `compute_loss` matches with the sampled places.
        """
        if training:
            context = self.context(window, training=True)
            return context, self.encode(context, training=True)
        return ranking.merge(window["place"], self.proposal(window), self.tensors.public)

    def proposal(self, window: Tensors) -> Proposal:
        context = self.context(window | {name: window[name][:, -1:] for name in ("query_time", "timed")})
        return self.propose(context, self.encode(context))

    def training_loss(self, encoded: Any, target: Tensors) -> Tensor:
        """Each weight is a share of the whole batch, so the replicas' losses add up to one device's."""
        context, state = encoded
        return ops.sum(self.query_losses(context, state, target) * as_float(target["weight"]))

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "settings": dataclasses.asdict(self.settings),
            "catalog": self.catalog.to_text(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(f"the model has format {config['format_version']}, from a later dlan-tf. Upgrade it.")
        return cls(
            Catalog.from_text(config["catalog"]), name=config["name"], dtype=config["dtype"], **config["settings"]
        )


def _blank_batch(length: int) -> tuple[Tensors, Tensors]:
    """Enough for every layer to meet its input's width."""

    def zeros(columns: int, dtype: type = np.int32) -> Tensor:
        return ops.convert_to_tensor(np.zeros((1, columns), dtype))

    window = {"place": zeros(length), "time": zeros(length), "query_time": zeros(1), "timed": zeros(1, bool)}
    target = {"place": zeros(1), "negatives": zeros(1), "log_count": zeros(1, np.float32)}
    return window | {"user": zeros(1)[0]}, target | {"uniform": zeros(UNIFORM_DRAWS)}
