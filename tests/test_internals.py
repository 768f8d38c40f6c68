import ast
from pathlib import Path

import keras
import pytest
import tensorflow as tf

from dlan_tf import internals

ROOT = Path(__file__).parent.parent
THEIRS = (keras.Sequential(), keras.optimizers.Adam(), tf.distribute.MirroredStrategy)


def test_a_missing_name_is_an_error_that_names_it():
    with pytest.raises(RuntimeError, match=r"needs Model\._renamed, which this Keras or TensorFlow lacks"):
        internals.private(keras.Model, "_renamed")


def test_no_other_module_uses_or_overrides_a_private_name_of_keras_or_tensorflow():
    private = {name for owner in THEIRS for name in dir(owner) if name.startswith("_") and not name.endswith("__")}
    private |= {
        "_momentums",
        "_velocities",
        "_resource",
        "_make_callable_from_options",
        "_loss_tracker",
        "_variant_tensor",
    }
    found = []
    for file in (file for folder in ("dlan_tf", "datasets", "export") for file in (ROOT / folder).rglob("*.py")):
        text = file.read_text(encoding="utf-8")
        if file.name != "internals.py" and ("keras" in text or "tensorflow" in text):
            names = {getattr(node, "attr", None) or getattr(node, "name", None) for node in ast.walk(ast.parse(text))}
            modules = [module for module in ("tensorflow.python", "keras.src") if module in text]
            found += [(file.name, name) for name in [*names & private, *modules]]
    assert found == []
