"""The one search that every baseline gets: two sizes by two learning rates, with epochs by early stopping. Prints JSON.

It chooses by validation MRR under the protocol `paper`, and does not look at test. The runs are kept in `--out`, where
`dlan study` finds those of the winners.

example: python -m benchmarks.baselines_search foursquare_nyc --out study
"""

import argparse
import itertools
import json
from typing import Any

import dlan_tf
from dlan_tf.models.registry import BASELINES
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing.entries import Entry
from dlan_tf.runs.comparing.run_cache import RunCache

SIZES, LEARNING_RATES = (32, 64), (0.005, 0.02)


def search(cache: RunCache, model: str) -> dict[str, Any]:
    trials = []
    for d, rate in itertools.product(SIZES, LEARNING_RATES):
        metrics = cache.run(Entry.of(f"{model}:d={d}:learning_rate={rate}"), seed=0).metrics
        curve = [round(epoch["val_mrr@20"], 4) for epoch in metrics["epochs"]]
        mrr = round(metrics["validation"]["mrr@20"], 4)
        trials.append({"d": d, "learning_rate": rate, "validation_mrr@20": mrr, "by_epoch": curve})
    best = max(trials, key=lambda trial: trial["validation_mrr@20"])
    return {"best": {name: best[name] for name in ("d", "learning_rate")}, "trials": trials}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--models", nargs="+", default=BASELINES, choices=BASELINES)
    args = parser.parse_args()
    cache = RunCache(args.out, dlan_tf.prepare(args.data, "paper"), progress=Progress())
    print(json.dumps({model: search(cache, model) for model in args.models}))


if __name__ == "__main__":
    main()
