"""Training throughput, in check-ins a second. Prints JSON.

  workers  one worker against two on 127.0.0.1, each pinned to one core, at the same batch per replica. Both are run
           with XLA and without. Also the input pipeline alone. Needs two idle cores, and Linux.
  sizes    float32 against mixed precision on one device, on DATA and on a random log of a million places, at each
           batch size. Runs where there is a GPU, or with --sizes.

example: python -m benchmarks.distributed dataset_TSMC2014_NYC.txt
"""

import contextlib
import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import dlan_tf
from benchmarks.harness import parser_for


def measure(arguments: list[str], workers: int = 1, pinned: bool = True) -> list[dict[str, Any]]:
    """Runs `benchmarks.distributed_worker` in a process for each worker, and returns what each prints."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    with contextlib.ExitStack() as stack:
        processes = []
        for index in range(workers):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config if workers > 1 else "{}", "TF_CPP_MIN_LOG_LEVEL": "3"}
            command = [sys.executable, "-m", "benchmarks.distributed_worker", *arguments]
            if pinned:
                command = ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index]), *command]
                environment["CUDA_VISIBLE_DEVICES"] = ""
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)))
            stack.callback(processes[-1].kill)
        return [json.loads(process.communicate()[0]) for process in processes]


def compare_workers(prepared: Path, model: str) -> dict[str, Any]:
    (one,), two = (measure(["workers", str(prepared), model], workers) for workers in (1, 2))
    report: dict[str, Any] = {}
    for kind in ("xla", "no_xla"):
        together = min(worker[kind]["per_second"] for worker in two)
        per_cpu_second = 1 / sum(1 / worker[kind]["per_cpu_second"] for worker in two)
        report[kind] = {
            "one_worker": one[kind],
            "two_workers": {"per_second": together, "per_cpu_second": round(per_cpu_second)},
            "speed_up": round(together / one[kind]["per_second"], 2),
            # What the speed-up would be if no worker ever waited. Other work on the machine changes it little.
            "speed_up_by_cpu_time": round(2 * per_cpu_second / one[kind]["per_cpu_second"], 2),
        }
    ratio = one["input"]["per_cpu_second"] / max(one[kind]["per_cpu_second"] for kind in report)
    return report | {"input": one["input"] | {"times_the_step": round(ratio, 1)}}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--model", default="dlan")
    parser.add_argument("--sizes", action="store_true", help="run only that part, even on a CPU")
    parser.add_argument("--batches", default="512,2048,8192", help="queries a step (default: %(default)s)")
    parser.add_argument("--places", default="1000000", help="of the large log (default: %(default)s)")
    args = parser.parse_args()

    import keras
    import tensorflow as tf

    gpus = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
    report: dict[str, Any] = {
        "gpu": gpus[0].get("device_name") if gpus else None,
        "back_end": keras.backend.backend(),
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
    }
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared")
        prepared.write_bytes(pickle.dumps(dlan_tf.prepare(args.data, "trajectory")))
        if not args.sizes:
            report["workers"] = compare_workers(prepared, args.model)
        if args.sizes or gpus:
            (report["sizes"],) = measure(["sizes", str(prepared), args.model, args.batches, args.places], pinned=False)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
