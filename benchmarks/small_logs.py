"""The starter against training anew, on small logs: all rows of a few users of DATA. Prints MRR@20 as JSON.

The logs of one size share no user, and each has its own seed. With several starters, the logs take them in turn.

example: python -m benchmarks.small_logs dataset_TSMC2014_NYC.txt --rows 2000 --logs 12
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.evaluation.intervals import compared
from dlan_tf.models.dlan.starter import FILE, Starter
from dlan_tf.runs.training.new_run import NewRun
from dlan_tf.training.job import Job


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--logs", type=int, default=12)
    parser.add_argument("--starters", type=Path, nargs="+", default=[FILE], help="files of benchmarks.starter")
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    sizes = log["user_id"].value_counts().sort_index().sample(frac=1, random_state=0)
    number = log["user_id"].map(sizes.cumsum() // args.rows)
    frames = []
    for seed, own in enumerate(np.unique(number)[: args.logs]):
        data, starter = dlan_tf.prepare(log[number == own]), Starter.load(args.starters[seed % len(args.starters)])
        starts = {"anew": ("dlan", True), "fine-tuned": (starter, True), "no fit": (starter, False)}
        runs = {name: NewRun(data, start, {}, fits) for name, (start, fits) in starts.items()}
        scored = {name: run.fit_and_score(Job(seed=seed), 0).predictions for name, run in runs.items()}
        frames.append(scored["anew"].assign(**{name: queries["rank"] for name, queries in scored.items()}))
    for part, queries in pd.concat(frames, ignore_index=True).groupby("part"):
        for name in ("fine-tuned", "no fit"):
            figures = compared(queries[name], queries["anew"], queries["user_id"])
            print(json.dumps({"part": part, "starter": name} | {key: round(x, 4) for key, x in figures.items()}))


if __name__ == "__main__":
    main()
