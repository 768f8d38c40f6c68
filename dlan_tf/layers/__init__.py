"""Keras layers, in `keras.ops` alone. Those named here take plain arguments, and sequences of any length."""

import importlib
import re
from typing import Any

__all__ = ["AttentionMatching", "CheckInEmbedding", "Embedding", "FeatureDense", "GatedSum", "InterpolatedMatrices"]
__all__ += ["IntervalAttention", "IntervalBias", "PairNetwork", "SkipCell", "SpatioTemporalLSTM", "UserSimilarity"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dlan_tf.layers' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{re.sub('(?<=[a-z])(?=[A-Z])', '_', name).lower()}"), name)
