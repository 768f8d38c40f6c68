import dataclasses

import keras
import numpy as np
from keras import ops

from dlan_tf.data.preparing.training_windows import UNIFORM_DRAWS
from dlan_tf.layers.base import Tensor, as_float, gather, per_entry, per_query
from dlan_tf.layers.check_in_embedding import CheckInEmbedding
from dlan_tf.layers.context import Context, hours_between
from dlan_tf.layers.geometry import kilometres
from dlan_tf.layers.interval_attention import IntervalAttention
from dlan_tf.layers.interval_bias import IntervalBias
from dlan_tf.models import losses
from dlan_tf.models.baselines.baseline import Baseline, SequenceSettings, dot
from dlan_tf.models.losses import Tensors


@dataclasses.dataclass(frozen=True)
class STANSettings(SequenceSettings):
    """
    Attributes:
        balanced_negatives: How many negatives the balanced sampler gives each query.
    """

    d: int = 128
    learning_rate: float = 0.0025
    history: int = 100
    window_queries: int = 100
    balanced_negatives: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("balanced_negatives", 1 <= self.balanced_negatives <= UNIFORM_DRAWS, f"from 1 to {UNIFORM_DRAWS}")


class STAN(Baseline, stored_as="STAN"):
    """The spatio-temporal attention network (Luo, Liu and Liu, WWW 2021): two layers of one head, both with intervals.

        S = self-attention over user + place + hour of the week, biased by the intervals between check-ins
        logit[c] = sum over j: w[j] (E[c] . S[j]) (time term(query time - t[j]) + distance term(km from j to c))

    The matching is that of the authors' code, against which this was checked. The paper prints another, a sum of
    softmaxes, which DLAN took over: for that, train `dlan-paper` with `heads=1` and `friends=0`.

    Departures: the attention is causal, so that one pass serves every prefix. w goes by a check-in's distance from the
    end of the history and not from its start, so that it means the same in a window of any length.
    """

    Settings = STANSettings
    uses_query_time = True

    @property
    def scan_size(self) -> int:
        return self.settings.history * self.tensors.places

    def create_layers(self) -> None:
        d, dtype, longest = self.settings.d, self.dtype_policy, self.catalog.longest_intervals
        self.embedding = CheckInEmbedding(self.tensors.users, self.tensors.places, d, dtype=dtype, name="embedding")
        self.dropout = keras.layers.Dropout(self.settings.dropout, dtype=dtype, name="dropout")
        self.attention = IntervalAttention(d, 1, longest, dtype=dtype, name="attention")
        # These multiply the logits. As sums of d numbers they would move d times as fast, and keep changing sign.
        self.time_term = IntervalBias(longest[0], 1, dtype=dtype, name="time_term")
        self.distance_term = IntervalBias(longest[1], 1, dtype=dtype, name="distance_term")
        self.by_lag = self.add_weight(name="by_lag", shape=(self.settings.history,), initializer="ones", autocast=False)

    def encode(self, context: Context, training: bool = False) -> Tensor:
        embedded = self.dropout(self.embedding(context.user, context.place, context.hour), training=training)
        return self.attention(embedded, embedded, context.visible(context.length), *context.intervals())[0]

    def match(self, context: Context, state: Tensor, places: Tensor) -> Tensor:
        lag = np.clip(context.lag(), 0, self.settings.history - 1)
        weights = gather(self.by_lag, lag) * as_float(context.visible()) / self.settings.history**0.5
        hours = hours_between(per_query(context.query_time), per_entry(context.time))
        affinity = dot(state, self.embedding.place(places))
        distance = self.distance_term(kilometres(context.position, self.tensors.locate(places)))[:, 0]
        time = 1.0 + self.time_term(hours)[:, 0]
        return ops.matmul(weights * time, affinity) + ops.matmul(weights, affinity * distance)

    def query_losses(self, context: Context, state: Tensor, target: Tensors) -> Tensor:
        """The cross-entropy among the target and a few places. Each query takes its own from the window's draws."""
        drawn, count = target["uniform"], self.settings.balanced_negatives
        own = (np.arange(UNIFORM_DRAWS) - count * np.arange(context.queries)[:, None]) % UNIFORM_DRAWS < count
        logits = self.match(context, state, losses.candidates(target, drawn, self.tensors.places))
        return losses.sampled_softmax(logits, target | {"negatives": drawn, "log_count": as_float(drawn * 0)}, own)
