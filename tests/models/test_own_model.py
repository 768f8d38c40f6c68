"""The model of docs/research.md, in a file of its own as a researcher would have it."""

import json
import subprocess
import sys

import pytest
import tensorflow as tf

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.models.baselines.frequency import Frequency
from tests.test_docs import ROOT, blocks

MODEL = "my_models:SmallAttention"
SOURCE = blocks(ROOT / "docs/research.md", "python")[1] + '\nopen("imported", "w").close()\n'


@pytest.fixture(scope="module")
def folder(small_city, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "my_models.py").write_text(SOURCE)
    small_city.to_csv(folder / "log.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = ["--protocol", "paper", "--set", "history=16", "--set", "epochs=8", "--xla", "off"]
        assert main(["train", "log.csv", "--model", MODEL, "--out", "run", *options]) == 0
        yield folder


def test_it_learns_more_than_popularity(folder):
    run = dlan_tf.load_run(folder / "run")
    assert run.metrics["test"]["mrr@20"] > (1 / run.predictions["rank_popularity"].dropna()).mean() + 0.05


def test_its_code_is_imported_only_when_it_is_named_and_its_export_is_served(folder, small_city):
    (folder / "imported").unlink()
    script = f"""
import os
from dlan_tf.cli.main import main
assert main(["export", "run", "models"]) == 2 and not os.path.exists("imported")
assert main(["export", "run", "models", "--model", "{MODEL}"]) == 0 and os.path.exists("imported")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"pass --model {MODEL}" in done.stderr
    with dlan_tf.Server(folder / "models", port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        served = client.recommend(small_city[:200], k=3)
    local = dlan_tf.recommend(dlan_tf.load_model(folder / "run"), small_city[:200], k=3)
    assert served["poi_id"].tolist() == local["poi_id"].tolist()


def test_a_comparison_trains_it_anew_once_its_file_has_changed(folder, capsys):
    command = ["compare", "log.csv", "--out", "table", "--models", f"{MODEL}:epochs=1:history=8"]
    for addition, trains in (("", True), ("", False), ("# another idea\n", True)):
        if addition:
            (folder / "my_models.py").write_text(SOURCE + addition)
        assert main(command) == 0
        assert (f"Training {MODEL}" in capsys.readouterr().err) == trains
    assert list(json.loads((folder / "table/results.json").read_text())) == [command[-1]]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("no_such_module:Model", "No module named 'no_such_module'"),
        ("my_models:Other", "has no Other"),
        ("my_models:dot", "extends dlan_tf.Recommender"),
        ("my_models.py", "package.module:Class"),
        ("./my_models.py:SmallAttention", "is not package.module:Class"),
        ("stan", "its model is smallattention, and not stan"),
    ],
)
def test_a_wrong_name_is_refused(folder, model, message):
    with pytest.raises(dlan_tf.InputError, match=message):
        dlan_tf.load_model(folder / "run", model)


def test_a_class_named_like_one_of_ours_does_not_take_its_files(small_data, tmp_path):
    namesake = type("Frequency", (Frequency,), {"__module__": __name__})
    for kind in (Frequency, namesake):
        dlan_tf.create_model(kind, small_data.catalog).save(tmp_path / "model.keras")
        assert type(dlan_tf.load_model(tmp_path / "model.keras")) is kind


def test_a_gradient_tape_loop_fills_the_friends_bank(small_data):
    model = dlan_tf.create_model("dlan-paper", small_data.catalog, history=32, window_queries=32)
    for window, target in small_data.train.take(2):
        with tf.GradientTape() as tape:
            loss = model.compute_loss(window, target)
        assert all(gradient is not None for gradient in tape.gradient(loss, model.trainable_weights))
    assert not model.friends.bank.numpy().any()
    model.end_epoch()
    assert model.friends.bank.numpy().any()
