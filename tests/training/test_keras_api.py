"""`model.fit` on one device, and on JAX."""

import importlib.util

import numpy as np
import pytest

import dlan_tf
from tests.training import tiny

ON_JAX = """
import sys
sys.modules["tensorflow"] = None

import dlan_tf
from dlan_tf.data.preparing.training_windows import TrainingWindows
from tests.training import tiny

data = dlan_tf.prepare(tiny.city())
model = dlan_tf.DLAN(data.catalog, friends=2, **tiny.SETTINGS)
windows = TrainingWindows.of(data.encoded, data.split.train, model.settings, seed=0)
model.compile()
batches = (windows.batch(step) for step in range(10**6))
losses = model.fit(batches, steps_per_epoch=windows.steps, epochs=4, verbose=0).history["loss"]
assert losses[-1] < losses[0] - 0.1, losses
assert model.friends.bank.numpy().any()
"""


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="jax is not installed")
def test_the_model_fits_on_jax_without_tensorflow():
    with tiny.python("-c", ON_JAX, KERAS_BACKEND="jax") as process:
        tiny.finish(process)


def test_a_saved_model_goes_on_with_its_optimizer_and_the_next_epoch(tiny_city, tmp_path):
    data = dlan_tf.prepare(tiny_city)
    model = dlan_tf.create_model("dlan-base", data.catalog, dropout=0, **tiny.SETTINGS)
    model.compile(jit_compile=False)
    model.fit(data.train, verbose=0)
    # The windows follow the model's settings: 64 queries a step, where the default would make it one step.
    assert model.optimizer.iterations.numpy() >= 480 / 64
    model.save(tmp_path / "model.keras")
    loaded = dlan_tf.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.fit(data.train, verbose=0)
    for weight, expected in zip(loaded.weights, model.weights, strict=True):
        np.testing.assert_allclose(weight.numpy(), expected.numpy(), atol=1e-6)
