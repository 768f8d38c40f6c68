from typing import ClassVar

import keras
from keras import ops

from dlan_tf.layers.base import Tensor, as_float, per_entry
from dlan_tf.layers.context import Context, hours_between, previous
from dlan_tf.layers.geometry import ground_km
from dlan_tf.layers.spatio_temporal_lstm import SpatioTemporalLSTM
from dlan_tf.models.baselines.baseline import Baseline, SequenceSettings, dot


class STGN(Baseline, stored_as="STGN"):
    """The spatio-temporal gated network (Zhao et al., AAAI 2019): a `SpatioTemporalLSTM` over places, then a softmax.

    It has no user vector, and knows a user by their history alone.

    Departures: the paper gives each check-in the intervals to the *next* one, and the distance to the next place is
    part of the answer. Here they are those from the previous check-in, as log(1 + hours) and log(1 + km). The softmax
    shares the input's place vectors, and is sampled in training. Checked against a third party's implementation, not
    against the paper's equations.
    """

    Settings = SequenceSettings
    coupled: ClassVar[bool] = False

    def create_layers(self) -> None:
        self.place, self.bias = self.table("place", "place", scale=0.3), self.table("place", "bias", width=1)
        self.dropout = keras.layers.Dropout(self.settings.dropout, dtype=self.dtype_policy, name="dropout")
        self.lstm = SpatioTemporalLSTM(self.settings.d, self.coupled, dtype=self.dtype_policy, name="lstm")

    def encode(self, context: Context, training: bool = False) -> Tensor:
        has_previous = previous(as_float(context.real), 0.0)
        hours = hours_between(context.time, previous(context.time, 0)) * has_previous
        steps = context.position[:, :, 1:] - context.position[:, :, :-1]
        km = ops.pad(ground_km(ops.sum(steps * steps, axis=0)), [(0, 0), (1, 0)]) * has_previous
        places = self.dropout(self.place(context.place), training=training)
        states = self.lstm(places, ops.log1p(hours), ops.log1p(km), context.real)
        return self.dropout(context.last(states), training=training)

    def match(self, context: Context, state: Tensor, places: Tensor) -> Tensor:
        return dot(state, self.place(places)) + per_entry(as_float(self.bias(places)[:, :, 0]))
