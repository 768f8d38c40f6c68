from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Tensor


class SkipCell(Layer):
    """An RNN cell that carries on from any one of its last `reach` states, and not only the latest (ST-RNN).

        h = sigmoid(drive + C h[chosen])

    Its input is the `d` numbers of the drive, then `reach` numbers that mark the chosen state, latest first.

    >>> keras.layers.RNN(SkipCell(8, reach=3))(np.ones((2, 5, 8 + 3))).shape
    TensorShape([2, 8])
    """

    def __init__(self, d: int, reach: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d, self.reach = d, reach
        self.state_size, self.output_size = reach * d, d
        self.transition = self.add_weight(name="transition", shape=(d, d), initializer="orthogonal", autocast=False)

    def carry(self, states: Tensor, chosen: Tensor) -> Tensor:
        """`C h[chosen]`, for `(..., reach, d)` states and `(..., reach)` marks."""
        state = ops.sum(states * ops.expand_dims(chosen, -1), axis=-2)
        return ops.matmul(state, ops.cast(self.transition, self.compute_dtype))

    def call(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        earlier = self.carry(ops.reshape(states[0], [-1, self.reach, self.d]), inputs[:, self.d :])
        state = ops.sigmoid(inputs[:, : self.d] + earlier)
        return state, [ops.concatenate([state, states[0][:, : -self.d]], axis=1)]
