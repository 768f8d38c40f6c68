from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer
from dlan_tf.layers.context import Context
from dlan_tf.layers.embedding import Embedding
from dlan_tf.layers.geometry import Tensor


class CheckInEmbedding(Layer):
    """A check-in is the sum of a user, a place and one of the week's 168 hours (DLAN, equations 7 and 8).

    With `categories`, it also gets vectors for its category and its hour of the day, which a rare place and a rare
    hour can lean on; the three finer tables are then regularized. Returns `(batch, length, d)`.
    """

    def __init__(
        self, users: int, places: int, d: int, categories: int = 0, scale: float = 0.05, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        shared: dict[str, Any] = {"scale": scale, "dtype": self.dtype_policy}
        fine: dict[str, Any] = shared | {"regularized": categories > 0}
        self.user = Embedding(users, d, "user", name="user", **fine)
        self.place = Embedding(places, d, "place", name="place", **fine)
        self.hour_of_week = Embedding(168, d, name="hour_of_week", **fine)
        self.hour_of_day = Embedding(24, d, name="hour_of_day", **shared) if categories else None
        self.category = Embedding(categories, d, "category", name="category", **shared) if categories else None

    def when(self, hour: Tensor) -> Tensor:
        whole = ops.cast(hour, "int32")
        vectors = self.hour_of_week(whole)
        return vectors if self.hour_of_day is None else vectors + self.hour_of_day(whole % 24)

    def kind(self, category: Tensor) -> Tensor:
        return 0.0 if self.category is None else self.category(category)

    def call(self, context: Context) -> Tensor:
        user = ops.expand_dims(self.user(context.user), 1)
        return user + self.place(context.place) + self.kind(context.category) + self.when(context.hour)
