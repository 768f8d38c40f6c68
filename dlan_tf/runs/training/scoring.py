"""Scores a trained model on held-out queries, and makes a `Run` of the outcome."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.breakdown import breakdown
from dlan_tf.evaluation.evaluate import score_parts
from dlan_tf.evaluation.metrics import LISTED, WITHOUT_TIME, per_query, summarize_parts
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.evaluation.questions import Question
from dlan_tf.evaluation.uses import USE_QUERIES, score_uses
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.registry import COUNTING_BASELINES, create_model
from dlan_tf.runs.folder import FORMAT_VERSION, Run
from dlan_tf.training.checkpoint import Curve
from dlan_tf.training.job import Job
from dlan_tf.versions import versions

COUNTING_QUERIES = 1000
# So few are ranked sooner than a graph is traced.
EAGER_QUERIES = 256


def score(model: Recommender, held_out: Mapping[str, Queries], curve: Curve, job: Job, most: int | None) -> Run:
    parts = score_parts(model, held_out, Question(), most, job.progress)
    metrics = {
        **summarize_parts(parts, model.catalog.public),
        "replicas": 1,
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "protocol": "time",
        "seed": job.seed,
        "settings": dataclasses.asdict(model.settings),
        "uses_query_time": model.uses_query_time,
        "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
        "held_out_queries": {name: len(queries) for name, queries in held_out.items()},
        "left_out_queries": {name: queries.left_out for name, queries in held_out.items()},
        "epochs": curve,
        "versions": versions(),
    }
    kept = [part.drop(columns=[LISTED, LISTED + WITHOUT_TIME]).assign(part=name) for name, part in parts.items()]
    run = Run(metrics, pd.concat(kept or [pd.DataFrame({"part": pd.Series([], dtype=str)})]))
    run.model = model
    return run


def add_counting_baselines(run: Run, test: Queries, uses: bool = True) -> None:
    """A figure needs something to beat. Each baseline ranks a sample of the test queries, and the best all of them."""

    def add(baseline: Recommender, queries: Queries) -> float:
        size = min(baseline.largest_query_batch, len(queries)) if baseline.run_eagerly else baseline.query_batch
        ranks = outcomes(baseline, queries.batches(size))["rank"]
        run.predictions[f"rank_{baseline.name}"] = ranks.fillna(0).set_axis(queries.rows)
        return per_query(ranks)["mrr@20"].mean()

    if scored := run.metrics["test"]["queries"]:
        sample = test.sample(min(COUNTING_QUERIES, scored, 10**8 // len(run.model.catalog) + 100))
        baselines = [create_model(name, run.model.catalog) for name in COUNTING_BASELINES]
        for baseline in baselines:
            baseline.compile(jit_compile=False, run_eagerly=scored <= EAGER_QUERIES)
        best = max(baselines, key=lambda baseline: add(baseline, sample))
        if len(sample) < scored:
            add(best, test.sample(scored))
        queries = run.predictions[run.predictions["part"] == "test"]
        run.metrics |= {"best_counter": best.name, "breakdown": breakdown(queries, best.name)}
        if uses and not run.model.catalog.ranks_all:
            run.metrics["uses"] = score_uses(run.model, test, min(USE_QUERIES, len(sample)))
