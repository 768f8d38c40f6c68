import keras
import numpy as np
import pytest
import tensorflow as tf

import dlan_tf
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.errors import InputError
from dlan_tf.training.devices import best_precision
from dlan_tf.training.fit import fit, scorer
from dlan_tf.training.job import Job
from tests.training import tiny

MIXED = ["mixed_float16", "mixed_bfloat16"]


@pytest.fixture(scope="module")
def world(tiny_city):
    """The city's places, dealt out to four continents, with gaps of eight years in every trail."""
    continent = tiny_city["poi_id"].factorize()[0] % 4
    years = np.arange(len(tiny_city)) // 200 * 8
    return dlan_tf.prepare(
        tiny_city.assign(
            latitude=tiny_city["latitude"] % 1 + np.array([40, -34, 35, -41])[continent],
            longitude=tiny_city["longitude"] % 1 + np.array([-74, 18, 139, 106])[continent],
            timestamp=tiny_city["timestamp"] - ((16 - years) * 365).astype("timedelta64[D]"),
        )
    )


def fitted(data, name, precision):
    keras.utils.set_random_seed(0)
    model = dlan_tf.create_model(name, data.catalog, dtype=precision, dropout=0, **tiny.SETTINGS)
    curve = fit(model, data.encoded, data.split.train, Job(), epochs=2)
    return model, [epoch["loss"] for epoch in curve]


@pytest.mark.parametrize("name", ["dlan", "dlan-paper"])
def test_mixed_precision_follows_float32_across_continents_and_years(world, name):
    _, expected = fitted(world, name, "float32")
    for precision in MIXED:
        model, losses = fitted(world, name, precision)
        assert losses != expected
        np.testing.assert_allclose(losses, expected, rtol=0.02)
        assert {layer.compute_dtype for layer in scorer(model)._flatten_layers()} == {"float32"}


def test_loss_scaling_never_makes_a_table_dense_and_skips_an_overflow(world):
    model = dlan_tf.create_model("dlan-paper", world.catalog, dtype="mixed_float16", **tiny.SETTINGS)
    model.compile(jit_compile=False)
    model.build_optimizer()
    batch = TrainingWindows.of(world.encoded, world.split.train, model.settings, 0).batch(0)
    step, table = model.on_replicas(model.train_step), model.embedding.place.vectors

    graph = step.get_concrete_function(batch).graph
    graphs = [graph, *(function.graph for function in graph._functions.values())]
    tensors = [tensor for each in graphs for operation in each.get_operations() for tensor in operation.outputs]
    assert {tensor.op.type for tensor in tensors if tensor.shape == table.shape} <= {"ReadVariableOp"}
    # A dense gradient whose shape is known only at run time would escape that, but not this.
    dense = [tensor for tensor in tensors if tensor.op.type == "UnsortedSegmentSum" and "gradient" in tensor.name]
    assert not dense

    before = table.numpy()
    model.optimizer.dynamic_scale.assign(2.0**60)
    assert tf.math.is_finite(step(batch)["step_loss"])
    assert model.optimizer.dynamic_scale.numpy() == 2.0**59
    np.testing.assert_array_equal(table.numpy(), before)


def test_keras_fit_stops_on_a_loss_that_is_not_finite(world):
    model = dlan_tf.create_model("dlan-base", world.catalog, learning_rate=1e30, **tiny.SETTINGS)
    model.compile(jit_compile=False)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        model.fit(world.train, epochs=3, verbose=0)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [
        ([], "float32"),
        ([(6, 0)], "float32"),
        ([(7, 5)], "mixed_float16"),
        ([(9, 0)], "mixed_bfloat16"),
        ([(8, 0), (7, 0)], "mixed_float16"),
    ],
)
def test_auto_suits_the_oldest_gpu(capabilities, precision):
    assert best_precision(capabilities) == precision
