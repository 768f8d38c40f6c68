"""Night after night of `dlan train --from`, four broken nights, and the last night against training anew. Prints JSON.

The log's last four weeks are kept from every run, and score the last night's. The nights are the days before those.
A refused night is counted, and the next goes on from the run before it.

example: python -m benchmarks.nights dataset_TSMC2014_NYC.txt --nights 30
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import Cost, dlan, parser_for

PLACE_COLUMNS = ["poi_id", "latitude", "longitude", "category"]


def broken_nights(log: pd.DataFrame, since: pd.Timestamp) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    old, new = log[log["timestamp"] < since], log[log["timestamp"] >= since]
    shuffled = new.assign(**dict(new[PLACE_COLUMNS].sample(frac=1, random_state=0).set_axis(new.index)))
    yield "a diverged fit", log, ["--set", "learning_rate=5"]
    yield "shuffled places", pd.concat([old, shuffled]), []
    yield "a shifted clock", pd.concat([old, new.assign(timestamp=new["timestamp"] + pd.Timedelta(hours=5))]), []
    yield "a partial log", new, []


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--nights", type=int, default=30)
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    ends = pd.date_range(end=log["timestamp"].max() - pd.Timedelta(weeks=4), periods=args.nights + 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def train(rows: pd.DataFrame, out: str, *options: object) -> Cost:
            rows.to_csv(folder / "log.csv", index=False)
            cost = dlan("train", folder / "log.csv", "--out", folder / out, *options, check=False)
            print(json.dumps({out: cost.figures() | {"status": cost.status}}), flush=True)
            return cost

        train(log[log["timestamp"] < ends[0]], current := "night 0")
        costs = []
        for night, end in enumerate(ends[1:], 1):
            rows, earlier = log[log["timestamp"] < end], ("--from", folder / current)
            costs.append(train(rows, f"night {night}", *earlier))
            current = current if costs[-1].status else f"night {night}"
        train(rows, "no fit", *earlier, "--no-fit")
        for fault, broken, options in broken_nights(rows, ends[-2]):
            train(broken, fault, *earlier, *options)
        train(rows, "anew")
        both = dlan("evaluate", folder / current, args.data, "--against", folder / "anew", "--json").output
    summary = {
        "refused": sum(bool(cost.status) for cost in costs),
        "median_cpu_seconds": round(np.median([cost.cpu_seconds for cost in costs]), 1),
        "last night against anew": json.loads(both)["against"],
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
