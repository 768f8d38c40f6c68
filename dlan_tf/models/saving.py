"""Opens a saved model."""

import contextlib
import json
import os
import re
import zipfile
from pathlib import Path

import keras

from dlan_tf.errors import InputError
from dlan_tf.models import MODEL_FILE
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.registry import Model, find_model, label_of
from dlan_tf.models.weights import MISMATCH


def load_model(path: str | os.PathLike[str], model: Model | None = None) -> Recommender:
    """Loads a `.keras` file, or the model of a run folder.

    A file never makes this import anything. For a class of your own, import it first, or name it as `model`.
    """
    kind = Recommender if model is None else find_model(model)[0]
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    advice = "Give the --out folder of `dlan train`, or a file from `model.save`."
    if not file.is_file():
        raise InputError(f"{file}: no such file. {advice}")
    try:
        loaded = keras.saving.load_model(file)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        # Keras wraps what a model raises while it loads its weights.
        if mismatch := re.search(f"{MISMATCH}.*", str(error)):
            raise InputError(f"{file}: {mismatch[0]}") from None
        if own := _unknown_class(file):
            raise InputError(
                f"{file}: its model is of a class that is not part of dlan-tf, and a file may not import code. "
                f"If you trust that code, pass --model {own}, or import the class first."
            ) from None
        raise InputError(f"{file}: not a model of dlan-tf, or damaged. {advice}") from error
    if not isinstance(loaded, Recommender):
        raise InputError(f"{file}: a Keras model, but not one of dlan-tf. {advice}")
    if model is not None and not isinstance(loaded, kind):
        raise InputError(f"{file}: its model is {loaded.name}, and not {label_of(model)}. Leave out --model.")
    return loaded


def _unknown_class(file: Path) -> str | None:
    """`package.module:Class`, as the file has it."""
    with (
        contextlib.suppress(ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile),
        zipfile.ZipFile(file) as archive,
    ):
        config = json.loads(archive.read("config.json"))
        name = str(config["registered_name"])
        if name.startswith("dlan_tf>") and keras.saving.get_registered_object(name) is None:
            module = "MODULE" if config["module"] in (None, "__main__") else config["module"]
            return re.sub(r"[^\w.:]", "", f"{module}:{config['class_name']}")
    return None
