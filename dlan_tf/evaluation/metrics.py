"""The metrics and the calibration, from the outcome of each query. NumPy and pandas alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.metrics import COVERAGE, METRICS, REPORTED, kind_and_k, metric_values

CALIBRATION_BINS = 10
# Each part of a split is reported twice. The same ending marks the columns of the predictions.
WITHOUT_TIME = "_without_time"
# The column of each query's best places, as numbers in the catalog. It is not stored.
LISTED = "listed"


def per_query(rank: pd.Series) -> pd.DataFrame:
    """Each metric of each query. A missing rank is a miss."""
    ranks = rank.to_numpy(float, na_value=np.inf)
    return pd.DataFrame({name: metric_values(name, ranks) for name in METRICS}, rank.index)


def calibration(rank: pd.Series, top_score: pd.Series) -> pd.DataFrame:
    """For each tenth of the top score: how many `queries`, their mean `score`, and the `accuracy` of the top place."""
    frame = pd.DataFrame({"score": top_score.astype(float), "accuracy": per_query(rank)["acc@1"]})
    bins = frame.groupby(np.minimum(top_score * CALIBRATION_BINS // 1, CALIBRATION_BINS - 1))
    return bins.mean().assign(queries=bins.size())


def calibration_error(rank: pd.Series, top_score: pd.Series) -> float:
    bins = calibration(rank, top_score)
    return float(np.average((bins["score"] - bins["accuracy"]).abs(), weights=bins["queries"]))


def summarize(
    predictions: pd.DataFrame, ending: str = "", metrics: Sequence[str] = METRICS, public: int = 0
) -> dict[str, Any]:
    """Coverage needs the number of `public` places."""
    if predictions.empty:
        return {"queries": 0, **dict.fromkeys([*metrics, "calibration_error"])}
    rank = predictions[f"rank{ending}"]

    def value(name: str) -> float:
        kind, k = kind_and_k(name)
        if kind != COVERAGE:
            return float(metric_values(name, rank.to_numpy(float, na_value=np.inf)).mean())
        places = np.unique(np.stack(predictions[LISTED + ending].tolist())[:, :k])
        return float(((places >= 0) & (places < public)).sum() / max(public, 1))

    return {
        "queries": len(rank),
        **{name: value(name) for name in metrics},
        "calibration_error": calibration_error(rank, predictions[f"top_score{ending}"]),
    }


def summarize_parts(
    parts: Mapping[str, pd.DataFrame], public: int, metrics: Sequence[str] = REPORTED
) -> dict[str, dict[str, Any]]:
    endings = ("", WITHOUT_TIME)
    return {
        name + ending: summarize(part, ending, metrics, public) for ending in endings for name, part in parts.items()
    }
