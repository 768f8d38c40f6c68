"""`dlan train --from` with one more week, against training anew on the same log. Prints JSON.

The log's last four weeks are kept from both, and score them. The week before those is the new one.

example: python -m benchmarks.update dataset_TSMC2014_NYC.txt
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

import dlan_tf
from benchmarks.harness import dlan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, weeks in (("old.csv", 5), ("new.csv", 4)):
            log[log["timestamp"] < log["timestamp"].max() - pd.Timedelta(weeks=weeks)].to_csv(
                folder / file, index=False
            )
        dlan("train", folder / "old.csv", "--out", folder / "old")
        figures = {}
        for run, options in (("update", ("--from", folder / "old")), ("anew", ())):
            cost = dlan("train", folder / "new.csv", "--out", folder / run, *options)
            scores = json.loads(dlan("evaluate", folder / run, args.data, "--json").output)["test"]
            figures[run] = cost.figures() | {name: scores[name] for name in ("queries", "mrr@20")}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
