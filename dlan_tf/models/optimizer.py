import math
from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from dlan_tf import internals

WARM_UP_STEPS = 10
# What a regularized `Embedding` multiplies the learning rate and the weight decay by.
REGULARIZED_RATE, REGULARIZED_DECAY = 0.3, 10.0


@keras.saving.register_keras_serializable("dlan_tf", "LazyAdamW")
class LazyAdamW(internals.AdamWithSharedRates):
    """AdamW that touches only the rows of an embedding that a step has used, and can anneal over one `fit`.

    Keras's AdamW decays every row and both of its moments on each step, so that a step costs as much as the embeddings
    are large. The annealing multiplies `learning_rate`, which callbacks are therefore still free to set.

    Args:
        row_decay: The decoupled weight decay.
    """

    def __init__(self, learning_rate: Any = 0.01, row_decay: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.row_decay = row_decay
        self._span = self.add_variable((2,), dtype="float32", name="annealing_span")
        self._regularized: frozenset[int] = frozenset()

    def regularize(self, weights: Iterable[keras.Variable]) -> None:
        self._regularized = frozenset(map(id, weights))

    def anneal(self, steps: int, done: int = 0) -> None:
        """Lets the rate fall to zero along a cosine of `steps` steps, `done` of which are past. 0 keeps it level."""
        self._span.assign([float(self.iterations.numpy()) - done, steps])

    def rates(self, learning_rate: Any) -> tuple[Any, Any]:
        step = ops.cast(self.iterations, "float32") + 1
        done, steps = step - self._span[0], self._span[1]
        cosine = 0.5 + 0.5 * ops.cos(math.pi * ops.minimum((done - 1) / ops.maximum(steps, 1.0), 1.0))
        rate = learning_rate * ops.where(steps > 0, cosine * ops.minimum(done / WARM_UP_STEPS, 1.0), 1.0)
        corrected = rate * ops.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return corrected, rate * self.row_decay

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        weight, *moments = self.state_of(variable)
        state = variable, *moments
        if id(weight) in self._regularized:
            learning_rate = learning_rate[0] * REGULARIZED_RATE, learning_rate[1] * REGULARIZED_DECAY
        if not internals.ON_TENSORFLOW:
            for old, new in zip(state, self._updated(gradient, *state, *learning_rate), strict=True):
                self.assign(old, new)
            return
        import tensorflow as tf  # the only back end with sparse gradients

        if not isinstance(gradient, tf.IndexedSlices):
            # One op in place of twenty, for each of dozens of small weights. `rates` has made Adam's corrections.
            variable.assign(variable * (1 - learning_rate[1]))
            handles = dict(zip(("var", "m", "v"), (variable.handle, *(x.value.handle for x in moments)), strict=True))
            betas = {"beta1": self.beta_1, "beta2": self.beta_2, "beta1_power": 0.0, "beta2_power": 0.0}
            tf.raw_ops.ResourceApplyAdam(**handles, **betas, lr=learning_rate[0], epsilon=self.epsilon, grad=gradient)
            return
        gradient = _each_row_once(gradient)
        rows, summed = gradient.indices, gradient.values
        used = [tf.gather(old.value if isinstance(old, keras.Variable) else old, rows) for old in state]
        for old, new in zip(state, self._updated(summed, *used, *learning_rate), strict=True):
            self.assign(old, tf.IndexedSlices(new, rows))

    def _updated(self, gradient: Any, value: Any, momentum: Any, velocity: Any, rate: Any, decay: Any) -> tuple:
        momentum = momentum * self.beta_1 + gradient * (1 - self.beta_1)
        velocity = velocity * self.beta_2 + gradient * gradient * (1 - self.beta_2)
        return value * (1 - decay) - rate * momentum / (ops.sqrt(velocity) + self.epsilon), momentum, velocity

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "row_decay": self.row_decay}


def take_summed_gradients(optimizer: keras.Optimizer) -> None:
    # Keras clips each use of a row apart, so the result would depend on which uses the all-reduce has merged.
    internals.take_summed_gradients(optimizer, _each_row_once, _all_finite)


def _each_row_once(gradient: Any) -> Any:
    import tensorflow as tf

    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, positions = tf.unique(gradient.indices)
    summed = tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows))
    return tf.IndexedSlices(summed, rows, gradient.dense_shape)


def _all_finite(gradients: list[Any]) -> Any:
    """Keras's own check makes the gradient of an embedding dense."""
    values = [getattr(gradient, "values", gradient) for gradient in gradients if gradient is not None]
    return ops.all(ops.stack([ops.all(ops.isfinite(value)) for value in values]))
