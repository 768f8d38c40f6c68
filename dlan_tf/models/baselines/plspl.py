import dataclasses

import keras
from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.embedding import Embedding
from dlan_tf.models.baselines.baseline import Baseline, SequenceSettings, dot


@dataclasses.dataclass(frozen=True)
class PLSPLSettings(SequenceSettings):
    learning_rate: float = 0.0025
    history: int = 100
    window_queries: int = 20


class PLSPL(Baseline, stored_as="PLSPL"):
    """Personalised long- and short-term preference learning (Wu, Li, Zhao and Qian, TKDE 2022).

        x[j] = [place, category, hour, weekday]
        long = sum over j: softmax(user . relu(W x[j] + b)) x[j]
        by place = LSTM([place, user, hour])        by category = LSTM([category, user, hour])
        logits = a[user] F1(by place) + b[user] F2(by category) + (1 - a[user] - b[user]) F3(long)

    The LSTMs read a session of the latest 20 check-ins.

    Departures from the authors' code, against which it was checked: the long term reads the window up to the query,
    where theirs reads all of the user's training rows, later ones too. The softmax is sampled in training.
    """

    Settings = PLSPLSettings
    # At first each LSTM has this weight for every user, and the long term has the rest.
    CONSTANTS = {"short_term_share": 0.25, "session": 20}

    def create_layers(self) -> None:
        d, dtype = self.settings.d, self.dtype_policy
        half, eighth = -(-d // 2), -(-d // 8)
        self.place, self.category = self.table("place", "place", d, 0.3), self.table("category", "category", half, 0.3)
        self.user, self.shares = self.table("user", "user", half, 0.3), self.table("user", "shares", 2, scale=0.0)
        self.hour = Embedding(24, eighth, dtype=dtype, name="hour")
        self.weekday = Embedding(7, eighth, dtype=dtype, name="weekday")
        self.to_key = keras.layers.Dense(half, "relu", dtype=dtype, name="to_key")
        # A server without a GPU cannot run cuDNN's op.
        self.by_place, self.by_category = (
            keras.layers.LSTM(d, return_sequences=True, use_bias=False, use_cudnn=False, dtype=dtype, name=name)
            for name in ("by_place", "by_category")
        )
        self.dropout = keras.layers.Dropout(self.settings.dropout, dtype=dtype, name="dropout")
        # F1, F2 and F3 side by side, each with its bias.
        self.next_place = self.table("place", "next_place", 3 * d + half + 2 * eighth + 3)

    def short_term(self, context: Context, lstm: keras.Layer, inputs: list[Tensor], training: bool) -> Tensor:
        """The bias is an input that padding lacks, like all the others, so the state waits at zero for the session."""
        start = -max(self.constants.session, context.queries)
        real = ops.expand_dims(ops.cast(context.real[:, start:], self.compute_dtype), 2)
        session = self.dropout(ops.concatenate([part[:, start:] for part in inputs], 2), training=training)
        return context.last(lstm(ops.concatenate([session * real, real], 2)))

    def long_term(self, context: Context, user: Tensor, check_ins: Tensor) -> Tensor:
        visible = context.visible()
        attention = ops.softmax(ops.where(visible, dot(user, self.to_key(check_ins)), MASKED)) * as_float(visible)
        return ops.matmul(ops.cast(attention, self.compute_dtype), check_ins)

    def encode(self, context: Context, training: bool = False) -> Tensor:
        hours = ops.cast(context.hour, "int32")
        place, category, hour = self.place(context.place), self.category(context.category), self.hour(hours % 24)
        user = ops.expand_dims(self.user(context.user), 1)
        users = ops.tile(user, [1, context.length, 1])
        parts = [
            self.short_term(context, self.by_place, [place, users, hour], training),
            self.short_term(context, self.by_category, [category, users, hour], training),
            self.long_term(context, user, ops.concatenate([place, category, hour, self.weekday(hours // 24)], 2)),
        ]
        short = ops.split(ops.expand_dims(self.shares(context.user), 1) + self.constants.short_term_share, 2, axis=2)
        weighted = [
            share * ops.concatenate([self.dropout(part, training=training), ops.ones_like(part[:, :, :1])], 2)
            for share, part in zip([*short, 1 - short[0] - short[1]], parts, strict=True)
        ]
        return ops.concatenate(weighted, 2)

    def match(self, context: Context, state: Tensor, places: Tensor) -> Tensor:
        return dot(state, self.next_place(places))
