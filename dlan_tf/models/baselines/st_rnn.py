import dataclasses
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from dlan_tf.layers.base import Tensor, gather, per_query
from dlan_tf.layers.context import Context, hours_between
from dlan_tf.layers.geometry import ground_km, kilometres
from dlan_tf.layers.interpolated_matrices import InterpolatedMatrices
from dlan_tf.layers.skip_cell import SkipCell
from dlan_tf.models.baselines.baseline import Baseline, BaselineSettings
from dlan_tf.models.losses import Tensors

REACH = 3
NEGATIVES = 32


@dataclasses.dataclass(frozen=True)
class STRNNSettings(BaselineSettings):
    """
    Attributes:
        window_hours: The paper's w: how far back one step looks.
    """

    d: int = 128
    history: int = 16
    window_queries: int = 16
    window_hours: float = 6.0


class Steps(NamedTuple):
    """What n steps read, latest check-in first."""

    moved: Tensor  # (B, n, REACH, knots, d) S[knot] T(hours) q, and zero outside the time window
    oldest: Tensor  # (B, n, REACH) marks the oldest check-in inside it
    position: Tensor  # (3, B, n, REACH)


class STRNN(Baseline, stored_as="STRNN"):
    """An RNN with a transition matrix for every interval of time and of distance (Liu, Wu, Wang and Tan, AAAI 2016).

        h(t, v) = sigmoid(sum over check-ins i within w of t: S(km from i to v) T(t - t[i]) q[i]  +  C h(t - w))
        logit[c] = (h(query time, c) + p[user]) . q[c]

    Every candidate has a last state of its own, so the true next place gives nothing away. `h(t - w)` is the state at
    the oldest check-in of the time window. It learns by the pairwise loss.

    Departures: a time window holds at most three check-ins, and always the latest, so that none is skipped. The bins
    widen with the interval. Checked against a third party's implementation, not against the paper's text.
    """

    Settings = STRNNSettings
    # With no query time, the visit is taken to happen after the usual gap.
    CONSTANTS = {"hour_knots": [0.0, 2.0, 6.0, 24.0], "km_knots": [0.0, 0.5, 3.0, 20.0], "usual_gap_seconds": 10_800}
    uses_query_time = True

    @property
    def scan_size(self) -> int:
        return self.tensors.places * max(self.settings.d, REACH * len(self.constants.km_knots))

    def create_layers(self) -> None:
        d, dtype = self.settings.d, self.dtype_policy
        self.user, self.place = self.table("user", "user"), self.table("place", "place")
        self.by_time = InterpolatedMatrices(self.constants.hour_knots, d, dtype=dtype, name="by_time")
        self.by_distance = InterpolatedMatrices(self.constants.km_knots, d, dtype=dtype, name="by_distance")
        cell = SkipCell(d, REACH, dtype=dtype, name="cell")
        self.rnn = keras.layers.RNN(cell, return_sequences=True, dtype=dtype, name="rnn")

    def _steps(self, context: Context, timed_images: Tensor, columns: np.ndarray, time: Tensor) -> Steps:
        """For steps at the `(B, n)` times that read the `(n, REACH)` columns, of which the negative do not exist."""
        exists, columns = columns >= 0, np.maximum(columns, 0)
        hours = hours_between(per_query(time), gather(context.time, columns, axis=1))
        in_window = ops.logical_or(hours < self.settings.window_hours, np.arange(REACH) == 0)
        real = ops.logical_and(gather(context.real, columns, axis=1), exists)
        inside = ops.cast(ops.logical_and(real, in_window), self.compute_dtype)
        shares = self.by_time.shares(hours) * ops.expand_dims(inside, -1)
        vectors = ops.sum(gather(timed_images, columns, axis=1) * ops.expand_dims(shares, -1), axis=3)
        oldest = inside - ops.pad(inside[:, :, 1:], [(0, 0), (0, 0), (0, 1)])
        return Steps(self.by_distance(vectors), oldest, gather(context.position, columns, axis=2))

    def encode(self, context: Context, training: bool = False) -> tuple[Steps, Tensor]:
        """The queries' steps, and their `C h(t - w)`."""
        images = self.by_time(self.place(context.place))
        up_to = np.arange(context.length, dtype=np.int32)[:, None] - np.arange(REACH, dtype=np.int32)
        past = self._steps(context, images, up_to - 1, context.time)
        km = ground_km(ops.sum(ops.square(past.position - ops.expand_dims(context.position, 3)), axis=0))
        drive = ops.sum(past.moved * ops.expand_dims(self.by_distance.shares(km), -1), axis=(2, 3))
        states = self.rnn(ops.concatenate([drive, past.oldest], axis=2))

        columns = up_to[-context.queries :]
        time = context.query_time + ops.where(context.timed, 0, self.constants.usual_gap_seconds)
        steps = self._steps(context, images, columns, time)
        return steps, self.rnn.cell.carry(gather(states, np.maximum(columns, 0), axis=1), steps.oldest)

    def match(self, context: Context, state: tuple[Steps, Tensor], places: Tensor) -> Tensor:
        steps, earlier = state
        queries, count, terms = context.queries, places.shape[1], REACH * len(self.constants.km_knots)
        km = kilometres(ops.reshape(steps.position, [3, -1, queries * REACH]), self.tensors.locate(places))
        km = ops.transpose(ops.reshape(km, [-1, queries, REACH, count]), [0, 1, 3, 2])
        shares = ops.reshape(self.by_distance.shares(km), [-1, queries, count, terms])
        drive = ops.matmul(shares, ops.reshape(steps.moved, [-1, queries, terms, self.settings.d]))
        interests = ops.sigmoid(drive + ops.expand_dims(earlier, 2)) + self.user(context.user)[:, None, None]
        return ops.sum(ops.cast(interests * ops.expand_dims(self.place(places), 1), "float32"), axis=3)

    def query_losses(self, context: Context, state: tuple[Steps, Tensor], target: Tensors) -> Tensor:
        return self.pairwise_losses(context, state, target, NEGATIVES)
