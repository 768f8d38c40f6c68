"""How a model goes into a `.keras` file and comes out of it.

The config only refers to the catalog, which is arrays beside the weights. Keras makes a model from the config first,
and opens the weights after. In between, the model awaits its catalog.
"""

import dataclasses
import importlib
import types
import uuid
import weakref
from typing import Any, ClassVar, Self

import keras
import numpy as np

from dlan_tf.data.preparing import stored_catalog
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import InputError
from dlan_tf.internals import whole_file
from dlan_tf.models import format_1, weights
from dlan_tf.models.trainable import Trainable

FORMAT_VERSION = 2
_OUR_NAMES: set[str] = set()
# So that a config also makes a whole model without a file, in the process that has its catalog.
_catalogs: weakref.WeakValueDictionary[str, Catalog] = weakref.WeakValueDictionary()


@dataclasses.dataclass(eq=False)
class _Awaited:
    """What a model is to be made with, once its catalog has been read. Keras would track a plain dictionary."""

    options: dict[str, Any]
    compile_config: dict[str, Any] | None = None


class Storable(Trainable):
    stored_as: ClassVar[str]
    constants: types.SimpleNamespace
    _awaited: _Awaited | None = None

    def __init_subclass__(cls, stored_as: str = "") -> None:
        super().__init_subclass__()
        cls.stored_as = stored_as or cls.__name__
        if cls.__module__.startswith("dlan_tf."):
            _OUR_NAMES.add(cls.stored_as.lower())
        else:
            importlib.import_module("dlan_tf.models.registry")
            # Under the name of one of ours, it would open that model's files and be given its results.
            cls.stored_as = "own." * (cls.stored_as.lower() in _OUR_NAMES) + cls.stored_as
        keras.saving.register_keras_serializable("dlan_tf", cls.stored_as)(cls)

    def state(self, seeds: bool = False) -> weights.Named:
        """The weights and the optimizer's variables, by name."""
        named, optimizer = weights.named_weights(self, seeds=seeds), getattr(self, "optimizer", None)
        return named | weights.named_moments(optimizer, named) if optimizer and optimizer.built else named

    def save_own_variables(self, store: Any) -> None:
        self.skip_sublayers()
        store["format_version"] = np.array(FORMAT_VERSION)
        for name, values in self.catalog.to_arrays().items():
            store[stored_catalog.PREFIX + name] = values
        for name, weight in self.state().items():  # one at a time, since each is a copy
            for key, values in weights.store({name: weight}).items():
                store[key] = values

    def load_own_variables(self, store: Any) -> None:
        if awaited := self._awaited:
            self._awaited = None
            type(self).__init__(self, Catalog.from_stored(stored_catalog.in_store(store)), **awaited.options)
            if awaited.compile_config:
                self.compile_from_config(awaited.compile_config)
        self.skip_sublayers()
        if "format_version" in store:
            stored = {x: store[x] for x in store.keys() - {"format_version"} if not x.startswith(stored_catalog.PREFIX)}
        else:
            named, optimizer = weights.named_weights(self), getattr(self, "optimizer", None)
            stored = format_1.stored_weights(whole_file(store), self.stored_as, named, optimizer)
        named, moments = self.state(), [name for name in stored if name.startswith(weights.OPTIMIZER)]
        if not moments or any(name.removesuffix(weights.COLUMNS) not in named for name in moments):
            # One of the two has no optimizer, or another one.
            named, stored = weights.named_weights(self), {name: stored[name] for name in stored.keys() - moments}
        weights.restore(named, stored)

    def get_config(self) -> dict[str, Any]:
        key = next((key for key, known in _catalogs.items() if known is self.catalog), None) or uuid.uuid4().hex
        _catalogs[key] = self.catalog
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "settings": dataclasses.asdict(self.settings),
            "constants": vars(self.constants),
            "catalog": {"key": key},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(f"the model has format {config['format_version']}, from a later dlan-tf. Upgrade it.")
        kind, settings, constants = cls.stored_as, config["settings"], config.get("constants")
        if config["format_version"] == 1:
            kind, settings = format_1.upgraded(kind, settings)
            constants = format_1.constants(kind)
        make = keras.saving.get_registered_object(f"dlan_tf>{kind}")
        options = {"name": config["name"], "dtype": config["dtype"], "constants": constants, **settings}
        if isinstance(config["catalog"], str):
            return make(Catalog.from_stored(config["catalog"]), **options)
        if (catalog := _catalogs.get(config["catalog"]["key"])) is not None:
            return make(catalog, **options)
        model = make.__new__(make)
        keras.Model.__init__(model, name=config["name"])
        model._awaited = _Awaited(options)
        return model

    def build_from_config(self, config: dict[str, Any]) -> None:
        """The constructor has built it, or will."""

    def compile_from_config(self, config: dict[str, Any]) -> None:
        if self._awaited:
            self._awaited.compile_config = config
        else:
            super().compile_from_config(config)
