from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, as_float, gather, per_query


class UserSimilarity(Layer):
    """Mixes each position with the users who are most like its own (DLAN, equations 16 to 18).

        R' = mix R + (1 - mix) sum_k w_k bank[friend_k] / sum_k w_k

    The bank holds the first `users` users' mean vectors over the latest epoch's rows. A position looks for friends
    with the mean of the positions up to it; w is their cosine similarity, clamped to [0, 1]. Nobody is their own
    friend, and a position with no friend stays as it is.

    Call arguments:
        vectors: `(batch, length, d)`.
        user: `(batch,)`.
        visible: `(batch, length, entries)`, the entries of `summarised` that each position averages.
        summarised: `(batch, entries, d)`; in the paper, `vectors` itself.

    >>> x = np.ones((1, 5, 8), "f4")
    >>> UserSimilarity(users=10, d=8)(x, np.int32([3]), np.tri(5)[None], x).shape
    TensorShape([1, 5, 8])
    """

    def __init__(self, users: int, d: int, friends: int = 2, mix: float = 7 / 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool, self.mix = users, mix
        self.friends = min(friends, self.pool)
        state = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.bank = self.add_weight(name="bank", shape=(self.pool, d), **state)
        # The last column counts. The training step adds to it, outside the layer, so that replicas can sum first.
        self.sums = self.add_weight(name="sums", shape=(self.pool, d + 1), **state)

    def role(self, weight_name: str) -> Role:
        return Role(rows="user")

    def call(self, vectors: Tensor, user: Tensor, visible: Tensor, summarised: Tensor) -> Tensor:
        # The mean's length does not change a cosine, so the sum serves.
        seeker = ops.stop_gradient(_unit(ops.matmul(as_float(visible), as_float(summarised))))
        others = ops.not_equal(ops.reshape(user, [-1, 1, 1]), ops.arange(self.pool, dtype="int32"))
        similarity = ops.matmul(seeker, ops.transpose(_unit(self.bank))) * as_float(others)
        weights, friends = ops.top_k(similarity, self.friends)
        weights = ops.clip(weights, 0.0, 1.0)
        total = ops.sum(weights, axis=-1, keepdims=True)
        theirs = ops.sum(ops.expand_dims(weights, -1) * gather(self.bank, friends), axis=2)
        own = as_float(vectors)
        mixed = self.mix * own + (1 - self.mix) * theirs / ops.maximum(total, 1e-9)
        return ops.cast(ops.where(total > 0, mixed, own), self.compute_dtype)

    def tally(self, vectors: Tensor, user: Tensor, counted: Tensor) -> Tensor:
        """What the `counted` ones of `(batch, n, d)` vectors add to `sums`."""
        rows = ops.pad(as_float(vectors), [(0, 0), (0, 0), (0, 1)], constant_values=1.0) * per_query(as_float(counted))
        owner = as_float(ops.equal(ops.expand_dims(ops.arange(self.pool, dtype="int32"), 1), user))
        return ops.stop_gradient(ops.matmul(owner, ops.sum(rows, axis=1)))

    def refresh(self) -> None:
        """Puts the means since the last call into the bank. A user who was not seen keeps their vector."""
        sums, counts = self.sums[:, :-1], self.sums[:, -1:]
        self.bank.assign(ops.where(counts > 0, sums / ops.maximum(counts, 1.0), self.bank.value))
        self.sums.assign(ops.zeros_like(self.sums.value))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-20)
