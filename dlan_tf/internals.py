"""Every private name of Keras and TensorFlow that this package needs, each checked before it is used.

Most are overridden or replaced. Unchecked, a rename upstream would raise nothing, and change the results.
"""

from collections.abc import Callable
from typing import Any

import keras

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"


def private(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        kind = getattr(owner, "__name__", type(owner).__name__)
        raise RuntimeError(f"dlan-tf needs {kind}.{name}, which this Keras or TensorFlow lacks. Upgrade dlan-tf.")
    return getattr(owner, name)


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    return private(layer, "_flatten_layers")(include_self=False, recursive=False)


def whole_file(store: Any) -> Any:
    """The HDF5 file of which Keras hands `load_own_variables` one group."""
    return private(store, "h5_file")


class SelfBuiltModel(keras.Model):
    """A model that builds itself, and stores the weights of all its layers and its optimizer itself."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        private(keras.Model, "_maybe_symbolic_build")
        self._skips_sublayers = False

    def build_optimizer(self) -> None:
        raise NotImplementedError

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        """Keras's own averages a batch over the workers, which fails."""
        self.build_optimizer()

    def skip_sublayers(self) -> None:
        """After a model's own variables, Keras saves or loads all that `dir` lists, by attribute and position."""
        self._skips_sublayers = True

    def __dir__(self) -> Any:
        skips, self._skips_sublayers = self._skips_sublayers, False
        return [] if skips else super().__dir__()


class AdamWithSharedRates(keras.optimizers.Adam):
    """Adam whose `update_step` gets, in place of the learning rate, what `rates` works out once for all variables."""

    def rates(self, learning_rate: Any) -> Any:
        raise NotImplementedError

    def _backend_update_step(self, grads: Any, trainable_variables: Any, learning_rate: Any) -> None:
        super()._backend_update_step(grads, trainable_variables, self.rates(learning_rate))

    def state_of(self, variable: Any) -> tuple[keras.Variable, keras.Variable, keras.Variable]:
        """The weight, the momentum and the velocity of a variable, or of one replica's copy of it."""
        private(keras.optimizers.Adam, "_backend_update_step")
        index = private(self, "_get_variable_index")(variable)
        return tuple(private(self, name)[index] for name in ("_trainable_variables", "_momentums", "_velocities"))


def take_summed_gradients(optimizer: keras.Optimizer, before_clipping: Callable[[Any], Any], all_finite: Any) -> None:
    """Readies any optimizer for gradients that the step has summed over the replicas already.

    Keras sums last of all, so that each replica clips, and looks for overflow, in its own share alone.
    """
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    private(inner, "_all_reduce_sum_gradients")
    inner._all_reduce_sum_gradients = list
    if inner.clipnorm or inner.global_clipnorm or inner.clipvalue:
        clip = private(type(inner), "_clip_gradients")
        inner._clip_gradients = lambda gradients: clip(inner, [*map(before_clipping, gradients)])
    if inner is not optimizer:
        private(optimizer, "check_finite")
        optimizer.check_finite = all_finite


class DatasetWrapper:
    """What a `tf.data.Dataset` of one's own needs, to stand for the dataset `wrapped`."""

    wrapped: Any

    def _inputs(self) -> list[Any]:
        private(self.wrapped, "_inputs")
        return [self.wrapped]


def mirrored_strategy(devices: tuple[str, ...]) -> Any:
    """Two of these in a process number their collectives alike, and clash. So this one has keys of its own."""
    import tensorflow as tf

    private(tf.distribute.MirroredStrategy, "_collective_key_base")
    return type("MirroredStrategy", (tf.distribute.MirroredStrategy,), {"_collective_key_base": 1000})(devices)


def session_callable(session: Any, options: Any) -> Callable[..., Any]:
    """The public `make_callable` goes back through `Session.run` whenever there are feeds."""
    return private(session, "_make_callable_from_options")(options)
