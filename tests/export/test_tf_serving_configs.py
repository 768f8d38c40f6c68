import inspect
import re
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import dlan_tf
from dlan_tf.export.metrics import METRICS_PATH

FOLDER = Path(__file__).parents[2] / "export" / "tf_serving"
CLIENT_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(dlan_tf.Client).parameters.items()}


def test_the_model_config_parses_and_matches_the_client_and_the_mount():
    (model,) = text_format.Parse((FOLDER / "models.config").read_text(), ModelServerConfig()).model_config_list.config
    assert model.name == CLIENT_DEFAULTS["name"]
    assert f":{model.base_path}:ro" in (FOLDER / "compose.yaml").read_text()


def test_batching_takes_what_the_client_sends():
    config = (FOLDER / "batching.config").read_text()
    assert int(re.search(r"max_batch_size { value: (\d+) }", config)[1]) >= CLIENT_DEFAULTS["batch_size"]
    assert "pad_variable_length_inputs: true" in config


def test_both_servers_have_their_metrics_at_one_path():
    assert re.findall(r"(\w+): (.+)", (FOLDER / "monitoring.config").read_text()) == [
        ("enable", "true"),
        ("path", f'"{METRICS_PATH}"'),
    ]


def test_compose_mounts_each_file_that_it_names_and_opens_no_port_to_the_network():
    compose = (FOLDER / "compose.yaml").read_text()
    mounts = {inside: name for name, inside in re.findall(r"- \./(\S+):(\S+):ro", compose)}
    assert [(FOLDER / mounts[inside]).is_file() for inside in re.findall(r"_file=(\S+)", compose)] == [True] * 3
    assert re.findall(r'"(.*):\d+:\d+"', compose) == ["127.0.0.1"] * 2
