"""What a query is worth, given the rank of its target. One formula serves NumPy arrays and Keras's tensors."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from dlan_tf.errors import InputError

# A new kind of metric is one more entry, and then works with any k wherever a metric is named.
GAINS = {
    "acc": lambda rank, xp: xp.ones_like(rank),
    "mrr": lambda rank, xp: 1.0 / rank,
    "ndcg": lambda rank, xp: 1.0 / xp.log2(rank + 1.0),
}
# The share of the public places that are in any query's list. It is no mean over queries, so it has no interval.
COVERAGE = "coverage"

METRICS = ("acc@1", "acc@5", "acc@10", "acc@15", "acc@20", "mrr@20", "ndcg@10")
REPORTED = (*METRICS, f"{COVERAGE}@10")


def metric_names(names: Iterable[str] | str | None) -> tuple[str, ...]:
    """Checks names such as `NDCG@5`, and writes them in lower case. `None` is those that every run reports."""
    if names is None:
        return REPORTED
    kinds, found = [*GAINS, COVERAGE], []
    for name in [names] if isinstance(names, str) else names:
        found.append(str(name).strip().lower())
        if not re.fullmatch(rf"({'|'.join(kinds)})@[1-9]\d{{0,8}}", found[-1]):
            raise InputError(f'unknown metric "{name}". Write one of {", ".join(kinds)}, then @ and k, as in ndcg@5.')
    return tuple(dict.fromkeys(found))


def kind_and_k(name: str) -> tuple[str, int]:
    kind, _, k = name.partition("@")
    return kind, int(k)


def list_length(names: Iterable[str]) -> int:
    """How many of each query's best places these metrics need, besides its target's rank."""
    return max((k for kind, k in map(kind_and_k, names) if kind == COVERAGE), default=1)


def metric_values(name: str, rank: Any, xp: Any = np) -> Any:
    """A metric such as `mrr@20` for each rank, which is a float from 1. `xp` is `numpy` or `keras.ops`."""
    kind, k = kind_and_k(name)
    return xp.where(rank <= k, GAINS[kind](rank, xp), 0.0)
