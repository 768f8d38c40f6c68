"""What a query is worth, given the rank of its target. One formula serves NumPy arrays and Keras's tensors."""

from typing import Any

import numpy as np

METRICS = ("acc@1", "acc@5", "acc@10", "acc@15", "acc@20", "mrr@20")
_GAINS = {"acc": lambda rank, xp: xp.ones_like(rank), "mrr": lambda rank, xp: 1.0 / rank}


def metric_values(name: str, rank: Any, xp: Any = np) -> Any:
    """A metric such as `mrr@20` for each rank, which is a float from 1. `xp` is `numpy` or `keras.ops`."""
    kind, _, k = name.partition("@")
    return xp.where(rank <= int(k), _GAINS[kind](rank, xp), 0.0)
