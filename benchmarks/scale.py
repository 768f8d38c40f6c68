"""How time and memory grow with the log, when users and places grow with it. Prints JSON.

`stages` times reading, preparing and one epoch at each size, in a process of its own, beside `pandas.read_csv` plus
`to_datetime`. Its memory is the process's peak so far. `commands` runs `dlan train` and `dlan export` on one size,
and leaves the log and the export in a folder for the serving benchmark.

example: python -m benchmarks.scale stages 200000 2000000
example: python -m benchmarks.scale commands 10000000 --out large
"""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import dlan_tf
from benchmarks.harness import dlan, in_own_process, parser_for, peak_gb, write_city
from dlan_tf.data.preparing.prepared import prepare
from dlan_tf.data.reading.reader import read_checkins


def timed(figures: dict[str, Any], stage: str, work: Callable[[], Any]) -> Any:
    began = time.process_time()
    result = work()
    figures[stage] = {"cpu_seconds": round(time.process_time() - began, 2), "peak_gb": round(peak_gb(), 2)}
    return result


def floor(path: Path) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    timed(figures, "pandas", lambda: pd.to_datetime(pd.read_csv(path)["timestamp"]))
    return figures


def stages(path: Path, with_epoch: bool) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    check_ins = timed(figures, "read", lambda: read_checkins(path))
    data = timed(figures, "prepare", lambda: prepare(check_ins))
    if with_epoch:
        model = dlan_tf.DLAN(data.catalog)
        model.compile()
        timed(figures, "epoch", lambda: model.fit(data.train, verbose=0))
    return figures


def commands(rows: int, out: Path) -> dict[str, Any]:
    out.mkdir(parents=True)
    in_own_process(write_city, out / "log.csv", rows)
    train = dlan("train", out / "log.csv", "--out", out / "run")
    export = dlan("export", out / "run", out / "models")
    data = dlan_tf.load_run(out / "run").metrics["data"]
    return {**{name: data[name] for name in ("users", "places")}, "train": train.figures(), "export": export.figures()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("mode", choices=("stages", "commands"))
    parser.add_argument("rows", type=int, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("large"))
    parser.add_argument("--no-epoch", action="store_true")
    args = parser.parse_args()
    for rows in args.rows:
        if args.mode == "commands":
            figures = commands(rows, args.out)
        else:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "log.csv")
                in_own_process(write_city, path, rows)
                figures = in_own_process(floor, path) | in_own_process(stages, path, not args.no_epoch)
        print(json.dumps({"rows": rows, **figures}), flush=True)


if __name__ == "__main__":
    main()
