"""Listings and positions: each use's accuracy beside the counting rule, on visits after the training rows. Prints JSON.

A default `dlan train` gets the first 80% of the log. Validation is the next 10% and test the last, up to 2,000 queries
a use. Without --listings, they are all places of the file, and the log is every second user's, so that many listed
places have no visit. `far off` repeats the uses that have a position, with a fifth of the points five times as far off
as their accuracy says.

example: python -m benchmarks.places dataset_TSMC2014_NYC.txt --out places --part test
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import dlan, parser_for
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.evaluate import unlearned_queries
from dlan_tf.evaluation.uses import USES, Use, score_uses

QUERIES = 2000


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--listings")
    parser.add_argument("--out", type=Path, required=True, help="for the run, which a second call takes as it is")
    parser.add_argument("--part", choices=("validation", "test"), default="validation")
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    if args.listings:
        listings = dlan_tf.read_listings(args.listings)
    else:
        columns = {"latitude": "median", "longitude": "median", "category": "last"}
        listings = log.groupby("poi_id", as_index=False).agg(columns)
        log = log[pd.factorize(log["user_id"], sort=True)[0] % 2 == 0]
    validation, test = log["timestamp"].quantile([0.8, 0.9])
    if not (args.out / "run").exists():
        args.out.mkdir(exist_ok=True)
        log[log["timestamp"] < validation].to_csv(args.out / "visits.csv", index=False)
        listings.to_csv(args.out / "listings.csv", index=False)
        dlan("train", args.out / "visits.csv", "--listings", args.out / "listings.csv", "--out", args.out / "run")

    model = dlan_tf.load_model(args.out / "run")
    later = unlearned_queries(model, log)
    is_test = later.encoded.log.time[later.rows] >= test.timestamp()
    queries = Queries(later.encoded, later.rows[is_test == (args.part == "test")])
    uses = USES | {"new at the door (simulated)": Use(True, 50, "acc@1")}
    uses |= {f"{name}, far off": use._replace(far_off=0.2) for name, use in uses.items() if use.accuracy_m}
    for name, row in score_uses(model, queries, QUERIES, uses).items():
        figures = {who: {key: np.round(value, 3) for key, value in row[who].items()} for who in ("model", "counting")}
        print(json.dumps({name: row | figures}))


if __name__ == "__main__":
    main()
