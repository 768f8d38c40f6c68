"""What users stored with a release must open, whole, in every later one. `make.py` stored the files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import dlan_tf
from dlan_tf.models.registry import MODELS
from tests.stored import make

ROOT = Path(__file__).parents[2]
FORMATS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.fixture(scope="module", params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path_factory):
    folder = shutil.copytree(request.param, tmp_path_factory.mktemp("stored") / request.param.name)
    for archive in folder.glob("*.tar.xz"):
        shutil.unpack_archive(archive, folder)
    return folder


@pytest.fixture(scope="module")
def log(stored):
    return dlan_tf.read_checkins(stored / "log.csv")


def assert_as_stored(found, stored, name):
    expected = pd.read_csv(stored / "answers.csv", index_col="stored").loc[name].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_a_run_gives_the_answers_it_gave_and_can_be_fine_tuned(stored, log, name):
    folder = stored / "runs" / name
    run = dlan_tf.load_run(folder)
    assert len(run.predictions) == run.metrics["validation"]["queries"] + run.metrics["test"]["queries"] == 84
    assert_as_stored(make.answers(make.local(run.model), log), stored, name)

    next_week = log.tail(30).assign(timestamp=lambda rows: rows["timestamp"] + pd.Timedelta(days=14))
    settings = {"epochs": 1, "learning_rate": 1e-6}
    tuned = dlan_tf.train(pd.concat([log, next_week]), from_run=folder, settings=settings, progress=False).model
    assert tuned.trained_until > run.model.trained_until
    assert tuned.constants == run.model.constants
    for before, after in zip(run.model.trainable_weights, tuned.trainable_weights, strict=True):
        # Rows may have changed places, but steps this small leave their values.
        np.testing.assert_allclose(np.sort(after.numpy(), axis=None), np.sort(before.numpy(), axis=None), atol=1e-3)


CHANGED = """
import sys
import pandas as pd
import dlan_tf
from dlan_tf.models.registry import MODELS
from tests.stored import make

log, found = dlan_tf.read_checkins("log.csv"), {}
for name in ("dlan-paper", "stan", "dlan", "fitted.keras"):
    model = dlan_tf.load_model(name if "." in name else f"runs/{name}")
    found[name] = make.answers(make.local(model), log)
assert (type(model).__name__, MODELS["stan"][0].__name__) == ("Renamed", "OtherName")
assert model.revisit.names[0] != "age" and "visits_at_night" in model.revisit.names
pd.to_pickle(found, "found.pickle")
"""


def test_a_new_feature_a_renamed_class_and_another_order_change_no_answer(stored, tmp_path):
    """The edits are made to a copy of the source. The new feature is one of them, in one file."""
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    for folder in ("dlan_tf", "datasets"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copytree(ROOT / "tests/stored", tmp_path / "tests/stored", ignore=shutil.ignore_patterns("format_*"))
    edits = {
        "    likeness = {": '    likeness = {\n        "visits_at_night": per_entry(as_float(context.hour % 24 < 6)),',
        "Features(pairs, situation,": "Features(dict(reversed(pairs.items())), dict(reversed(situation.items())),",
        'fine | {"liking": liking}': '{"liking": liking} | dict(reversed(fine.items()))',
        "DefaultDLAN": "Renamed",
        "class STAN(": "class OtherName(",
        "import STAN": "import OtherName as STAN",
        "PairNetwork": "PairScorer",
    }
    files = {file: file.read_text(encoding="utf-8") for file in (tmp_path / "dlan_tf").rglob("*.py")}
    for old, new in edits.items():
        assert any(old in text for text in files.values()), old
        files = {file: text.replace(old, new) for file, text in files.items()}
    for file, text in files.items():
        file.write_text(text, encoding="utf-8")
    subprocess.run([sys.executable, "-c", CHANGED], cwd=tmp_path, check=True)
    for name, found in pd.read_pickle(tmp_path / "found.pickle").items():
        assert_as_stored(found, stored, name)


def test_a_run_of_format_1_shows_no_private_place_and_knows_their_visitors_after_one_fine_tuning(log, stored, tmp_path):
    model, at = dlan_tf.load_model(stored / "runs" / "dlan"), pd.Timestamp(make.AT)
    private = model.catalog.places[model.catalog.is_private].index[-1]
    visitor = log.loc[log["poi_id"] == private, "user_id"].iloc[0]

    def ask(recommend, poi_id):
        answer = recommend(pd.DataFrame({"user_id": [visitor], "poi_id": poi_id, "timestamp": at}), k=50)
        return answer.set_index("poi_id").loc[poi_id]

    assert ask(make.local(model), private)[["name", "latitude"]].isna().all()
    dlan_tf.export_saved_model(model, tmp_path)
    with dlan_tf.Server(tmp_path, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        assert ask(client.recommend, private).tolist() == ask(client.recommend, "never heard of").tolist()
    upgraded = dlan_tf.train(log, from_run=stored / "runs" / "dlan", progress=False).model
    assert ask(make.local(upgraded), private)["name"] == model.catalog.places.loc[private, "name"]


def test_a_run_has_a_report(stored):
    assert dlan_tf.report(stored / "runs" / "dlan").stat().st_size > 10_000


def test_a_keras_file_keeps_its_answers_and_its_optimizer(stored, log):
    model = keras.models.load_model(stored / "fitted.keras")
    assert_as_stored(make.answers(make.local(model), log), stored, "fitted.keras")
    expected = json.loads((stored / "fitted_optimizer.json").read_text())
    norms = [float(abs(variable.numpy()).sum()) for variable in model.optimizer.variables if variable.ndim > 1]
    assert int(model.optimizer.iterations) == expected["iterations"]
    assert sorted(filter(None, norms)) == pytest.approx([*filter(None, expected["norms"])], rel=1e-5)


def test_an_export_is_served_with_the_answers_it_gave(stored, log):
    with dlan_tf.Server(stored / "export", port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        assert_as_stored(make.answers(client.recommend, log), stored, "export")


def test_a_comparison_gives_its_results_with_no_training(stored, log):
    folder = stored / "comparison"
    expected, kept = json.loads((folder / "results.json").read_text()), sorted((folder / "cells").iterdir())
    # The default of format 1 had friends and a vector for every id, and did not learn with points.
    labels = {label: label.replace("friends=2", "friends=2:points=0:id_vectors=2147483647") for label in expected}
    results = dlan_tf.compare(log, folder, models=labels.values(), settings=make.SETTINGS, progress=False).results
    assert sorted((folder / "cells").iterdir()) == kept
    for label, today in labels.items():
        assert results[today]["cpu_seconds"] == expected[label]["cpu_seconds"]
        assert results[today]["test"].items() >= expected[label]["test"].items()


def test_prepared_tfds_data_is_read_as_it_is(stored):
    dataset = tfds.load("synthetic_city:1.0.0", split="train", data_dir=stored, download=False)
    pd.testing.assert_frame_equal(dlan_tf.read_checkins(dataset), dlan_tf.synthetic_city(), check_exact=True)
