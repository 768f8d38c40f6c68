"""The whole `dlan train --protocol trajectory` against the fit of SASRec on the same training rows. Prints JSON.

Ours is counted from the start of the process to its end: imports, reading, compiling, scoring and saving.

example: python -m benchmarks.training_speed dataset_TSMC2014_NYC.txt --peer peer/bin/python benchmarks/sasrec.py
"""

import json
import statistics
import tempfile
from pathlib import Path

import dlan_tf
from benchmarks.harness import cost_of, dlan, parser_for


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--peer", nargs="+", required=True, help="the command that fits the peer to a CSV file")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    split = dlan_tf.prepare(args.data, "trajectory").split
    with tempfile.TemporaryDirectory() as folder:
        ours = []
        for seed in range(args.seeds):
            run = Path(folder, str(seed))
            cost = dlan("train", args.data, "--protocol", "trajectory", "--seed", seed, "--out", run)
            metrics = dlan_tf.load_run(run).metrics
            ours.append(cost.figures() | {part: metrics[part] for part in ("validation", "test", "test_without_time")})
        rows = Path(folder, "train.csv")
        split.log.where(split.train).frame().to_csv(rows, index=False)
        peer = float(cost_of(*args.peer, rows).output.split()[-1])
    ratio = peer / statistics.mean(run["cpu_seconds"] for run in ours)
    print(json.dumps({"dlan": ours, "sasrec_fit_cpu_seconds": peer, "times_faster": ratio}, indent=2))


if __name__ == "__main__":
    main()
