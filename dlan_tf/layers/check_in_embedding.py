from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Tensor
from dlan_tf.layers.embedding import Embedding


class CheckInEmbedding(Layer):
    """A check-in is the sum of a user, a place and one of the week's 168 hours (DLAN, equations 7 and 8).

    With `categories`, it also gets vectors for its category and its hour of the day, which a rare place and a rare
    hour can lean on; the three finer embeddings are then regularized. Takes `(batch,)` users,
    and `(batch, length)` places, hours since Monday 00:00 and categories.

    >>> CheckInEmbedding(users=10, places=50, d=8)(np.array([3]), np.array([[7, 2]]), np.array([[8.5, 33.0]])).shape
    TensorShape([1, 2, 8])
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
        self.category: Any = Embedding(categories, d, "category", name="category", **shared) if categories else None

    def when(self, hour: Tensor) -> Tensor:
        whole = ops.cast(hour, "int32")
        vectors = self.hour_of_week(whole)
        return vectors if self.hour_of_day is None else vectors + self.hour_of_day(whole % 24)

    def call(self, user: Tensor, place: Tensor, hour: Tensor, category: Tensor = None) -> Tensor:
        vectors = ops.expand_dims(self.user(user), 1) + self.place(place) + self.when(hour)
        return vectors if self.category is None else vectors + self.category(category)
