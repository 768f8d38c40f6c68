"""Every public layer takes plain arguments and any length, round-trips its config, and has an example that runs."""

import doctest
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from dlan_tf import layers

D = 6


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def causal(n):
    return np.tri(n, dtype=bool)[None].repeat(2, axis=0)


# For each layer: its arguments, and its inputs at a length of n.
CASES = {
    "AttentionMatching": ((D, 4.0), lambda n: (floats(2, n, D), floats(1, n + 2, D), floats(2, n, n + 2))),
    "CheckInEmbedding": ((3, 4, D), lambda n: (np.int32([0, 3]), np.ones((2, n), np.int32), floats(2, n))),
    "Embedding": ((4, D, "place"), lambda n: (np.ones((2, n), np.int32),)),
    "FeatureDense": ((D,), lambda n: ({"a": floats(2, n, 1), "b,c": floats(2, n, 2)},)),
    "GatedSum": ((), lambda n: (floats(2, n, D), {"a": floats(2, n, n + 2), "b": floats(2, 1, n + 2)})),
    "InterpolatedMatrices": (([0.0, 2.0], D), lambda n: (floats(2, n, D),)),
    "IntervalAttention": (
        (D, 3, (1.0, 2.0)),
        lambda n: (floats(2, n, D), floats(2, n, D), causal(n), floats(2, n, n), floats(2, n, n)),
    ),
    "IntervalBias": ((5.0, D, 3), lambda n: (floats(2, n, n),)),
    "PairNetwork": ((4,), lambda n: (floats(2, n, D), {"a": floats(2, 1, n + 2), "b": floats(2, n, n + 2)})),
    "SkipCell": ((D, 2), lambda n: (floats(n, D + 2), [floats(n, 2 * D)])),
    "SpatioTemporalLSTM": ((D, True), lambda n: (floats(2, n, 3), floats(2, n), floats(2, n), floats(2, n))),
    "UserSimilarity": ((8, D), lambda n: (floats(2, n, D), np.int32([0, 3]), causal(n), floats(2, n, D))),
}


@pytest.mark.parametrize("name", layers.__all__)
def test_one_graph_of_a_layer_rebuilt_from_its_config_serves_every_length(name):
    arguments, inputs_of = CASES[name]
    layer = getattr(layers, name)(*arguments)
    layer(*inputs_of(3))
    layer.set_weights([floats(*weight.shape) for weight in layer.weights])
    copy = keras.layers.deserialize(json.loads(json.dumps(keras.layers.serialize(layer))))
    assert json.dumps(copy.get_config()) == json.dumps(layer.get_config())
    copy(*inputs_of(3))
    copy.set_weights(layer.get_weights())

    def of_any_length(one, other):
        return tf.TensorSpec([a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)], one.dtype)

    specs = tf.nest.map_structure(of_any_length, inputs_of(3), inputs_of(4))
    graph = tf.function(lambda *inputs: copy(*inputs), input_signature=specs, autograph=False)
    for length in (1, 300):
        found, expected = (tf.nest.flatten(call(*inputs_of(length)))[0] for call in (graph, layer))
        np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("name", layers.__all__)
def test_its_example_runs(name):
    kind = getattr(layers, name)
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {name: kind, "np": np, "keras": keras}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_named_features_may_come_in_any_order():
    layer, query, a, b = layers.PairNetwork(4), floats(1, 2, D), floats(1, 2, 3), floats(1, 1, 3)
    np.testing.assert_array_equal(layer(query, {"a": a, "b": b}), layer(query, {"b": b, "a": a}))


def test_all_features_may_be_the_same_for_every_query():
    layer, query, shared = layers.PairNetwork(4), floats(1, 2, D), floats(1, 1, 3)
    np.testing.assert_allclose(layer(query, {"a": shared}), layer(query, {"a": shared.repeat(2, 1)}), rtol=1e-5)
