"""Writes a model as the next version of a TF Serving base folder."""

import dataclasses
import errno
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.offering import offering
from dlan_tf.data.preparing.windows import WINDOW
from dlan_tf.data.reading.listings import read_listings
from dlan_tf.errors import InputError
from dlan_tf.export.loaded import CARD_FILE, WARMUP_FILE, LoadedVersion
from dlan_tf.export.tensors import predict_request
from dlan_tf.export.versions import versions_in
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.signatures import SIGNATURES, examples, padded
from dlan_tf.models.recommender import Recommender
from dlan_tf.versions import versions
from dlan_tf.writing import draft_in, publish, write_json

FORMAT_VERSION = 2


def export_saved_model(
    model: Recommender, base: str | os.PathLike[str], metrics: Mapping[str, Any] | None = None, *, listings: Any = None
) -> Path:
    """Writes `base/<next integer>/`, in float32, and returns that folder.

    It is written aside, loaded and queried as TF Serving will, and only then renamed, so a version is whole or absent.

    Args:
        metrics: A run's, for the model card.
        listings: Today's places, in place of the model's own.
    """
    base = Path(base)
    if base.is_file() or (base / "saved_model.pb").exists():
        raise InputError(f"{base} is a file or a single version. Give the folder that holds the numbered versions.")
    # A model of format 1 has no record of who has been to a private place, so here nobody has.
    catalog = offering(model.catalog, None if listings is None else read_listings(listings))
    model = model.copy(dataclasses.replace(catalog, knows_visitors=True))
    base.mkdir(parents=True, exist_ok=True)
    with draft_in(base, "version") as draft:
        requests = _sample_requests(model)
        try:
            _save(Ranker(model, for_export=True), draft)
            (draft / CARD_FILE).parent.mkdir()
            write_json(draft / CARD_FILE, _card(model, metrics or {}))
            _write_warm_up(requests, draft / WARMUP_FILE)
        except tf.errors.OpError as error:
            cause = error.message.strip().splitlines()[-1].rpartition("; ")[2].partition(" [Op")[0]
            raise OSError(f"{base}: the export could not be written ({cause}). Is the disk full?") from error
        with LoadedVersion(draft) as loaded:
            for signature, inputs in requests.items():
                scores = loaded.predict(signature, inputs)["scores"]
                if not (np.isfinite(scores).all() and scores.max() > 0):
                    raise InputError("the model's scores are not finite, so nothing was exported. Train it anew.")
        return _publish(draft, base)


def _write_warm_up(requests: Mapping[str, dict[str, np.ndarray]], file: Path) -> None:
    logs = [
        prediction_log_pb2.PredictionLog(predict_log={"request": predict_request(signature, inputs)})
        for signature, inputs in requests.items()
    ]
    classify: dict[str, Any] = {"model_spec": {"name": "dlan", "signature_name": "recommend"}}
    classify["input"] = {
        "example_list": {"examples": [*map(tf.train.Example.FromString, requests["recommend"]["inputs"])]}
    }
    with tf.io.TFRecordWriter(str(file)) as records:
        for log in [*logs, prediction_log_pb2.PredictionLog(classify_log={"request": classify})]:
            records.write(log.SerializeToString())


def _save(ranker: Ranker, folder: Path) -> None:
    functions = {signature: ranker.function(signature) for signature in SIGNATURES}
    # Only the bare variables are tracked. With the Keras model in their place, TF Serving's loader cannot find them.
    root = tf.Module()
    root.weights = list({id(v): v for function in functions.values() for v in function.variables}.values())
    root.keys = [table.keys for table in ranker.tables.values()]
    root.tables = list(ranker.tables.values())
    tf.saved_model.save(root, str(folder), functions, tf.saved_model.SaveOptions(experimental_custom_gradients=False))


def _sample_requests(model: Recommender) -> dict[str, dict[str, np.ndarray]]:
    """Invented queries for each signature: nobody's real history, and no private place, travels with the model."""
    catalog = model.catalog
    places = [poi_id.encode() for poi_id in catalog.place_ids[: min(catalog.public, 16)]] or [b"warm-up"]
    plain = {
        "user_id": "warm-up",
        "history_poi_ids": np.resize(np.array(places, object), WINDOW),
        "history_timestamps": np.maximum(catalog.trained_until - 7200 * np.arange(WINDOW, dtype=np.int64)[::-1], 0),
    }
    timed = plain | {"query_time": catalog.trained_until + 3600, "exclude_visited": 1}
    spot = {"latitude": round(catalog.latitude[0]), "longitude": round(catalog.longitude[0])}
    everything = timed | spot | {"accuracy_m": 50_000, "max_per_category": 2}
    inputs = {signature: padded([plain, timed], signature) for signature in ("serving_default", "filtered")}
    return inputs | {"recommend": examples([plain, everything])}


def _card(model: Recommender, metrics: Mapping[str, Any]) -> dict[str, Any]:
    catalog = model.catalog
    return {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "data": {
            "check_ins": int(catalog.check_ins.sum()),
            "users": len(catalog.user_ids),
            "places": len(catalog),
            "public_places": catalog.public,
            "has_listings": catalog.has_listings,
            "first": iso(catalog.trained_from),
            "trained_until": iso(catalog.trained_until),
        },
        "metrics": {
            name: part
            for name, part in metrics.items()
            if name.startswith(("protocol", "validation", "test", "uses", "describes", "gate"))
        },
        "versions": versions(),
    }


def _publish(draft: Path, base: Path) -> Path:
    """A rename cannot replace a folder that holds anything, so two exports at once get two versions."""
    number = max(versions_in(base), default=0)
    while True:
        number += 1
        try:
            return publish(draft, base / str(number))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise
