"""A log and settings so small that tracing is most of a fit's cost, and the means to start worker processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from dlan_tf.data.synthetic import synthetic_city

SETTINGS = {"history": 16, "window_queries": 8, "batch_queries": 64, "d": 10, "heads": 2, "negatives": 16}
PARTS = ("validation", "test", "validation_without_time", "test_without_time")


def city():
    return synthetic_city(users=20, places=100, check_ins=600)


def options(settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


def cluster(workers):
    """A `TF_CONFIG` for each worker, on free ports of this machine."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        jobs = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    return [json.dumps({"cluster": jobs, "task": {"type": "worker", "index": index}}) for index in range(workers)]


@contextlib.contextmanager
def python(*arguments, tf_config="{}", cwd=None, **environment):
    """A Python process on the CPU, which does not outlive the block."""
    environment |= {"TF_CONFIG": tf_config, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == status, errors
    return errors


def assert_same_run(run, expected):
    for part in PARTS:
        for name in ("queries", "acc@1", "acc@10", "mrr@20"):
            np.testing.assert_allclose(run.metrics[part][name], expected.metrics[part][name], atol=1e-6)
    for epoch, expected_epoch in zip(run.metrics["epochs"], expected.metrics["epochs"], strict=True):
        np.testing.assert_allclose(list(epoch.values()), list(expected_epoch.values()), atol=1e-5)
    for weight, expected_weight in zip(run.model.weights, expected.model.weights, strict=True):
        # Adam turns rounding in a gradient that is zero in theory into whole steps, and this one's is.
        if not weight.path.endswith("/ends"):
            np.testing.assert_allclose(weight.numpy(), expected_weight.numpy(), atol=2e-4, err_msg=weight.path)
