"""Stores what a user of this version would have on disk, with its answers: `python tests/stored/make.py FOLDER`.

Run it once for each released format, with that release's code. All check-ins are invented.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import pandas as pd
import tensorflow_datasets as tfds

import dlan_tf
from dlan_tf.models.registry import MODELS

SETTINGS = {"d": 10, "history": 24, "epochs": 3, "batch_queries": 64, "window_queries": 8, "learning_rate": 0.03}
COMPARED = ["dlan:friends=2", "dlan-paper", "markov"]
AT = "2024-07-05T18:00Z"


def answers(ask, log):
    """The top 8 of four users and a newcomer: with the query time, without it, and of new places alone."""
    users = [*sorted(set(log["user_id"]))[:4], "newcomer"]
    requests = {"timed": {"at": AT}, "untimed": {}, "new": {"at": AT, "exclude_visited": True}}
    frames = [ask(log, k=8, users=users, **request).assign(request=name) for name, request in requests.items()]
    return pd.concat(frames, ignore_index=True)[["request", "user_id", "poi_id", "score"]]


def local(model):
    return lambda *args, **kwargs: dlan_tf.recommend(model, *args, **kwargs)


def compare(log, folder):
    return dlan_tf.compare(log, folder, models=COMPARED, settings=SETTINGS, progress=False)


def main(folder):
    folder.mkdir()
    dlan_tf.synthetic_city(users=14, places=50, check_ins=420).to_csv(folder / "log.csv", index=False)
    log, found = dlan_tf.read_checkins(folder / "log.csv"), {}
    for name in MODELS:
        run = dlan_tf.train(log, folder / "runs" / name, model=name, settings=SETTINGS, progress=False)
        found[name] = answers(local(run.model), log)

    data = dlan_tf.prepare(log)
    keras.utils.set_random_seed(0)
    model = dlan_tf.DLAN(data.catalog, **SETTINGS)
    model.compile(jit_compile=False)
    model.fit(data.train, epochs=2, verbose=0)
    model.save(folder / "fitted.keras")
    found["fitted.keras"] = answers(local(model), log)
    moments = [variable.numpy() for variable in model.optimizer.variables if variable.ndim > 1]
    optimizer = {"iterations": int(model.optimizer.iterations), "norms": sorted(float(abs(m).sum()) for m in moments)}
    (folder / "fitted_optimizer.json").write_text(json.dumps(optimizer) + "\n")

    dlan_tf.export_saved_model(dlan_tf.load_model(folder / "runs" / "dlan"), folder / "export")
    with dlan_tf.Server(folder / "export", port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        found["export"] = answers(client.recommend, log)
    pd.concat(found, names=["stored"]).droplevel(1).to_csv(folder / "answers.csv", float_format="%.6g")

    compare(log, folder / "comparison")
    with tempfile.TemporaryDirectory() as data_dir:
        tfds.load("synthetic_city", data_dir=data_dir)
        shutil.make_archive(folder / "tfds", "xztar", data_dir, "synthetic_city")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
