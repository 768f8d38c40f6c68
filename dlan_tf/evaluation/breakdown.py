"""Where a model is good: its metrics by kind of visit and by length of history, beside a counting baseline's."""

from typing import Any

import pandas as pd

from dlan_tf.data.columns import USER
from dlan_tf.evaluation.intervals import Interval, interval
from dlan_tf.evaluation.metrics import per_query

HISTORY_LENGTHS = {"under 10": (0, 9), "10 to 49": (10, 49), "50 to 199": (50, 199), "200 or more": (200, 2**31)}


def by_kind(queries: pd.DataFrame) -> dict[str, pd.DataFrame]:
    first, repeat = queries["first_visit"], queries["repeat"]
    kinds = {"repeats of the last place": repeat, "other revisits": ~repeat & ~first, "first visits": first}
    return {kind: queries[chosen] for kind, chosen in kinds.items()}


def scores(queries: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each metric of each query. A baseline's miss is stored as rank 0, since a missing one means "not sampled"."""
    rank = queries[column].astype("Float64")
    return per_query(rank.where(rank > 0))


def intervals(queries: pd.DataFrame, column: str) -> dict[str, Interval]:
    users = pd.factorize(queries[USER])[0]
    return {name: interval(values, users) for name, values in scores(queries, column).items()}


def breakdown(test: pd.DataFrame, counter: str) -> dict[str, Any]:
    """For each group of queries: their number, and each metric's `mean`, `low` and `high` for the model and counter."""
    lengths = {f"history {name}": test[test["history_length"].between(*ends)] for name, ends in HISTORY_LENGTHS.items()}
    return {
        group: {
            "queries": len(queries),
            **{
                who: {name: ends._asdict() for name, ends in intervals(queries, column).items()}
                for who, column in (("model", "rank"), ("counter", f"rank_{counter}"))
            },
        }
        for group, queries in {"all": test, **by_kind(test), **lengths}.items()
        if len(queries)
    }
