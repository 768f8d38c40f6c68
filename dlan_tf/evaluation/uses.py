"""How good the lists are for each thing that an app asks, through the very graph that is served."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dlan_tf.data.columns import USER
from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.intervals import interval
from dlan_tf.evaluation.metrics import calibration_error
from dlan_tf.evaluation.predictions import describe
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Histories, in_batches
from dlan_tf.metrics import metric_values
from dlan_tf.models.baselines.visits_and_visitors import VisitsAndVisitors
from dlan_tf.models.recommender import Recommender

USE_QUERIES = 500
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
    log, catalog = queries.encoded.log, model.catalog
    histories, is_first = Histories(log), describe(queries)["first_visit"].to_numpy()
    rankers = {"model": Ranker.of(model), "counting": Ranker.of(VisitsAndVisitors(catalog))}
    # The place's position is the catalog's, or else the row's own.
    place = queries.encoded.place
    degrees = np.c_[queries.encoded.sent["sent_latitude"], queries.encoded.sent["sent_longitude"]].astype(float)
    known = queries.rows[place[queries.rows] < len(catalog)]
    degrees[known] = np.c_[catalog.latitude, catalog.longitude][place[known]]

    found = {}
    for name, use in uses.items():
        rows = queries.rows if use.first_visits is None else queries.rows[is_first == use.first_visits]
        rows = Queries(queries.encoded, rows[degrees[rows].any(axis=1) | (not use.accuracy_m)]).sample(most).rows
        if not len(rows):
            continue
        users, requests = log.user_ids[log.user[rows]], []
        for row, user, point in zip(rows, users, _noisy(degrees[rows], use), strict=True):
            request = {
                USER: user,
                "query_time": int(log.time[row]),
                "k": K + 1,
                "exclude_visited": int(bool(use.first_visits)),
            }
            if use.accuracy_m:
                request |= {"latitude": point[0], "longitude": point[1], "accuracy_m": use.accuracy_m}
            requests.append(histories.add_to(request, row - log.step[row], row - log.tied_before[row]))
        targets = np.array([poi_id.encode() for poi_id in log.place_ids[log.place[rows]]], object)
        found[name] = {"queries": len(rows), "metric": use.metric}
        for who, ranker in rankers.items():
            poi_ids, scores = map(np.concatenate, zip(*map(ranker.answer, in_batches(requests, 256)), strict=True))
            score = (scores * (poi_ids == targets[:, None])).sum(axis=1, keepdims=True)
            rank = np.where(score[:, 0] > 0, (scores >= score).sum(axis=1), np.inf)
            listed = catalog.place_ids[: catalog.public].isin([x.decode() for x in set(poi_ids[:, :K].ravel())])
            found[name][who] = interval(metric_values(use.metric, rank), users)._asdict() | {
                "calibration_error": calibration_error(pd.Series(rank), pd.Series(scores[:, 0])),
                "coverage@10": float(listed.sum() / max(catalog.public, 1)),
            }
    return found


def _noisy(degrees: np.ndarray, use: Use) -> list[list[float]]:
    generator = np.random.default_rng(0)
    sigma = np.degrees(use.accuracy_m / 1000 / SIGMAS_IN_ACCURACY / EARTH_RADIUS_KM)
    north, east = generator.normal(0, sigma, (2, len(degrees))) * np.where(
        generator.random(len(degrees)) < use.far_off, 5, 1
    )
    longitude = degrees[:, 1] + east / np.cos(np.radians(degrees[:, 0]))
    return np.c_[(degrees[:, 0] + north).clip(-90, 90), (longitude + 180) % 360 - 180].tolist()
