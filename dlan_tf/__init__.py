"""Next-place recommendation, from a log of check-ins to a model in TF Serving."""

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# In a checkout, `datasets/` and `export/` lie beside this package, not in it.
if not (Path(__file__).parent / "export").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Each public name is imported on first use, since Keras and TensorFlow take seconds to load.
_PUBLIC = {
    "Catalog": "data.catalog",
    "Client": "export.client",
    "DLAN": "models.dlan",
    "InputError": "errors",
    "create_model": "models.registry",
    "evaluate": "evaluation.evaluate",
    "export_saved_model": "export.writer",
    "load_model": "models.saving",
    "load_run": "runs.folder",
    "prepare": "data.prepared",
    "read_checkins": "data.reader",
    "recommend": "inference.recommend",
    "train": "runs.train",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'dlan_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dlan_tf.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC])
