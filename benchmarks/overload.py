"""Eight callers send `dlan serve` the largest legal requests, while small queries arrive at a steady rate. Prints JSON.

A large request is `long` (4,096 check-ins a query, and as many queries as fit in 32 MiB) or `wide` (1,024 queries, and
as many check-ins as fit), always with k=1,000. Each goes over gRPC and REST, to Predict and to Classify; to a second
Predict signature if the export has none for Classify. One caller on each protocol sends 20 small queries a second.
`from_due_p99_ms` times them from when they were due, so that a stall counts against every query that it holds up.

The exit status is 1 unless memory stays within twice idle, the small queries' p99 is under 100 ms and none fails, and
every large request is answered or refused as overload.

example: python -m benchmarks.overload models/dlan checkins.csv
"""

import http.client
import itertools
import json
import multiprocessing
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.request import urlopen

import grpc
import numpy as np
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest

from benchmarks.serving_setup import long_histories, running, serve_arguments, serving_parser
from dlan_tf.export.grpc_api import PREDICTION_SERVICE
from dlan_tf.export.status import MAX_REQUEST_BYTES
from dlan_tf.export.tensors import predict_request
from dlan_tf.limits import MAX_BATCH, MAX_HISTORY, MAX_K

SMALL_PER_SECOND = 20
TIMEOUT_SECONDS = 120
PAUSE_AFTER_REFUSAL_SECONDS = 1
OVERLOAD = {"UNAVAILABLE", "RESOURCE_EXHAUSTED", "503", "429"}
Inputs = dict[str, np.ndarray]


class Request(NamedTuple):
    protocol: str
    method: str
    body: bytes


def inputs_for(places: np.ndarray, end: int, rows: int, length: int, k: int) -> Inputs:
    """Queries whose histories go round `places`, a check-in an hour."""
    return {
        "user_id": np.array([str(row) for row in range(rows)], object),
        "history_poi_ids": np.resize(places, (rows, length)),
        "history_timestamps": np.tile(end - 3600 * np.arange(length, dtype=np.int64)[::-1], (rows, 1)),
        "history_length": np.full(rows, length, np.int32),
        "query_time": np.full(rows, end + 3600, np.int64),
        "k": np.full(rows, k, np.int32),
    }


def no_filters(rows: int) -> Inputs:
    return {name: np.zeros(rows, np.float32) for name in ("latitude", "longitude", "radius_km")} | {
        "category": np.full(rows, "", object),
        "exclude_visited": np.zeros(rows, bool),
        "excluded_poi_ids": np.full((rows, 1), "", object),
        "excluded_length": np.zeros(rows, np.int32),
    }


def encoded(protocol: str, signature: str, inputs: Inputs) -> Request:
    rows = len(inputs["k"])
    if signature == "filtered":
        inputs = inputs | no_filters(rows)
    if signature != "recommend":
        if protocol == "grpc":
            return Request(protocol, "Predict", predict_request(signature, inputs).SerializeToString())
        return Request(protocol, "Predict", as_json({"signature_name": signature, "inputs": inputs}))
    examples = [
        {name: inputs[name][[row]].ravel() for name in inputs if name != "history_length"} for row in range(rows)
    ]
    if protocol == "rest":
        return Request(protocol, "Classify", as_json({"signature_name": signature, "examples": examples}))
    request = ClassificationRequest(model_spec={"name": "dlan", "signature_name": signature})
    for example in examples:
        features = request.input.example_list.examples.add().features.feature
        for name, values in example.items():
            if values.dtype == object:
                features[name].bytes_list.value.extend([value.encode() for value in values])
            else:
                features[name].int64_list.value.extend(values.tolist())
    return Request(protocol, "Classify", request.SerializeToString())


def as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, default=np.ndarray.tolist, separators=(",", ":")).encode()


def largest(build: Callable[[int], Request], most: int) -> Request:
    """`build(n)` for the largest n, up to `most`, that the server takes."""
    low, high = (len(build(n).body) for n in (16, 32))
    n = min(most, 16 + 16 * (MAX_REQUEST_BYTES - low) // (high - low))
    while len((request := build(n)).body) > MAX_REQUEST_BYTES:
        n -= 1 + n // 200
    return request


def sender(address: str, request: Request) -> Callable[[], str]:
    """A call returns "OK", or the refusal. Answers stay unparsed, to leave the cores to the server."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    # Each of the two connects only once it is used.
    connection = http.client.HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    method = grpc.insecure_channel(address, options).unary_unary(f"/{PREDICTION_SERVICE}/{request.method}")

    def over_grpc() -> str:
        try:
            method(request.body, timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            return refusal(error.code().name, error.details())
        return "OK"

    def over_rest() -> str:
        try:
            connection.request("POST", f"/v1/models/dlan:{request.method.lower()}", request.body)
            response = connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            return repr(error)
        return "OK" if response.status == 200 else refusal(str(response.status), body.decode())

    return over_grpc if request.protocol == "grpc" else over_rest


def refusal(code: str, message: str) -> str:
    """A lost connection and a request that is too large share their gRPC codes with overload."""
    return code if code in OVERLOAD and "overloaded" in message else f"{code}: {message:.160}"


def send_large(send: Callable[[], str], done: threading.Event) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    while not done.is_set():
        outcomes[outcome := send()] += 1
        if outcome != "OK":
            done.wait(PAUSE_AFTER_REFUSAL_SECONDS)
    return outcomes


def send_small(send: Callable[[], str], seconds: float) -> dict[str, Any]:
    times, from_due, outcomes = [], [], Counter[str]()
    for due in time.perf_counter() + np.arange(0, seconds, 1 / SMALL_PER_SECOND):
        time.sleep(max(due - time.perf_counter(), 0))
        sent = time.perf_counter()
        outcomes[send()] += 1
        times.append(time.perf_counter() - sent)
        from_due.append(time.perf_counter() - due)
    figures = 1000 * np.array([*np.percentile(times, [50, 99, 100]), np.percentile(from_due, 99)])
    names = "p50_ms", "p99_ms", "max_ms", "from_due_p99_ms"
    return dict(zip(names, figures.round(1), strict=True)) | {"outcomes": outcomes}


def probe(addresses: dict[str, str], requests: dict[str, Request], seconds: float) -> dict[str, dict[str, Any]]:
    with ThreadPoolExecutor(len(requests)) as pool:
        senders = [sender(addresses[protocol], request) for protocol, request in requests.items()]
        return dict(zip(requests, pool.map(send_small, senders, itertools.repeat(seconds)), strict=True))


def large_requests(places: np.ndarray, end: int, signatures: list[str]) -> dict[str, Request]:
    requests = {}
    for protocol, signature in itertools.product(("grpc", "rest"), signatures):

        def build(rows: int, length: int, form: tuple[str, str] = (protocol, signature)) -> Request:
            return encoded(*form, inputs_for(places, end, rows, length, MAX_K))

        requests[f"{protocol} {signature} long"] = largest(lambda rows: build(rows, MAX_HISTORY), MAX_BATCH)
        requests[f"{protocol} {signature} wide"] = largest(lambda length: build(MAX_BATCH, length), MAX_HISTORY)
    return requests


def main() -> None:
    parser = serving_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="(default: %(default)s)")
    args = parser.parse_args()
    histories = long_histories(args.checkins)
    places, end = histories["poi_id"].to_numpy(object), int(time.time())
    small = {
        protocol: encoded(protocol, "serving_default", inputs_for(places, end, 1, 256, 10))
        for protocol in ("grpc", "rest")
    }
    done = threading.Event()

    with (
        running(*serve_arguments(args.base)) as server,
        ThreadPoolExecutor(8) as pool,
        # Apart from the large callers, whose copying would hold up the small ones in this process.
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as prober,
    ):
        addresses = {"grpc": server.grpc_address, "rest": server.rest_address}
        with urlopen(f"http://{server.rest_address}/v1/models/dlan/metadata") as response:
            served = json.load(response)["metadata"]["signature_def"]["signature_def"]
        large = large_requests(places, end, ["serving_default", "recommend" if "recommend" in served else "filtered"])
        when_idle = prober.submit(probe, addresses, small, 2).result()
        idle = peak = server.megabytes()
        try:
            probing = prober.submit(probe, addresses, small, args.seconds)
            callers = {
                name: pool.submit(send_large, sender(addresses[request.protocol], request), done)
                for name, request in large.items()
            }
            while not all(caller.done() for caller in callers.values()):
                time.sleep(0.02)
                peak = max(peak, server.megabytes())
                if probing.done():
                    done.set()
        finally:
            done.set()
        after = server.megabytes()

    under_load = probing.result()
    outcomes = {name: caller.result() for name, caller in callers.items()}
    targets = {
        "memory": peak <= 2 * idle,
        "small": all(each["p99_ms"] < 100 and set(each["outcomes"]) == {"OK"} for each in under_load.values()),
        "large": set().union(*outcomes.values()) <= {"OK", *OVERLOAD},
    }
    report = {
        "seconds": args.seconds,
        "rss_mib": {"idle": idle, "peak": peak, "after": after, "peak_over_idle": round(peak / idle, 2)},
        "small_when_idle": when_idle,
        "small_under_load": under_load,
        "large": {name: {"mib": round(len(large[name].body) / 2**20, 1), **outcomes[name]} for name in large},
        "targets_met": targets,
    }
    print(json.dumps(report, indent=2))
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
