"""The figures of a report, all from a run's stored predictions."""

from typing import NamedTuple

import pandas as pd

from dlan_tf.data.columns import USER
from dlan_tf.evaluation.breakdown import by_kind, intervals, scores
from dlan_tf.evaluation.intervals import Difference, Interval, paired_test
from dlan_tf.evaluation.metrics import WITHOUT_TIME

HEADINGS = {"acc@1": "Acc@1", "acc@5": "Acc@5", "acc@10": "Acc@10", "mrr@20": "MRR@20"}


class Row(NamedTuple):
    label: str
    queries: int
    cells: dict[str, Interval]


class Comparison(NamedTuple):
    """The counting baselines on the queries that all of them answered, and the model against the best on all."""

    counters: list[Row]  # best first
    best: float  # its MRR@20
    lead: Difference


def _row(label: str, queries: pd.DataFrame, column: str = "rank") -> Row:
    return Row(
        label, len(queries), {name: ends for name, ends in intervals(queries, column).items() if name in HEADINGS}
    )


def held_out_rows(predictions: pd.DataFrame, uses_time: bool) -> list[Row]:
    test, validation = (predictions[predictions["part"] == part] for part in ("test", "validation"))
    rows = [
        _row("Test", test),
        *(_row(f"Test, {kind}", queries) for kind, queries in by_kind(test).items()),
        *([_row("Test, time withheld", test, f"rank{WITHOUT_TIME}")] if uses_time else []),
        _row("Validation", validation),
        *([_row("Validation, time withheld", validation, f"rank{WITHOUT_TIME}")] if uses_time else []),
    ]
    return [row for row in rows if row.queries]


def compare_with_counting(test: pd.DataFrame, model: str) -> Comparison | None:
    others = (f"rank{WITHOUT_TIME}", f"rank_{model}")
    columns = [column for column in test if column.startswith("rank_") and column not in others]
    sample = test.dropna(subset=columns)
    if not columns or sample.empty:
        return None
    counters = [_row(column.removeprefix("rank_"), sample, column) for column in columns]
    counters.sort(key=lambda row: -row.cells["mrr@20"].mean)
    best = f"rank_{counters[0].label}"
    asked = test.dropna(subset=best)
    ours, theirs = (scores(asked, column)["mrr@20"] for column in ("rank", best))
    return Comparison(counters, theirs.mean(), paired_test(ours, theirs, asked[USER]))
