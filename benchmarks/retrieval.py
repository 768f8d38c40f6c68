"""Retrieval from the spatial index against the exhaustive ranking, with the same weights. Prints JSON, a line a use.

The queries are rows of DATA that RUN has not learned from. With `--places N`, RUN's weights move to a synthetic city
of so many listed places, and the queries are its newest rows. Times are CPU milliseconds a query, in batches.

example: python -m benchmarks.retrieval run checkins.csv
example: python -m benchmarks.retrieval run --places 1000000 --export models/large
"""

import dataclasses
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.data.preparing.windows import WINDOW, Queries
from dlan_tf.evaluation.evaluate import unlearned_queries
from dlan_tf.evaluation.metrics import LISTED, per_query
from dlan_tf.evaluation.served import degrees_of, requests_of, served_outcomes
from dlan_tf.inference.ranker import Ranker
from dlan_tf.models import weights
from dlan_tf.models.recommender import Recommender

USES = {
    "no position": {},
    "somewhere new": {"exclude_visited": 1},
    "at the door": {"accuracy_m": 50},
    "new nearby": {"accuracy_m": 500, "exclude_visited": 1},
    "new within 2 km": {"radius_m": 2000, "exclude_visited": 1},
}


def large_city(model: Recommender, places: int) -> tuple[Recommender, Queries]:
    """Places that nobody has visited fill the listings up, each beside another one."""
    log = dlan_tf.synthetic_city(places // 50, places, 5 * places, seed=1)
    listings = log[log["category"] != "Home"].drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"])
    more = listings.sample(places - len(listings), random_state=0)
    more = more.assign(poi_id=more["poi_id"] + "b", latitude=more["latitude"] + 0.001)
    data = dlan_tf.prepare(log, listings=pd.concat([listings, more]))
    return model.copy(data.catalog, same_city=False), data.held_out["test"]


def with_exact_places(model: Recommender, places: int) -> Recommender:
    constants = vars(model.constants) | {"exact_places": places}
    twin = dlan_tf.DLAN(model.catalog, constants=constants, **dataclasses.asdict(model.settings))
    weights.transfer(model, twin)
    return twin


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("run")
    parser.add_argument("data", nargs="?")
    parser.add_argument("--places", type=int)
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument(
        "--export", type=Path, help="a folder for the model and some histories, for the serving benchmark"
    )
    args = parser.parse_args()
    model = dlan_tf.load_model(args.run)
    if args.places:
        model, queries = large_city(model, args.places)
    else:
        queries = unlearned_queries(model, dlan_tf.read_checkins(args.data))
    queries, models = queries.sample(args.queries), {"index": with_exact_places(model, 0)}
    models["exhaustive"] = with_exact_places(model, len(model.catalog))
    print(json.dumps({"public_places": model.catalog.public, "queries": len(queries)}))
    for use, fields in USES.items():
        noise = np.random.default_rng(0).normal(0, fields.get("accuracy_m", 0) / 1.51 / 111_195, (len(queries), 2))
        has_point = "accuracy_m" in fields or "radius_m" in fields
        points = [{"latitude": y, "longitude": x} if has_point else {} for y, x in degrees_of(queries) + noise]
        requests, figures, lists = list(requests_of(queries, [fields | point for point in points])), {}, []
        for name, each in models.items():
            Ranker.of(each).answer(requests[:1])
            began = time.process_time()
            Ranker.of(each).answer(timed := requests[:64])
            milliseconds = 1000 * (time.process_time() - began) / len(timed)
            frame = served_outcomes(Ranker.of(each), queries, requests, 20)
            figures[name] = {
                "ms": round(milliseconds, 2),
                "mrr@20": round(per_query(frame["rank"])["mrr@20"].mean(), 4),
            }
            lists.append([set(places[:10]) - {-1} for places in frame[LISTED]])
        same = sum(len(ours & theirs) for ours, theirs in zip(*lists, strict=True)) / sum(map(len, lists[1]))
        print(json.dumps({"use": use, "same_top_10": round(same, 4)} | figures), flush=True)
    if args.export:
        dlan_tf.export_saved_model(models["index"], args.export)
        log = queries.encoded.log
        log.where((np.diff(log.user_starts) >= WINDOW)[log.user]).frame().to_parquet(args.export / "histories.parquet")


if __name__ == "__main__":
    main()
