"""What an evaluation asks: which metrics, and under which filters."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import pandas as pd

from dlan_tf.data.preparing.windows import Queries
from dlan_tf.errors import InputError, check_choice
from dlan_tf.evaluation.metrics import WITHOUT_TIME
from dlan_tf.evaluation.predictions import describe, outcomes
from dlan_tf.inference.arguments import FILTERS, Request
from dlan_tf.inference.by_user import ArgumentsByUser
from dlan_tf.limits import MAX_K
from dlan_tf.metrics import kind_and_k, list_length, metric_names
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import SILENT, Progress


class Question:
    """Without filters the model ranks every place. With them, the graph that is served answers, on TensorFlow."""

    def __init__(self, metrics: Iterable[str] | str | None = None, **filters: Any) -> None:
        for name in filters:
            check_choice("argument", name, ["metrics", "with_time", "listings", *FILTERS])
        self.metrics = metric_names(metrics)
        self.filters = {name: value for name, value in filters.items() if value is not None and value is not False}
        # `--against` compares MRR@20, whatever else is asked.
        self._k = max(kind_and_k(name)[1] for name in (*self.metrics, "mrr@20"))
        if self.filters and self._k >= MAX_K:
            raise InputError(f"with filters, a metric's k is under {MAX_K:,}. Received: {self._k:,}.")

    def _fields(self, queries: Queries) -> list[Request]:
        log = queries.encoded.log
        arguments = ArgumentsByUser(log.user_ids.tolist(), None, **self.filters)
        return [arguments.of(user) for user in log.user_ids[log.user[queries.rows]]]

    def asked(self, model: Recommender, queries: Queries) -> Queries:
        """A visit that the filters rule out could be in no list, and so is no query."""
        if not self.filters:
            return queries
        from dlan_tf.evaluation.served import passes

        kept = passes(model, queries, self._fields(queries))
        if not kept.any():
            raise InputError(f"none of the {len(queries):,} held-out check-ins passes the filters. Loosen them.")
        left_out = queries.left_out | {"ruled out by the filters": int((~kept).sum())}
        return dataclasses.replace(queries, rows=queries.rows[kept], left_out=left_out)

    def outcomes(
        self, model: Recommender, queries: Queries, with_time: bool = True, progress: Progress = SILENT, label: str = ""
    ) -> pd.DataFrame:
        if self.filters:
            from dlan_tf.evaluation.served import requests_of, served_outcomes
            from dlan_tf.inference.ranker import Ranker

            requests = progress.bar(
                label, len(queries), "query", requests_of(queries, self._fields(queries), with_time)
            )
            return served_outcomes(Ranker.of(model), queries, requests, self._k)
        batches = progress.bar(
            label, -(-len(queries) // model.query_batch), "batch", queries.batches(model.query_batch)
        )
        return outcomes(model, batches, with_time, list_length(self.metrics))

    def predictions(self, model: Recommender, queries: Queries, progress: Progress, label: str) -> pd.DataFrame:
        """One row a query. Columns that end in `_without_time` are the outcome with the query time withheld."""

        def run(with_time: bool) -> pd.DataFrame:
            frame = self.outcomes(model, queries, with_time, progress, label)
            frame["top_poi_id"] = queries.encoded.place_ids(frame.pop("top_place").to_numpy())
            return frame

        timed = run(True)
        untimed = run(False) if model.uses_query_time else timed
        return pd.concat([describe(queries), timed, untimed.add_suffix(WITHOUT_TIME)], axis=1)
