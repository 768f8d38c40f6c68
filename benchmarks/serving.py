"""Latency, throughput and memory of `dlan serve`, against a floor measured in the same run. Prints JSON.

Each server has its own process. The kinds of call take turns, so that a busy machine slows them alike.
  bare        a bare Python gRPC server on a do-nothing SavedModel: the floor
  do_nothing  `dlan serve` on that model: what the server costs without the model
  grpc, rest  `dlan serve` on the real model, with the request built ahead of time
  recommend, position
              the signature `recommend` with the histories' coordinates, without a point and with one
  stubs       the first of those as a caller of the raw stubs has it: from Python lists to Python lists
  client      the same through `Client.recommend`, from a DataFrame to a DataFrame
  batch, batch_position
              64 queries in one gRPC request, as for `grpc` and for `position`

example: python -m benchmarks.serving models/dlan checkins.csv
"""

import json
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks import serving_floor
from benchmarks.serving_callers import over_grpc, over_rest, over_stubs
from benchmarks.serving_setup import USERS, long_histories, queries, running, serve_arguments, serving_parser
from dlan_tf.inference.requests import Requests
from dlan_tf.inference.signatures import examples

CALLS_PER_TURN = 20


def milliseconds(callers: Mapping[str, Callable[[int], object]], turns: int) -> dict[str, np.ndarray]:
    """The time of every call, but for a first turn that opens the connections."""
    times: dict[str, list[float]] = {name: [] for name in callers}
    for turn in range(turns + 1):
        for name, call in callers.items():
            for index in range(2 if name.startswith("batch") else CALLS_PER_TURN):
                start = time.perf_counter()
                call(turn * CALLS_PER_TURN + index)
                if turn:
                    times[name].append(1000 * (time.perf_counter() - start))
    return {name: np.array(values) for name, values in times.items()}


def main() -> None:
    parser = serving_parser(__doc__)
    parser.add_argument("--turns", type=int, default=50, help=f"of {CALLS_PER_TURN} calls each (default: %(default)s)")
    args = parser.parse_args()
    histories = long_histories(args.checkins)
    singles, batch = queries(histories)
    last = histories.groupby("user_id").last()
    last_places = {user: (row.latitude, row.longitude) for user, row in last.iterrows()}
    at = last["timestamp"] + pd.Timedelta(hours=1)
    frames = [frame for _, frame in histories.groupby("user_id")]
    times_at = [int(moment.timestamp()) for moment in at]

    def as_examples(**arguments: object) -> list[dict[str, np.ndarray]]:
        return [examples([request]) for request in Requests(histories, None, "UTC", at=at, **arguments)]

    placed = as_examples(near=last_places, accuracy_m=50)
    with ExitStack() as stack:
        empty_base = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        serving_floor.save_do_nothing(empty_base / "1", singles[0])
        bare = stack.enter_context(running(serving_floor.__file__, empty_base / "1"))
        do_nothing = stack.enter_context(running(*serve_arguments(empty_base)))
        real = stack.enter_context(running(*serve_arguments(args.base)))
        client = stack.enter_context(dlan_tf.Client(real.grpc_address))
        memory = {"bare": bare.megabytes(), "ready": real.megabytes()}
        callers: dict[str, Callable[[int], object]] = {
            "bare": over_grpc(bare.grpc_address, singles),
            "do_nothing": over_grpc(do_nothing.grpc_address, singles),
            "grpc": over_grpc(real.grpc_address, singles),
            "rest": over_rest(real.rest_address, singles),
            "recommend": over_grpc(real.grpc_address, as_examples(), "recommend"),
            "position": over_grpc(real.grpc_address, placed, "recommend"),
            "stubs": over_stubs(real.grpc_address, list(Requests(histories, None, "UTC", at=at))),
            "client": lambda index: client.recommend(frames[index % len(frames)], at=times_at[index % len(frames)]),
            "batch": over_grpc(real.grpc_address, [batch]),
            "batch_position": over_grpc(
                real.grpc_address, [{"inputs": np.resize([x["inputs"] for x in placed], USERS)}], "recommend"
            ),
        }
        times = milliseconds(callers, args.turns)
        memory["after"] = real.megabytes()

    single_rate, batch_rate = 1000 / times["grpc"].mean(), USERS * 1000 / times["batch"].mean()
    report = {
        "cores": os.cpu_count(),
        "latency": {
            name: {
                "calls": len(values),
                "p50_ms": round(np.median(values), 3),
                "p99_ms": round(np.percentile(values, 99), 3),
                "p50_over_bare": round(np.median(values) / np.median(times["bare"]), 2),
            }
            for name, values in times.items()
        },
        "queries_per_second": {
            "single": round(single_rate),
            "batches_of_64": round(batch_rate),
            "with_a_position": round(USERS * 1000 / times["batch_position"].mean()),
            "ratio": round(batch_rate / single_rate, 2),
        },
        "server_rss_mib": memory,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
