"""Recommendations from a model in this process."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from dlan_tf.data.columns import PLACE
from dlan_tf.data.reading.history import read_history
from dlan_tf.errors import InputError
from dlan_tf.inference.explain import Explainer
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Filters, QueryTime, batches, empty_frame, to_frame
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import SILENT, Progress

PART_ROWS = 50_000


def recommend_in_parts(
    model: Recommender,
    check_ins: pd.DataFrame,
    k: int,
    at: QueryTime,
    filters: Filters,
    users: Iterable[str] | None,
    progress: Progress = SILENT,
    explain: bool = False,
) -> Iterator[pd.DataFrame]:
    """`recommend` for clean check-ins, in one or more parts. Everything is checked before the first."""
    catalog = model.catalog
    if filters.category and filters.category not in catalog.categories:
        some = ", ".join(f'"{name}"' for name in catalog.categories[catalog.categories != ""][:5]) or "none at all"
        raise InputError(f'the model knows no category "{filters.category}". Its categories include: {some}.')
    requests = batches(check_ins, k, at, filters, users, model.query_batch, catalog.main_zone)
    explainer = Explainer(model) if explain else None
    function = Ranker.of(model).function(filters.signature_name)
    answers: list[tuple[np.ndarray, ...]] = []
    reasons: list[pd.DataFrame] = []

    def part() -> pd.DataFrame:
        frame = to_frame(*map(np.concatenate, zip(*answers, strict=True))) if answers else empty_frame()
        frame = describe_places(model, frame)
        if explainer:
            frame = frame.join(pd.concat(reasons or [explainer.no_rows()], ignore_index=True))
        answers.clear()
        reasons.clear()
        return frame

    total = len(users) if isinstance(users, list) else check_ins.attrs["summary"]["users"]
    with progress.bar("Recommending", total, "user") as bar:
        for inputs in requests:
            if len(answers) * model.query_batch * k >= PART_ROWS:
                yield part()
            outputs = function(**{name: tf.constant(values) for name, values in inputs.items()})
            answers.append((inputs["user_id"], outputs["poi_ids"].numpy(), outputs["scores"].numpy()))
            if explainer:
                reasons.append(explainer.columns(inputs, *answers[-1][1:]))
            bar.update(len(inputs["user_id"]))
    yield part()


def describe_places(model: Recommender, recommendations: pd.DataFrame) -> pd.DataFrame:
    """Adds what the catalog knows of each place. That is nothing for one that opened after training."""
    return recommendations.join(model.catalog.places, on=PLACE)


def recommend(
    model: Recommender,
    history: Any,
    k: int = 10,
    at: QueryTime = None,
    *,
    users: Iterable[str] | None = None,
    near: tuple[float, float] | None = None,
    radius_km: float = 0,
    category: str = "",
    exclude_visited: bool = False,
    exclude: Sequence[str] = (),
    explain: bool = False,
) -> pd.DataFrame:
    """The `k` likeliest next places of each user: `user_id`, `rank`, `poi_id`, `score`, and the place's own columns.

    Args:
        model: Any model of this package.
        history: Check-ins with `user_id`, `poi_id` and `timestamp`, in any form that `read_checkins` takes.
        k: How many places for each user.
        at: When the next visit happens: Unix seconds, `"now"`, a text or a datetime, which is in the model's main time
            zone unless it names one. `None` is "whenever that is".
        users: Whom to answer, with or without check-ins. By default, everyone in `history`.
        near, radius_km, category, exclude_visited, exclude: See `Filters`.
        explain: Adds why: each score's `revisit_share` and `discovery_share`, the `distance_km` from the last known
            place, the number of `visits`, the three that weigh most (`visit_1`, `visit_1_share`, ...), and the query's
            chances before any filter, `query_revisit`, `query_discovery` and `query_elsewhere`. A model that has no
            such terms refuses.
    """
    filters = Filters(near, radius_km, category, exclude_visited, exclude)
    check_ins = read_history(history, model.catalog)
    return pd.concat(recommend_in_parts(model, check_ins, k, at, filters, users, explain=explain), ignore_index=True)
