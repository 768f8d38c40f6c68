from typing import Any

from dlan_tf.layers.base import Layer, Tensor, dot
from dlan_tf.layers.interval_bias import IntervalBias


class AttentionMatching(Layer):
    """Each check-in's logit for each candidate place (DLAN, equation 19).

        logit[j, c] = (E[c] . R'[j] + distance bias[j, c]) / sqrt(d)

    The paper takes the softmax of these over candidates and sums it over the history. Its time term is the same for
    all candidates and cancels in that softmax, so it is left out.

    Args:
        longest_km: The largest distance in the training rows. `None` leaves the distance term out.

    Call arguments:
        history: `(batch, length, d)`.
        candidates: `(batch or 1, places, d)`.
        kilometres: `(batch, length, places)`.

    >>> AttentionMatching(8, longest_km=50.0)(np.ones((2, 5, 8)), np.ones((1, 9, 8)), np.ones((2, 5, 9), "f4")).shape
    TensorShape([2, 5, 9])
    """

    def __init__(self, d: int, longest_km: float | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d = d
        self.bias = IntervalBias(longest_km, d, dtype=self.dtype_policy, name="distance") if longest_km else None

    def call(self, history: Tensor, candidates: Tensor, kilometres: Tensor) -> Tensor:
        logits = dot(history, candidates)
        if self.bias is not None:
            logits += self.bias(kilometres)[:, 0]
        return logits / self.d**0.5
