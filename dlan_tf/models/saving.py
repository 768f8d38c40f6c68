"""Opens a saved model."""

import os
import re
import zipfile
from pathlib import Path

import keras

from dlan_tf.errors import InputError
from dlan_tf.models import MODEL_FILE, registry  # noqa: F401 - importing a model is what lets Keras find it
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.weights import MISMATCH


def load_model(path: str | os.PathLike[str]) -> Recommender:
    """Loads a `.keras` file, or the model of a run folder."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    advice = "Give the --out folder of `dlan train`, or a file from `model.save`."
    if not file.is_file():
        raise InputError(f"{file}: no such file. {advice}")
    try:
        model = keras.saving.load_model(file)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        # Keras wraps what a model raises while it loads its weights.
        if mismatch := re.search(f"{MISMATCH}.*", str(error)):
            raise InputError(f"{file}: {mismatch[0]}") from None
        raise InputError(f"{file}: not a model of dlan-tf, or damaged. {advice}") from error
    if not isinstance(model, Recommender):
        raise InputError(f"{file}: a Keras model, but not one of dlan-tf. {advice}")
    return model
