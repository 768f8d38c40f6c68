import json
from pathlib import Path

import pytest
import yaml

from dlan_tf.cli.main import build_parser
from dlan_tf.errors import InputError
from dlan_tf.training.cluster import read_cluster

A, B = "127.0.0.1:2222", "127.0.0.1:2223"


def config(jobs, kind="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": kind, "index": index}})


def test_tf_config_is_followed_unless_a_strategy_is_named(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config({"chief": [A], "worker": [B]}))
    assert read_cluster("auto") == ((A, B), B)
    assert read_cluster("one-device") is None
    monkeypatch.delenv("TF_CONFIG")
    assert read_cluster("auto") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not set"),
        ("{'cluster': 1}", "is not JSON"),
        (json.dumps({"cluster": {"worker": [A]}}), "a task's type and index"),
        (config({"worker": [A], "ps": [B]}), "only workers"),
        (config({"worker": ["127.0.0.1"]}), "HOST:PORT"),
        (config({"worker": ["127.0.0.1:99999"]}), "HOST:PORT"),
        (config({"worker": [A, A]}), "the same address"),
        (config({"worker": [A, B]}, index=2), "has no worker 2"),
        (config({"worker": [A, B]}, kind="chief"), "has no chief 0"),
    ],
)
def test_a_bad_tf_config_is_refused_before_anything_listens(monkeypatch, text, cause):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match=cause):
        read_cluster("multi-worker")


def test_the_kubernetes_manifest_forms_a_cluster_of_its_own_pods(monkeypatch):
    job, service, policy = yaml.safe_load_all((Path(__file__).parents[2] / "deploy/train-workers.yaml").read_text())
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    build_parser().parse_args(container["command"][1:])
    assert pod["subdomain"] == service["metadata"]["name"]
    assert "ports" not in policy["spec"]["ingress"][0], "NCCL chooses its own"
    port = service["spec"]["ports"][0]["port"]
    for index in range(job["spec"]["completions"]):
        monkeypatch.setenv("TF_CONFIG", container["env"][1]["value"].replace("$(INDEX)", str(index)))
        cluster = read_cluster("auto")
        assert cluster.own == f"{job['metadata']['name']}-{index}.{pod['subdomain']}:{port}"
        assert len(cluster.addresses) == job["spec"]["parallelism"]
