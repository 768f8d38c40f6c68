"""Watches a server from outside, as an operator does."""

import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

REQUESTS = ":tensorflow:serving:request_count"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def samples(server, name):
    url = f"http://{server.host}:{server.rest_port}/monitoring/prometheus/metrics"
    with urllib.request.urlopen(url, timeout=60) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples if sample.name == name]


def total(server, name, **labels):
    return sum(sample.value for sample in samples(server, name) if labels.items() <= sample.labels.items())
