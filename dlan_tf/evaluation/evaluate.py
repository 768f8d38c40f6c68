"""Scores a model on rows that it has not learned from."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.protocols import visits
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.data.reading.history import read_history
from dlan_tf.errors import InputError
from dlan_tf.evaluation.intervals import compared
from dlan_tf.evaluation.metrics import summarize, summarize_parts
from dlan_tf.evaluation.questions import Question
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import Progress


def affordable_queries(model: Recommender) -> int:
    """How many queries of a part are scored by default: all of an ordinary log's, and a sample of a huge one's."""
    return int(np.clip(4e9 // model.scan_size, 2_000, 50_000))


def score_parts(
    model: Recommender, parts: Mapping[str, Queries], question: Question, max_queries: int | None, progress: Progress
) -> dict[str, pd.DataFrame]:
    """The predictions for each part, indexed by their rows in the sorted log."""
    most = affordable_queries(model) if max_queries is None else max_queries
    predictions = {}
    for name, queries in parts.items():
        sample = queries.sample(most)
        if len(sample) < len(queries):
            progress.note(f"Scoring a sample of {len(sample):,} of the {len(queries):,} {name} queries.")
        predictions[name] = question.predictions(model, sample, progress, f"Scoring {name}").set_axis(sample.rows)
    return predictions


def later_queries(model: Recommender, log: SortedCheckIns) -> Queries:
    return Queries.of(Encoded.of(log, model.catalog), np.flatnonzero(log.time > model.trained_until))


def unlearned_queries(model: Recommender, check_ins: CheckIns | pd.DataFrame) -> Queries:
    """Each check-in after `model.trained_until`, with the user's earlier ones as its history."""
    if len(check_ins):
        queries = later_queries(model, visits(SortedCheckIns.of(check_ins), model.catalog.merges_stays or None).log)
        if len(queries):
            return queries
    raise InputError(
        f"no check-in is later than {iso(model.trained_until)}, up to which the model has learned. "
        "Give a log that goes on past then; a run's own held-out figures are in its metrics.json."
    )


def evaluate_log(
    model: Recommender,
    check_ins: CheckIns | pd.DataFrame,
    other: Recommender | None,
    since: int | None,
    question: Question,
    max_queries: int | None,
    progress: Progress,
) -> dict[str, Any]:
    """All that `dlan evaluate` prints. With an `other` model, the queries are rows that neither has learned from."""
    from dlan_tf.evaluation.uses import score_uses  # it needs TensorFlow

    queries, learned = (
        unlearned_queries(model, check_ins),
        max(x.trained_until for x in (model, other) if x is not None),
    )
    if since is not None and since <= learned:
        raise InputError(
            f"--since must be after {iso(learned)}, up to which a model has learned. Received: {iso(since)}."
        )
    start, log = learned + 1 if since is None else since, queries.encoded.log
    queries = dataclasses.replace(queries, rows=queries.rows[log.time[queries.rows] >= start])
    if not len(queries):
        raise InputError(f"no check-in is at {iso(start)} or later. Give a log that goes on past then.")
    queries = question.asked(model, queries)
    parts = score_parts(model, {"test": queries}, question, max_queries, progress)
    metrics: dict[str, Any] = summarize_parts(parts, model.catalog.public, question.metrics)
    metrics["left_out_queries"] = {"test": queries.left_out}
    if other is not None:
        rows = parts["test"].index.to_numpy()
        ranks = question.outcomes(other, Queries(Encoded.of(log, other.catalog), rows))["rank"]
        metrics["against"] = compared(parts["test"]["rank"], ranks, log.user[rows])
    return metrics | ({} if model.catalog.ranks_all or question.filters else {"uses": score_uses(model, queries)})


def evaluate(
    model: Recommender,
    data: Any,
    *,
    metrics: Iterable[str] | None = None,
    with_time: bool = True,
    listings: Any = None,
    **filters: Any,
) -> dict[str, Any]:
    """Returns `queries`, each metric and `calibration_error`, ranking the whole catalog.

    Args:
        model: Any model of this package.
        data: `validation` or `test` of the `prepare` that gave the model its catalog. Or a log, in any form that
            `read_checkins` takes: its rows after `model.trained_until` are then the queries.
        metrics: `acc`, `mrr`, `ndcg` or `coverage` at any k, as in `"ndcg@5"`. By default, those that a run reports.
        with_time: Whether the model is told when each visit happens.
        listings: Newer listings, in place of the model's own. Visits to other places are then no queries.
        filters: Those of `recommend`, such as `exclude_visited=True`. Visits that they rule out are no queries.
    """
    question = Question(metrics, **filters)
    trained, model = model, model if listings is None else model.served(listings)
    queries = getattr(data, "queries", None)
    if isinstance(queries, Queries):
        trained.catalog.check_windows(queries.encoded.catalog.fingerprint)
        if listings is not None:
            encoded = Encoded.of(queries.encoded.log, model.catalog)
            encoded = dataclasses.replace(encoded, remembered=queries.encoded.remembered)
            queries = Queries.of(encoded, queries.rows, fair=False)
    elif isinstance(getattr(data, "element_spec", None), tuple):
        raise InputError("these are training windows, or changed ones. Pass `data.validation` or `data.test` as it is.")
    else:
        queries = unlearned_queries(model, read_history(data, model.catalog))
    outcomes = question.outcomes(model, question.asked(model, queries), with_time)
    return summarize(outcomes, metrics=question.metrics, public=model.catalog.public)
