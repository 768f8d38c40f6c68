"""What the baselines cost in CPU seconds, as ratios to `dlan` on the same rows. Prints JSON.

  epoch  one pass over the training rows of the protocol `paper`, once compiled. At most 3 for each baseline.
  table  every model's training and scoring, one seed, over `dlan`'s. At most 40. The runs in `--out` are reused.

The exit status is 1 if a ratio is past its bound.

example: python -m benchmarks.baselines_cost foursquare_nyc --out study
"""

import json
import sys
import time

import keras

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.data.preparing.feeds import as_dataset
from dlan_tf.data.preparing.prepared import Prepared
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.models.registry import BASELINES, MODELS, create_model
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing.entries import Entry
from dlan_tf.runs.comparing.run_cache import RunCache

MOST_PER_EPOCH, MOST_PER_TABLE = 3, 40


def epoch_seconds(data: Prepared, name: str) -> float:
    keras.utils.set_random_seed(0)
    model = create_model(name, data.catalog)
    windows = TrainingWindows.of(data.encoded, data.split.train, model.settings, 0)
    epoch = as_dataset(lambda: map(windows.batch, range(windows.steps)), windows.batch(0), windows.steps)
    model.compile()
    model.fit(epoch.take(2), verbose=0)
    began = time.process_time()
    model.fit(epoch, verbose=0)
    return time.process_time() - began


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    args = parser.parse_args()
    data = dlan_tf.prepare(args.data, "paper")
    epochs = {name: epoch_seconds(data, name) for name in ("dlan", *BASELINES)}
    cache = RunCache(args.out, data, progress=Progress())
    runs = {name: cache.run(Entry.of(name), seed=0).metrics["cpu_seconds"] for name in MODELS}
    ratios = {name: round(epochs[name] / epochs["dlan"], 2) for name in BASELINES}
    table = round(sum(runs.values()) / runs["dlan"], 1)
    report = {
        "epoch_cpu_seconds": {name: round(seconds, 2) for name, seconds in epochs.items()},
        "epoch_ratio": ratios,
        "run_cpu_seconds": runs,
        "table_ratio": table,
    }
    print(json.dumps(report, indent=2))
    sys.exit(max(ratios.values()) > MOST_PER_EPOCH or table > MOST_PER_TABLE)


if __name__ == "__main__":
    main()
