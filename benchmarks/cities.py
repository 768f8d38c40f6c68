"""How the defaults are chosen: validation figures over several logs and seeds. Prints JSON, a line a log.

A change stays if it helps on three cities of four, by more than the seeds differ. Test is never scored here.

example: python -m benchmarks.cities tky_sample.txt singapore.csv gowalla_new_york.txt --set id_vectors=100000
example: python -m benchmarks.cities dataset_TSMC2014_NYC.txt --protocol trajectory
"""

import json

import keras
import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.cli.train_options import add_settings
from dlan_tf.data.preparing.prepared import Prepared
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.metrics import per_query
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models import weights
from dlan_tf.models.recommender import Recommender
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

QUERIES = 6000


def known_places_after_training(data: Prepared) -> dict[str, Queries]:
    """Under `trajectory`, every row of each period at a known place. The trajectories' ends are too few."""
    log = data.split.log
    later = ~data.split.train & (data.encoded.place < len(data.catalog)) & (log.step > 0)
    is_test = log.time > log.time[data.split.validation].max()
    periods = {"validation": later & ~is_test, "test": later & is_test}
    return {part: Queries(data.encoded, np.flatnonzero(rows)) for part, rows in periods.items()}


def figures(model: Recommender, queries: Queries) -> dict[str, float]:
    timed, untimed = (outcomes(model, queries.batches(), with_time) for with_time in (True, False))
    return {
        "mrr@20": per_query(timed["rank"])["mrr@20"].mean(),
        "without time": per_query(untimed["rank"])["mrr@20"].mean(),
        "loss": -np.log(timed["score"][timed["score"] > 0]).mean(),
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--protocol", default="time")
    parser.add_argument("--seeds", type=int, default=3)
    add_settings(parser)
    args = parser.parse_args()
    for log in args.logs:
        data, seeds = dlan_tf.prepare(log, args.protocol), []
        parts = known_places_after_training(data) if args.protocol == "trajectory" else data.held_out
        model = dlan_tf.DLAN(data.catalog, **dict(args.set))
        for seed in range(args.seeds):  # one model takes each seed's first values, and is compiled once
            keras.utils.set_random_seed(seed)
            weights.transfer(dlan_tf.DLAN(data.catalog, **dict(args.set)), model)
            fit(model, *data.learned, Job(seed=seed))
            seeds.append(figures(model, parts["validation"].sample(QUERIES)))
        print(json.dumps({log: pd.DataFrame(seeds).astype(float).agg(["mean", "std"]).round(4).to_dict()}), flush=True)


if __name__ == "__main__":
    main()
