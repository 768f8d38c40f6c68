"""How good the lists are for each thing that an app asks, through the very graph that is served."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.intervals import interval
from dlan_tf.evaluation.metrics import per_query, summarize
from dlan_tf.evaluation.served import degrees_of, requests_of, served_outcomes
from dlan_tf.inference.arguments import Request
from dlan_tf.inference.ranker import Ranker
from dlan_tf.metrics import COVERAGE
from dlan_tf.models.baselines.visits_and_visitors import VisitsAndVisitors
from dlan_tf.models.recommender import Recommender

USE_QUERIES = 500
# For each query that is wanted, so many are looked at.
_MOST_LOOKED_AT = 1000
K = 10
# A round Gaussian has 68% of its points within this many standard deviations.
SIGMAS_IN_ACCURACY = 1.51


class Use(NamedTuple):
    first_visits: bool | None  # which queries: first visits, revisits or all
    accuracy_m: int
    metric: str
    far_off: float = 0.0  # the share of points that are five times as far off as their accuracy says


USES = {
    "usual places": Use(False, 0, "acc@1"),
    "new places": Use(True, 0, "acc@10"),
    "at the door (simulated)": Use(None, 50, "acc@1"),
    "new nearby (simulated)": Use(True, 500, "acc@10"),
}


def score_uses(
    model: Recommender, queries: Queries, most: int = USE_QUERIES, uses: Mapping[str, Use] = USES
) -> dict[str, Any]:
    """For each use: its `metric` on a sample of `queries`, for the `model` and for `counting`.

    Each of the two has the metric's `mean`, `low` and `high`, the top score's `calibration_error`, and `coverage@10`:
    the share of the public places that are in any list. A position is the place's own plus Gaussian noise.
    """
    log, queries = queries.encoded.log, queries.sample(_MOST_LOOKED_AT * most)
    is_first, degrees = log.is_first_visit[queries.rows], degrees_of(queries)
    own = Ranker(model)  # and not the model's own, which would keep a large catalog's look-ups in memory
    rankers, found = {"model": own, "counting": Ranker(VisitsAndVisitors(model.catalog), own.tables)}, {}
    for name, use in uses.items():
        fits = (degrees.any(axis=1) | (not use.accuracy_m)) & (use.first_visits is None or is_first == use.first_visits)
        asked = Queries(queries.encoded, queries.rows[fits]).sample(most)
        if not len(asked):
            continue
        fields: list[Request] = [{"exclude_visited": int(bool(use.first_visits))}] * len(asked)
        if use.accuracy_m:
            points = _noisy(degrees_of(asked), use)
            fields = [fields[0] | {"latitude": y, "longitude": x, "accuracy_m": use.accuracy_m} for y, x in points]
        requests = list(requests_of(asked, fields))
        found[name] = {"queries": len(asked), "metric": use.metric}
        for who, ranker in rankers.items():
            frame = served_outcomes(ranker, asked, requests, K)
            figures = summarize(frame, metrics=[f"{COVERAGE}@{K}"], public=model.catalog.public)
            del figures["queries"]
            found[name][who] = interval(per_query(frame["rank"])[use.metric], log.user[asked.rows])._asdict() | figures
    return found


def _noisy(degrees: np.ndarray, use: Use) -> list[list[float]]:
    generator = np.random.default_rng(0)
    sigma = np.degrees(use.accuracy_m / 1000 / SIGMAS_IN_ACCURACY / EARTH_RADIUS_KM)
    north, east = generator.normal(0, sigma, (2, len(degrees))) * np.where(
        generator.random(len(degrees)) < use.far_off, 5, 1
    )
    longitude = degrees[:, 1] + east / np.cos(np.radians(degrees[:, 0]))
    return np.c_[(degrees[:, 0] + north).clip(-90, 90), (longitude + 180) % 360 - 180].tolist()
