"""The starter against training anew, on small logs: all rows of a few users of DATA. Prints MRR@20 as JSON.

The logs of one size share no user, and each has its own seed.

example: python -m benchmarks.small_logs dataset_TSMC2014_NYC.txt --rows 2000 --logs 12 --part test
"""

import json

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.evaluation.intervals import compared
from dlan_tf.models.dlan.starter import Starter
from dlan_tf.runs.training.new_run import NewRun
from dlan_tf.training.job import Job


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--logs", type=int, default=12)
    parser.add_argument("--part", choices=("validation", "test"), default="validation")
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    sizes = log["user_id"].value_counts().sort_index().sample(frac=1, random_state=0)
    number = log["user_id"].map(sizes.cumsum() // args.rows)
    starts = {"anew": ("dlan", True), "fine-tuned": (Starter.load(), True), "no fit": (Starter.load(), False)}
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in starts}
    for seed, own in enumerate(np.unique(number)[: args.logs]):
        data = dlan_tf.prepare(log[number == own])
        data.held_out["validation" if args.part == "test" else "test"] = data.held_out[args.part].sample(1)
        for name, (start, fits) in starts.items():
            predictions = NewRun(data, start, {}, fits).fit_and_score(Job(seed=seed), 0).predictions
            parts[name].append(predictions[predictions["part"] == args.part])
    anew, *others = (pd.concat(frames, ignore_index=True) for frames in parts.values())
    for name, queries in zip(list(parts)[1:], others, strict=True):
        print(json.dumps({name: compared(queries["rank"], anew["rank"], anew["user_id"])}))


if __name__ == "__main__":
    main()
