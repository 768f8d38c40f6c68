"""Prometheus metrics, with TF Serving's path, names, labels and buckets, so that one dashboard serves both."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import prometheus_client
import tensorflow as tf

from dlan_tf.export.request_queue import RequestQueue
from dlan_tf.export.status import GRPC_CODES

METRICS_PATH = "/monitoring/prometheus/metrics"
_BUCKETS_MICROSECONDS = [float(f"{10 * 1.8**power:.6g}") for power in range(33)]


@dataclass
class Labels:
    """What a request was for. Only what the server has goes in, or a caller could add series without end."""

    model_name: str
    signature: str = ""
    version: str = ""


class Metrics:
    def __init__(self, model_name: str, queue: RequestQueue) -> None:
        self._model_name = model_name
        # Not the global one: a notebook may start many servers.
        self._registry = registry = prometheus_client.CollectorRegistry()
        # It only ever rises. The library would rename a Counter to `..._total`.
        self._requests = prometheus_client.Gauge(
            ":tensorflow:serving:request_count",
            "Predict and Classify requests so far, by their status.",
            ["model_name", "signature", "version", "status"],
            registry=registry,
        )
        self._latency = prometheus_client.Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds that an answered request took, its wait included.",
            ["model_name", "signature", "version", "API", "entrypoint"],
            buckets=_BUCKETS_MICROSECONDS,
            registry=registry,
        )
        waiting = prometheus_client.Gauge(
            "dlan_waiting_requests", "Requests that wait for their turn.", ["size"], registry=registry
        )
        for size in queue.waiting():
            waiting.labels(size).set_function(partial(lambda size: queue.waiting()[size], size))
        prometheus_client.ProcessCollector(registry=registry)

    @contextmanager
    def recording(self, api: str, entrypoint: str) -> Iterator[Labels]:
        """Counts the block as one request, with the status of whatever it raises."""
        labels, status, began = Labels(self._model_name), "UNKNOWN", time.perf_counter()
        try:
            yield labels
            status = "OK"
        except tf.errors.OpError as error:
            status = GRPC_CODES[error.error_code].name
            raise
        finally:
            shared = labels.model_name, labels.signature, labels.version
            self._requests.labels(*shared, status).inc()
            if status == "OK":
                self._latency.labels(*shared, api, entrypoint).observe(1e6 * (time.perf_counter() - began))

    def page(self) -> tuple[bytes, str]:
        """The page, and its content type."""
        return prometheus_client.generate_latest(self._registry), "text/plain; version=0.0.4; charset=utf-8"
