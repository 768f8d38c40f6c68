"""Eight clients ask `dlan serve` without pause while its version is swapped three times. Prints JSON.

The versions are copies of the newest in BASE, which is left as it is. Version 3 has corrupt weights. Six clients use
gRPC and two REST. The exit status is 1 if a request failed, or if any but versions 1, 2 and 4 answered.

example: python -m benchmarks.soak models/dlan checkins.csv
"""

import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

from benchmarks.serving_callers import Caller, over_grpc, over_rest
from benchmarks.serving_setup import long_histories, queries, running, serve_arguments, serving_parser
from dlan_tf.export.versions import version_folders

PROTOCOLS = [over_grpc] * 6 + [over_rest] * 2
CORRUPT_VERSION = 3
SAMPLES_PER_VERSION = 15


def publish(source: Path, base: Path, version: int) -> None:
    aside = shutil.copytree(source, base / "aside")
    if version == CORRUPT_VERSION:
        for weights in (aside / "variables").glob("*.data-*"):
            weights.write_bytes(weights.read_bytes()[::-1])
    aside.rename(base / str(version))


def ask_until(done: threading.Event, call: Caller) -> tuple[Counter[int | None], Counter[str]]:
    """How often each version answered, and how often each failure came."""
    answers: Counter[int | None] = Counter()
    failures: Counter[str] = Counter()
    while not done.is_set():
        try:
            answers[call(answers.total())] += 1
        except Exception as error:
            failures[" ".join(repr(error).split())[:160]] += 1
    return answers, failures


def main() -> None:
    parser = serving_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="(default: %(default)s)")
    args = parser.parse_args()
    folders = list(version_folders(args.base).values())
    if not folders:
        parser.error(f"{args.base} holds no numbered version")
    singles, _ = queries(long_histories(args.checkins))
    memory: dict[int, list[float]] = {version: [] for version in (1, 2, 3, 4)}
    done = threading.Event()

    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        publish(folders[-1], base, 1)
        with running(*serve_arguments(base)) as server, ThreadPoolExecutor(len(PROTOCOLS)) as pool:
            addresses = {over_grpc: server.grpc_address, over_rest: server.rest_address}
            callers = [protocol(addresses[protocol], singles) for protocol in PROTOCOLS]
            clients = [pool.submit(ask_until, done, call) for call in callers]
            try:
                for version, samples in memory.items():
                    if version > 1:
                        publish(folders[-1], base, version)
                    for _ in range(SAMPLES_PER_VERSION):
                        time.sleep(args.seconds / len(memory) / SAMPLES_PER_VERSION)
                        samples.append(server.megabytes())
            finally:
                done.set()
            answers, failures = (sum(counts, Counter()) for counts in zip(*(c.result() for c in clients), strict=True))
            with urlopen(f"http://{server.rest_address}/v1/models/dlan") as response:
                statuses = json.load(response)["model_version_status"]

    # The end of each quarter, once its swap is over.
    settled = {version: statistics.median(samples[-3:]) for version, samples in memory.items()}
    by_version = {version: answers[version] for version in sorted(filter(None, answers))}
    report = {
        "seconds": args.seconds,
        "clients": len(PROTOCOLS),
        "requests": answers.total() + failures.total(),
        "failed": failures.total(),
        "failures": dict(failures.most_common(5)),
        "grpc_answers_by_version": by_version,
        "rest_answers": answers[None],
        "final_states": {status["version"]: [status["state"], status["status"]["error_code"]] for status in statuses},
        "settled_rss_mib": settled,
        "last_over_first_rss": round(settled[4] / settled[1], 3),
        "rss_mib": memory,
    }
    print(json.dumps(report))
    sys.exit(bool(failures) or list(by_version) != [1, 2, 4])


if __name__ == "__main__":
    main()
