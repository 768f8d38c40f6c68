"""How time and memory grow with the log. Prints JSON. The logs are synthetic, with a user for every 100 rows.

  train    the whole `dlan train` and `dlan export`, with a place for every 10 rows
  steps    reading, preparing and the first steps, with a place for every 50 rows, beside pandas's reading up to 10
           million. With --workers, each of so many processes does that, and they train together.

Memory is a process's peak resident size so far, mapped files included. `training_gb` is its size after the steps.

example: python -m benchmarks.scale train 10000000 --out large
example: python -m benchmarks.scale steps 10000000 100000000 --out large
"""

import json
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

import dlan_tf
from benchmarks.harness import CITY_ROWS, dlan, in_own_process, parser_for, peak_gb, write_city
from dlan_tf.cli.start_up import claim_process


def timed(figures: dict[str, Any], stage: str, work: Callable[[], Any]) -> Any:
    began = time.process_time()
    result = work()
    figures[stage] = {"cpu_seconds": round(time.process_time() - began, 1), "peak_gb": round(peak_gb(), 2)}
    return result


def floor(path: Path) -> dict[str, Any]:
    import pandas as pd

    figures: dict[str, Any] = {}
    timed(figures, "pandas", lambda: pd.to_datetime(pd.read_csv(path)["timestamp"]))
    return figures


def first_steps(path: Path, steps: int, cluster: dict[str, Any] | None) -> dict[str, Any]:
    os.environ.update({"TF_CONFIG": json.dumps(cluster)} if cluster else {})
    claim_process()
    from dlan_tf.training.devices import choose_devices
    from dlan_tf.training.job import Job

    job, figures = Job(choose_devices()), dict[str, Any]()
    check_ins = [timed(figures, "read", lambda: dlan_tf.read_checkins(path, as_frame=False))]
    data = timed(figures, "prepare", lambda: dlan_tf.prepare(check_ins.pop()))
    model = timed(figures, "build", lambda: job.build(lambda dtype: dlan_tf.DLAN(data.catalog, dtype=dtype)))
    model.compile()
    timed(figures, "steps", lambda: model.fit(data.train, steps_per_epoch=steps, verbose=0))
    now_gb = round(psutil.Process().memory_info().rss / 1e9, 2)
    return figures | {"training_gb": now_gb, "places": len(data.split.log.place_ids)}


def on_workers(path: Path, steps: int, workers: int) -> list[dict[str, Any]]:
    addresses = []
    for _ in range(workers):
        with socket.create_server(("127.0.0.1", 0)) as free:
            addresses.append(f"127.0.0.1:{free.getsockname()[1]}")

    def work(index: int) -> dict[str, Any]:
        cluster = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        return in_own_process(first_steps, path, steps, cluster if workers > 1 else None)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, range(workers)))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("mode", choices=("train", "steps"))
    parser.add_argument("rows", type=int, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="for the logs, which a second call takes as they are")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for rows in args.rows:
        if not (log := args.out / f"{args.mode}-{rows}.csv").exists():
            in_own_process(write_city, log, rows, 1, 10 if args.mode == "train" else 50)
        if args.mode == "train":
            run = args.out / f"run-{rows}"
            figures = {"train": dlan("train", log, "--out", run).figures()}
            figures["export"] = dlan("export", run, args.out / "models").figures()
        else:
            figures = in_own_process(floor, log) if rows <= CITY_ROWS and args.workers == 1 else {}
            figures["workers"] = on_workers(log, args.steps, args.workers)
        print(json.dumps({"rows": rows, **figures}), flush=True)


if __name__ == "__main__":
    main()
