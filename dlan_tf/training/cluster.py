"""What the user has asked to train on: the options, and the cluster in `TF_CONFIG`. Needs no TensorFlow."""

import json
import os
import re
from typing import NamedTuple

from dlan_tf.errors import InputError, check_choice

STRATEGIES = ("auto", "one-device", "mirrored", "multi-worker")
XLA_CHOICES = ("auto", "on", "off")
PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")

_EXAMPLE = '{"cluster": {"worker": ["host-a:2222", "host-b:2222"]}, "task": {"type": "worker", "index": 0}}'


class Cluster(NamedTuple):
    addresses: tuple[str, ...]
    own: str


def read_cluster(strategy: str) -> Cluster | None:
    """The cluster to join, if any. TensorFlow answers most mistakes in `TF_CONFIG` by waiting or by aborting."""
    check_choice("strategy", strategy, STRATEGIES)
    text = os.environ.get("TF_CONFIG", "").strip()
    if strategy != "multi-worker" and (strategy != "auto" or text in ("", "{}")):
        return None

    def refusal(cause: str) -> InputError:
        return InputError(f"TF_CONFIG {cause}. Give each worker one like {_EXAMPLE}, or pass --strategy one-device.")

    try:
        config = json.loads(text)
        jobs, kind, index = config["cluster"], config["task"]["type"], int(config["task"]["index"])
        addresses = tuple(address for job in jobs.values() for address in job)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise refusal("is not JSON with a cluster, and a task's type and index" if text else "is not set") from None
    if set(jobs) - {"chief", "worker"} or len(jobs.get("chief", ())) > 1:
        raise refusal("may name only workers and at most one chief")
    for address in addresses:
        port = re.fullmatch(r"[^\s/]+:([0-9]{1,5})", str(address))
        if not port or not 0 < int(port[1]) < 2**16:
            raise refusal(f'has "{address}" where a list of HOST:PORT belongs')
    if len(set(addresses)) < len(addresses):
        raise refusal("gives two workers the same address")
    if not 0 <= index < len(jobs.get(str(kind), ())):
        raise refusal(f"has no {kind} {index} in its cluster")
    return Cluster(addresses, jobs[kind][index])
