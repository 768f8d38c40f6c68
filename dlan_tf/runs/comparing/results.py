"""From each model's runs to `results.json`: means over seeds, intervals, and a paired test against one of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.columns import USER
from dlan_tf.evaluation.intervals import holm, interval, paired_test
from dlan_tf.evaluation.metrics import WITHOUT_TIME, per_query
from dlan_tf.metrics import METRICS
from dlan_tf.runs.folder import Run

Results = dict[str, dict[str, Any]]

DECIDING_METRIC = "mrr@20"
ENDINGS = ("", WITHOUT_TIME)
_PARTS = {part + ending: (part, ending) for ending in ENDINGS for part in ("validation", "test")}
_SHARED = ("replicas", "protocol", "settings", "uses_query_time", "parameters", "versions")
_COSTS = ("training_seconds", "cpu_seconds")


def results_of(runs: Mapping[str, Sequence[Run]], against: str | None = None) -> Results:
    """Each model's entry, from its runs on the same queries.

    `against` names the model that the others are tested against. By default it is the best on validation: the best
    on test would owe part of its lead to having been picked there.
    """
    results = {label: _means(seeds) for label, seeds in runs.items()}
    for ending in ENDINGS if runs else ():
        part = f"test{ending}"
        scores = {label: _scores(seeds, "test", ending) for label, seeds in runs.items()}
        users = next(iter(scores.values()))[USER]
        validation = {label: result[f"validation{ending}"][DECIDING_METRIC] for label, result in results.items()}
        best = against if against and against in runs else max(validation, key=validation.__getitem__)
        tests = {
            label: paired_test(frame[DECIDING_METRIC], scores[best][DECIDING_METRIC], users)
            for label, frame in scores.items()
        }
        others = [label for label in runs if label != best]
        adjusted = dict(zip(others, holm([tests[label].p_value for label in others]).tolist(), strict=True))
        for label, result in results.items():
            result["intervals"][part] = {name: list(interval(scores[label][name], users)[1:]) for name in METRICS}
            result["paired_test"][part] = {
                "against": best,
                "metric": DECIDING_METRIC,
                "difference": tests[label].mean,
                "interval": [tests[label].low, tests[label].high],
                "p_value": tests[label].p_value,
                "holm_p_value": adjusted.get(label, 1.0),
            }
    return results


def _means(runs: Sequence[Run]) -> dict[str, Any]:
    seeds = [run.metrics for run in runs]
    parts = {
        part: pd.DataFrame([seed[part] for seed in seeds]).mean().to_dict()
        | _scores(runs, name, ending)[list(METRICS)].mean().to_dict()  # a kept run may be older than a metric
        | {"queries": seeds[0][part]["queries"]}
        for part, (name, ending) in _PARTS.items()
    }
    return {
        **parts,
        **{name: seeds[0][name] for name in _SHARED},
        **{name: float(np.mean([seed[name] for seed in seeds])) for name in _COSTS},
        "history": seeds[0].get("history", "all"),
        "intervals": {},
        "paired_test": {},
        "seeds": [
            {"seed": number, "epochs": len(seed["epochs"]), **{part: seed[part][DECIDING_METRIC] for part in _PARTS}}
            for number, seed in enumerate(seeds)
        ],
    }


def _scores(runs: Sequence[Run], name: str, ending: str) -> pd.DataFrame:
    """Each query's user, and its metrics averaged over the seeds."""
    parts = [run.predictions[run.predictions["part"] == name] for run in runs]
    means = np.mean([per_query(part[f"rank{ending}"]) for part in parts], axis=0)
    return pd.DataFrame(means, columns=METRICS).assign(**{USER: parts[0][USER].to_numpy()})
