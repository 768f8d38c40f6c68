"""Losses over a query's target and its window's sampled places. Each returns `(batch, queries)`."""

import numpy as np
from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float, per_entry, per_query

Tensors = dict[str, Tensor]


def candidates(target: Tensors, negatives: Tensor, places: int) -> Tensor:
    """`(B, Q + S)`: the window's targets, then its negatives, so that one product scores all of them."""
    return ops.concatenate([ops.clip(target["place"], 0, places - 1), negatives], axis=1)


def own_column(queries: int, columns: int) -> np.ndarray:
    """`(1, Q, Q + S)`: 1 at each query's own target among the `candidates`."""
    return np.eye(queries, columns, dtype=np.float32)[None]


def split_candidates(values: Tensor, target: Tensors, negatives: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The target's values `(B, Q)`, the negatives' `(B, Q, S)`, and which negatives differ from the target."""
    queries = values.shape[1]
    positive = ops.sum(values[:, :, :queries] * own_column(queries, queries), axis=2)
    return positive, values[:, :, queries:], ops.not_equal(per_query(target["place"]), per_entry(negatives))


def sampled_softmax(logits: Tensor, target: Tensors, allowed: Tensor = True) -> Tensor:
    """The negative log likelihood, with the sum over the other places estimated from `target["negatives"]`."""
    positive, negative, differs = split_candidates(logits, target, target["negatives"])
    others = ops.where(ops.logical_and(differs, allowed), negative - per_entry(target["log_count"]), MASKED)
    return ops.softplus(ops.logsumexp(others, axis=2) - positive)


def pairwise(logits: Tensor, target: Tensors, negatives: Tensor, allowed: Tensor = True) -> Tensor:
    """Bayesian personalised ranking: the mean of -log sigmoid(target's logit - negative's logit)."""
    positive, negative, differs = split_candidates(logits, target, negatives)
    counted = as_float(ops.logical_and(differs, allowed))
    losses = ops.softplus(negative - per_query(positive)) * counted
    return ops.sum(losses, axis=2) / ops.maximum(ops.sum(counted, axis=2), 1.0)


def balanced(probabilities: Tensor, target: Tensors, negatives: Tensor) -> Tensor:
    """The balanced sampler's loss (DLAN, equation 20): -log a(target) - sum of log(1 - a(negative))."""
    positive, negative, differs = split_candidates(ops.clip(probabilities, 1e-20, 1 - 1e-6), target, negatives)
    return -ops.log(positive) - ops.sum(ops.log1p(-negative) * as_float(differs), axis=2)
