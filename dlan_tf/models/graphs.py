import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import keras

from dlan_tf.internals import ON_TENSORFLOW

T = TypeVar("T")


def traced(function: Callable[..., Any], xla: bool = False) -> Any:
    import tensorflow as tf

    # TensorFlow counts traces by code object, and would warn of retracing when each of six models traces once.
    return tf.function(functools.partial(function), jit_compile=xla, autograph=False)


def allows_xla() -> bool:
    """Keras's own verdict: not under op determinism, nor on an Apple GPU. Its "auto" would also refuse every CPU."""
    with warnings.catch_warnings(action="ignore"):
        probe = keras.Model()
        probe.jit_compile = True
    return probe.jit_compile


def xla_pays(rows: int) -> bool:
    """For a model of so many training rows. A few epochs over fewer do not win back the time of compiling."""
    return int(rows) >= 25_000 and allows_xla()


class Graphs:
    """What is made once for a model, such as a traced function. Neither Keras nor a SavedModel looks for state here.

    Attributes:
        xla, ranking_xla: Whether XLA compiles the gradients, and the ranking of held-out queries.
    """

    def __init__(self, xla: bool, eager: bool = False) -> None:
        self.xla = self.ranking_xla = xla
        self._eager = eager or not ON_TENSORFLOW
        self._made: dict[Any, Any] = {}

    def get(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def compiled(self, function: Callable[..., T], xla: bool) -> Callable[..., T]:
        """It is traced anew for each value of an argument that is no tensor."""
        return function if self._eager else self.get(function.__name__, lambda: traced(function, xla))
