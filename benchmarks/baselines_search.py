"""The one search that every baseline gets: a climb over widths and learning rates. Prints JSON, a line a model.

Each step tries half and twice the best trial's width, and half and twice its rate. It ends when none of the four is
better beyond noise, so the winner is at no edge of what was tried. Epochs are by early stopping.

It chooses by validation MRR under the protocol `paper`, and does not look at test. The runs are kept in `--out`, where
`dlan study` finds those of the winners.

example: python -m benchmarks.baselines_search foursquare_nyc --out study
"""

import functools
import json
from typing import Any

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.models.registry import BASELINES
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing.entries import Entry
from dlan_tf.runs.comparing.run_cache import RunCache

FIRST = 64, 0.005
# About one standard error of the difference in MRR between two trials.
NOISE = 0.005


def search(cache: RunCache, model: str) -> dict[str, Any]:
    @functools.cache
    def trial(d: int, rate: float) -> dict[str, Any]:
        metrics = cache.run(Entry.of(f"{model}:d={d}:learning_rate={rate}"), seed=0).metrics
        mrr = round(metrics["validation"]["mrr@20"], 4)
        trials.append({"d": d, "learning_rate": rate, "validation_mrr@20": mrr, "epochs": len(metrics["epochs"])})
        return trials[-1]

    trials: list[dict[str, Any]] = []
    best, before = FIRST, None
    while best != before:
        d, rate = before = best
        around = [best, (d // 2, rate), (d * 2, rate), (d, rate / 2), (d, rate * 2)]
        best = max(around, key=lambda point: trial(*point)["validation_mrr@20"] + NOISE * (point == before))
    return {"best": trial(*best), "trials": trials}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--models", nargs="+", default=BASELINES, choices=BASELINES)
    args = parser.parse_args()
    cache = RunCache(args.out, dlan_tf.prepare(args.data, "paper"), progress=Progress())
    for model in args.models:
        print(json.dumps({model: search(cache, model)}), flush=True)


if __name__ == "__main__":
    main()
