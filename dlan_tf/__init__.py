"""Next-place recommendation, from a log of check-ins to a model in TF Serving."""

import importlib
import sys
from pathlib import Path
from typing import Any

import wrapt

__version__ = "0.2.0"

# In a checkout, `datasets/` and `export/` lie beside this package, not in it.
if not (Path(__file__).parent / "export").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# The builders register themselves as soon as TFDS is imported, which is now if it already has been.
wrapt.register_post_import_hook(
    lambda _: importlib.import_module("dlan_tf.datasets.common.register"), "tensorflow_datasets"
)


def _register_models(_: object) -> None:
    # If one of our layers or models is what imports Keras, it is half loaded now, and registers itself in a moment.
    if not any(
        name.startswith(("dlan_tf.internals", "dlan_tf.layers.", "dlan_tf.models.")) for name in list(sys.modules)
    ):
        importlib.import_module("dlan_tf.models.registry")


# Likewise the models, so that `keras.models.load_model` finds them.
wrapt.register_post_import_hook(_register_models, "keras")

# Each public name is imported on first use, since Keras and TensorFlow take seconds to load.
_PUBLIC = {
    "Catalog": "data.preparing.catalog",
    "Client": "export.client",
    "DLAN": "models.registry",
    "InputError": "errors",
    "NotSaved": "errors",
    "Recommender": "models.recommender",
    "Server": "export.server",
    "compare": "runs.comparing.compare",
    "create_model": "models.registry",
    "evaluate": "evaluation.evaluate",
    "export_saved_model": "export.writer",
    "load_model": "models.saving",
    "load_run": "runs.folder",
    "prepare": "data.preparing.prepared",
    "read_checkins": "data.reading.reader",
    "read_listings": "data.reading.listings",
    "recommend": "inference.recommend",
    "recommend_spark": "inference.spark",
    "report": "runs.reporting.report",
    "starter": "models.dlan.starter",
    "synthetic_city": "data.synthetic",
    "study": "runs.comparing.study",
    "train": "runs.training.train",
}
__all__ = [*_PUBLIC, "plots"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("dlan_tf.plots")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'dlan_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dlan_tf.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
