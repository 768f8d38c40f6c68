"""The figures of a report, all from a run's stored predictions."""

from typing import NamedTuple

import pandas as pd

from dlan_tf.data.columns import USER
from dlan_tf.evaluation.intervals import Difference, Interval, interval, paired_test
from dlan_tf.evaluation.metrics import WITHOUT_TIME, per_query

HEADINGS = {"acc@1": "Acc@1", "acc@5": "Acc@5", "acc@10": "Acc@10", "mrr@20": "MRR@20"}


class Row(NamedTuple):
    label: str
    queries: int
    cells: dict[str, Interval]


class Comparison(NamedTuple):
    """The model and the counters, best first, on the queries that all of them answered."""

    model: list[Row]
    counters: list[Row]
    lead: Difference  # in MRR@20, over the first counter


def _scores(queries: pd.DataFrame, column: str) -> pd.DataFrame:
    """A counter's miss is stored as rank 0, since a missing value there means "not in the sample"."""
    rank = queries[column].astype("Float64")
    return per_query(rank.where(rank > 0))


def _row(label: str, queries: pd.DataFrame, column: str = "rank") -> Row:
    scores = _scores(queries, column)
    return Row(label, len(queries), {name: interval(scores[name], queries[USER]) for name in HEADINGS})


def held_out_rows(predictions: pd.DataFrame, uses_time: bool) -> list[Row]:
    test, validation = (predictions[predictions["part"] == part] for part in ("test", "validation"))
    rows = [
        _row("Test", test),
        _row("Test, revisits", test[~test["first_visit"]]),
        _row("Test, first visits", test[test["first_visit"]]),
        *([_row("Test, time withheld", test, f"rank{WITHOUT_TIME}")] if uses_time else []),
        _row("Validation", validation),
        *([_row("Validation, time withheld", validation, f"rank{WITHOUT_TIME}")] if uses_time else []),
    ]
    return [row for row in rows if row.queries]


def compare_with_counters(test: pd.DataFrame, model: str, uses_time: bool) -> Comparison | None:
    others = (f"rank{WITHOUT_TIME}", f"rank_{model}")
    columns = [column for column in test if column.startswith("rank_") and column not in others]
    sample = test.dropna(subset=columns)
    if not columns or sample.empty:
        return None
    counters = [_row(column.removeprefix("rank_"), sample, column) for column in columns]
    counters.sort(key=lambda row: -row.cells["mrr@20"].mean)
    own = [_row(model, sample)]
    if uses_time:
        own.append(_row(f"{model}, time withheld", sample, f"rank{WITHOUT_TIME}"))
    ours, theirs = (_scores(sample, column)["mrr@20"] for column in ("rank", f"rank_{counters[0].label}"))
    return Comparison(own, counters, paired_test(ours, theirs, sample[USER]))
