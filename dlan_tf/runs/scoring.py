"""Scores a trained model on held-out queries, and makes a `Run` of the outcome."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dlan_tf.data.windows import Queries
from dlan_tf.evaluation.evaluate import score_parts
from dlan_tf.evaluation.metrics import summarize_parts
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.registry import COUNTERS, create_model
from dlan_tf.progress import Progress
from dlan_tf.runs.folder import FORMAT_VERSION, Run
from dlan_tf.training.checkpoint import Curve
from dlan_tf.versions import versions

COUNTER_QUERIES = 1000


def score(
    model: Recommender, held_out: Mapping[str, Queries], curve: Curve, seed: int, most: int | None, progress: Progress
) -> Run:
    parts = score_parts(model, held_out, most, progress)
    metrics = {
        **summarize_parts(parts),
        "replicas": 1,
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "protocol": "time",
        "seed": seed,
        "settings": dataclasses.asdict(model.settings),
        "uses_query_time": model.uses_query_time,
        "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
        "held_out_queries": {name: len(queries) for name, queries in held_out.items()},
        "epochs": curve,
        "versions": versions(),
    }
    run = Run(metrics, pd.concat([part.assign(part=name) for name, part in parts.items()]))
    run.model = model
    return run


def add_counters(run: Run, test: Queries) -> None:
    """Adds each counter's rank, 0 for a miss, for a sample of the test queries: a figure needs something to beat."""
    most = min(COUNTER_QUERIES, run.metrics["test"]["queries"], 10**8 // len(run.model.catalog) + 100)
    sample = test.sample(most)
    for name in COUNTERS if len(sample) else ():
        counter = create_model(name, run.model.catalog)
        counter.compile(jit_compile=False)
        ranks = outcomes(counter, sample.batches(counter.query_batch))["rank"]
        run.predictions[f"rank_{name}"] = ranks.fillna(0).set_axis(sample.rows)
    run.predictions = run.predictions.reset_index(drop=True)
