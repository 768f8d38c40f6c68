"""From what a model proposes to one score a place, and from those to a query's outcome.

Scores are `(batch, public + length)`: a column for each public place, then one for each check-in of the window. A
place of the user's own has its score in the column of its latest visit and zero elsewhere. That is the only way in
which a private or an unknown place can be recommended. A score of zero means "not a candidate".

Where a query ranks only a retrieved pool, the pool's places come first, and a `key` names the place of every column.
"""

from typing import NamedTuple

from keras import ops

from dlan_tf.layers.base import Tensor, as_float, per_entry
from dlan_tf.layers.pool import Pool
from dlan_tf.layers.rows import Groups, pick, sum_into

# Keeps a place a candidate when its probability is too small for float32.
TINY = 1e-30
MISSED = 2**30


class Proposal(NamedTuple):
    """A model's probabilities for windows of one query.

    Either `catalog` is `(B, places)` and holds them all; or `history` gives each check-in's chance of being repeated,
    `(B, L)`, and `catalog` is `(B, public)` and zero at the places of the history.
    """

    catalog: Tensor
    history: Tensor | None = None


class Scores(NamedTuple):
    values: Tensor
    key: Tensor  # (B, n) the places of the last n columns; each column before those is the place of its number
    pool: Pool


def merge(key: Tensor, proposal: Proposal, public: int | None) -> Tensor:
    groups = Groups(key)
    if proposal.history is None:
        places = proposal.catalog.shape[1]
        column = ops.clip(key, 0, places - 1)
        is_known = as_float(ops.logical_and(key >= 0, key < places))
        own = is_known * pick(proposal.catalog, column)
        others = ops.where(sum_into(is_known, column, places)[:, :public] > 0, 0.0, proposal.catalog[:, :public])
    else:
        history = ops.pad(proposal.history, [(0, 0), (key.shape[1] - proposal.history.shape[1], 0)])
        own, others = groups.sum(per_entry(history))[:, 0], proposal.catalog[:, :public]
    return ops.concatenate([others, ops.where(ops.logical_and(key >= 0, groups.is_last()), own, 0.0)], axis=1)


def places_at(columns: Tensor, key: Tensor, public: int) -> Tensor:
    """The place numbers that `(B, n)` columns of the scores stand for."""
    return ops.where(columns < public, columns, pick(key, ops.maximum(columns - public, 0)))


def _target_column(scores: Tensor, key: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """For `(B, 1)` targets: the column of the score, and that score. It is zero if the model cannot name the place."""
    public = scores.shape[1] - key.shape[1]
    own = ops.where(ops.equal(key, target), scores[:, public:], 0.0)
    is_own = ops.max(own, axis=1, keepdims=True) > 0
    column = ops.where(is_own, public + ops.argmax(own, axis=1, keepdims=True), ops.clip(target, 0, public))
    return column, ops.where(ops.logical_or(is_own, target < public), pick(scores, column), 0.0)


def outcomes(scores: Tensor, key: Tensor, target: Tensor, k: int = 1) -> dict[str, Tensor]:
    """The target's rank, in which every tie goes against it, and the model's `k` first choices, or -1 past its last."""
    score = _target_column(scores, key, target)[1]
    rank = ops.sum(ops.cast(scores >= score, "int32"), axis=1)
    top_scores, top = ops.top_k(scores, min(k, scores.shape[1]))
    places = places_at(top, key, scores.shape[1] - key.shape[1])
    return {
        "rank": ops.where(score[:, 0] > 0, rank, MISSED),
        "score": score[:, 0],
        "top_place": places[:, 0],
        "top_score": top_scores[:, 0],
        "listed": ops.where(top_scores > 0, places, -1),
    }


def as_classes(scores: Tensor, key: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """`y_true` and `y_pred` for Keras's sparse metrics. One more column, below all others, stands for a miss."""
    column, score = _target_column(scores, key, target)
    return ops.where(score > 0, column, scores.shape[1])[:, 0], ops.pad(scores, [(0, 0), (0, 1)], constant_values=-1.0)
