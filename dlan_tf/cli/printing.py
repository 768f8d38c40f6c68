"""Results as text."""

from collections.abc import Mapping
from typing import Any


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """A line for each entry that holds the metrics of some queries."""
    from dlan_tf.evaluation.metrics import METRICS

    print(f"{'':24}{'queries':>8}", *(f"{name:>7}" for name in METRICS))
    for part, values in metrics.items():
        if isinstance(values, Mapping) and values.get("queries"):
            print(f"{part:24}{values['queries']:>8,}", *(f"{values[name]:7.3f}" for name in METRICS))
