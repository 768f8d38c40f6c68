from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer, Tensor


class SpatioTemporalLSTM(Layer):
    """An LSTM with two time and two distance gates (STGN). The first of each shapes the output, the second the memory.

        T1, T2 = sigmoid(x W + sigmoid(time w) + b)        D1, D2 likewise, with the distance
        now    = f c + i T1 D1 g                           if coupled: (1 - i T1 D1) c + i T1 D1 g
        c      = f c + i T2 D2 g                           if coupled: (1 - i) c + i T2 D2 g
        h      = sigmoid([h, x] W + time w + distance w + b) tanh(now)

    The w of T1 and D1 is never positive: the longer the interval, the less a check-in says about now.

    Call arguments:
        inputs: `(batch, length, width)`.
        times, distances, real: `(batch, length)`. The state stays zero until the first real entry.

    >>> SpatioTemporalLSTM(8, coupled=False)(np.ones((2, 5, 4)), *np.ones((3, 2, 5))).shape
    TensorShape([2, 5, 8])
    """

    def __init__(self, d: int, coupled: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d = d
        cell = _Cell(d, coupled, dtype=self.dtype_policy, name="cell")
        self.rnn = keras.layers.RNN(cell, return_sequences=True, dtype=self.dtype_policy, name="rnn")
        self.to_cell, self.to_gates = self.dense(cell.gates * d, "to_cell"), self.dense(4 * d, "to_gates")
        # For time, then distance: the weights of the first gate, the second, and the output gate.
        self.slopes = self.add_weight(
            name="slopes", shape=(2, 3, d), initializer=keras.initializers.RandomNormal(stddev=0.1), autocast=False
        )

    def call(self, inputs: Tensor, times: Tensor, distances: Tensor, real: Tensor) -> Tensor:
        first = second = ops.expand_dims(ops.cast(real, self.compute_dtype), 2)
        gates, cell = ops.split(self.to_gates(inputs), 4, axis=2), self.to_cell(inputs)
        output = cell[:, :, : self.d]
        for kind, intervals in enumerate((times, distances)):
            intervals = ops.expand_dims(ops.cast(intervals, self.compute_dtype), 2)
            now, later, out = ops.unstack(ops.cast(self.slopes[kind], self.compute_dtype))
            first *= ops.sigmoid(gates[2 * kind] + ops.sigmoid(-ops.abs(now) * intervals))
            second *= ops.sigmoid(gates[2 * kind + 1] + ops.sigmoid(later * intervals))
            output += out * intervals
        return self.rnn(ops.concatenate([first, second, output, cell[:, :, self.d :]], axis=2))


class _Cell(Layer):
    """The part that needs the previous state. Its input is T1 D1, T2 D2, and the input's terms of o, i, g and f."""

    def __init__(self, d: int, coupled: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d, self.coupled, self.gates = d, coupled, 3 if coupled else 4
        self.state_size, self.output_size = [d, d], d
        self.recurrent = self.add_weight(
            name="recurrent", shape=(d, self.gates * d), initializer="orthogonal", autocast=False
        )

    def call(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden, memory = states
        first, second, terms = ops.split(inputs, [self.d, 2 * self.d], axis=1)
        terms = ops.split(terms + ops.matmul(hidden, ops.cast(self.recurrent, self.compute_dtype)), self.gates, axis=1)
        admitted = ops.sigmoid(terms[1])
        news = admitted * ops.tanh(terms[2])
        if self.coupled:
            kept_now, kept = (1 - admitted * first) * memory, (1 - admitted) * memory
        else:
            # The forget gate starts open, as in any LSTM.
            kept_now = kept = ops.sigmoid(terms[3] + 1) * memory
        hidden = ops.sigmoid(terms[0]) * ops.tanh(kept_now + first * news)
        return hidden, [hidden, kept + second * news]
