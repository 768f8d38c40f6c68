"""Writes a model as the next version of a TF Serving base folder."""

import errno
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.protocols import MIN_VISITORS
from dlan_tf.data.preparing.windows import WINDOW
from dlan_tf.errors import InputError
from dlan_tf.export.loaded import WARMUP_FILE, LoadedVersion
from dlan_tf.export.tensors import predict_request
from dlan_tf.export.versions import versions_in
from dlan_tf.inference.ranker import SIGNATURES, Ranker
from dlan_tf.inference.requests import Filters
from dlan_tf.models.recommender import Recommender
from dlan_tf.versions import versions
from dlan_tf.writing import draft_in, publish

FORMAT_VERSION = 1
CARD_FILE = Path("assets.extra", "model_card.json")


def export_saved_model(
    model: Recommender, base: str | os.PathLike[str], metrics: Mapping[str, Any] | None = None
) -> Path:
    """Writes `base/<next integer>/`, in float32, and returns that folder.

    It is written aside, loaded and queried as TF Serving will, and only then renamed, so a version is whole or absent.

    Args:
        metrics: A run's, for the model card.
    """
    base = Path(base)
    if base.is_file() or (base / "saved_model.pb").exists():
        raise InputError(f"{base} is a file or a single version. Give the folder that holds the numbered versions.")
    if model.catalog.public > (model.catalog.visitors >= MIN_VISITORS).sum():
        warnings.warn(
            "this model is of a research protocol, and recommends places with one or two visitors, homes included, to "
            'anyone. To serve real people, train with the protocol "time".',
            stacklevel=2,
        )
    base.mkdir(parents=True, exist_ok=True)
    ranker = Ranker(model.copy())
    with draft_in(base, "version") as draft:
        _save(ranker, draft)
        (draft / CARD_FILE).parent.mkdir()
        (draft / CARD_FILE).write_text(json.dumps(_card(model, metrics or {}), indent=2) + "\n")
        requests = _sample_requests(model)
        with tf.io.TFRecordWriter(str(draft / WARMUP_FILE)) as records:
            for signature, inputs in requests.items():
                log = prediction_log_pb2.PredictionLog()
                log.predict_log.request.CopyFrom(predict_request(signature, inputs, "dlan", None))
                records.write(log.SerializeToString())
        with LoadedVersion(draft) as loaded:
            for signature, inputs in requests.items():
                scores = loaded.predict(signature, inputs)["scores"]
                if not (np.isfinite(scores).all() and scores.max() > 0):
                    raise InputError("the model's scores are not finite, so nothing was exported. Train it anew.")
        return _publish(draft, base)


def _save(ranker: Ranker, folder: Path) -> None:
    functions = {signature: ranker.function(signature) for signature in SIGNATURES}
    # Only the bare variables are tracked. With the Keras model in their place, TF Serving's loader cannot find them.
    root = tf.Module()
    root.weights = list({id(v): v for function in functions.values() for v in function.variables}.values())
    root.tables = list(ranker.tables.values())
    tf.saved_model.save(root, str(folder), functions, tf.saved_model.SaveOptions(experimental_custom_gradients=False))


def _sample_requests(model: Recommender) -> dict[str, dict[str, np.ndarray]]:
    """An invented query for each signature: nobody's real history travels with the model."""
    catalog = model.catalog
    places = np.resize(catalog.place_ids[:16].to_numpy(object), (1, WINDOW))
    inputs = {
        "user_id": np.array(["warm-up"], object),
        "history_poi_ids": places,
        "history_timestamps": np.maximum(
            catalog.trained_until - 3600 * np.arange(WINDOW, dtype=np.int64)[None, ::-1], 0
        ),
        "history_length": np.array([WINDOW], np.int32),
        "query_time": np.array([catalog.trained_until + 3600], np.int64),
        "k": np.array([10], np.int32),
    }
    return {"serving_default": inputs, "filtered": inputs | Filters().inputs(1)}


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
            "first": iso(catalog.trained_from),
            "trained_until": iso(catalog.trained_until),
        },
        "metrics": {
            name: part for name, part in metrics.items() if name.startswith(("protocol", "validation", "test"))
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
