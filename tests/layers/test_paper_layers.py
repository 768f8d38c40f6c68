"""Each layer of the paper against a slow, literal version of its equations."""

import keras
import numpy as np
import pytest
from scipy.special import softmax

from dlan_tf.data.globe import on_globe
from dlan_tf.layers.attention_matching import AttentionMatching
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.check_in_embedding import CheckInEmbedding
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import kilometres
from dlan_tf.layers.interval_attention import IntervalAttention
from dlan_tf.layers.interval_bias import IntervalBias
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.user_similarity import UserSimilarity
from tests.logs import haversine_km

N, D, HEADS = 5, 6, 3
CAUSAL = np.tri(N, dtype=bool)[None]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def literal_interval(layer, interval, head=0):
    """Equations 9 and 11, with alpha the shortest interval and beta the longest."""
    at_alpha, at_beta = layer.ends.numpy()[:, head, 0, 0]
    return np.sum((at_alpha * (layer.longest - interval) + at_beta * (interval - 0)) / (layer.longest - 0))


def test_distances_are_haversine_distances_anywhere_on_earth():
    spots = np.array([(40.7, -74), (40.7002, -74), (35.7, 139.7), (-33.9, 151.2), (0, 179.999), (0, -179.999), (89, 5)])
    position = (on_globe(*spots.T) - on_globe(*spots[:1].T)).astype(np.float32)[:, None]
    expected = [[haversine_km(first, second) for second in spots] for first in spots]
    np.testing.assert_allclose(kilometres(position, position)[0], expected, rtol=2e-4, atol=2e-3)


def test_a_check_in_is_user_plus_place_plus_local_hour_of_the_week(small_data):
    window, _ = next(small_data.held_out["test"].batches(2))
    tensors = CatalogTensors(small_data.catalog)
    context = Context.of(keras.tree.map_structure(keras.ops.convert_to_tensor, window), tensors)
    layer = CheckInEmbedding(tensors.users, tensors.places, D)
    users, places, hours = (table.vectors.numpy() for table in (layer.user, layer.place, layer.hour_of_week))
    expected = users[window["user"][0]] + places[window["place"][0, -1]] + hours[int(context.hour[0, -1])]
    np.testing.assert_allclose(layer(context.user, context.place, context.hour)[0, -1], expected, atol=1e-6)


def test_the_interval_bias_is_the_sum_of_the_interpolated_vectors():
    layer, intervals = IntervalBias(50.0, D, HEADS), np.array([[[0, 7.5, 50]]], np.float32)
    expected = [[literal_interval(layer, interval, head) for interval in intervals[0, 0]] for head in range(HEADS)]
    np.testing.assert_allclose(layer(intervals)[0, :, 0], expected, atol=1e-6)


@pytest.mark.parametrize("longest", [(3.0, 2.0), None])
def test_attention_equals_equations_13_to_15_on_each_prefix(longest):
    layer, x = IntervalAttention(D, HEADS, longest), normal(1, N, D)
    hours, km = np.abs(normal(2, 1, N, N, seed=1)) * 20
    output, _ = layer(x, x, CAUSAL, hours, km)
    w_q, w_k, w_v, w_o = (
        dense.kernel.numpy() for dense in (layer.to_query, layer.to_key, layer.to_value, layer.to_output)
    )
    for i in range(N):
        heads = []
        for head, columns in enumerate(np.split(np.arange(D), HEADS)):
            q, k, v = (x[0, : i + 1] @ w[:, columns] for w in (w_q, w_k, w_v))
            terms = zip(layer.biases, (hours, km), strict=False)
            bias = sum(np.array([literal_interval(b, value, head) for value in t[0, i, : i + 1]]) for b, t in terms)
            heads.append(softmax((q[i] @ k.T + bias) / np.sqrt(D)) @ v)
        np.testing.assert_allclose(output[0, i], np.concatenate(heads) @ w_o, atol=1e-5)


def test_friends_equal_equations_16_to_18():
    layer, r, bank, user = UserSimilarity(8, D), normal(1, N, D), normal(8, D, seed=1), 3
    bank[user] = r[0].mean(axis=0)  # the best match, were one allowed to be one's own friend
    layer.bank.assign(bank)
    output = layer(r, np.array([user], np.int32), CAUSAL, r)
    for i in range(N):
        mean = r[0, : i + 1].mean(axis=0)
        w = {v: max(mean @ bank[v] / np.linalg.norm(mean) / np.linalg.norm(bank[v]), 0) for v in range(8) if v != user}
        friends = sorted(w, key=w.get)[-2:]
        theirs = sum(w[v] / sum(w[k] for k in friends) * bank[v] for v in friends)
        np.testing.assert_allclose(output[0, i], 7 / 8 * r[0, i] + 1 / 8 * theirs, atol=1e-5)


def test_without_a_similar_user_a_position_stays_as_it_is():
    layer, r = UserSimilarity(3, D), np.abs(normal(1, N, D))
    layer.bank.assign(-np.ones((3, D)))
    np.testing.assert_array_equal(layer(r, np.array([0], np.int32), CAUSAL, r), r)


def test_the_bank_holds_each_users_mean_of_the_latest_epoch():
    layer, r = UserSimilarity(3, D), normal(3, N, D)
    layer.bank.assign(np.ones((3, D)))
    counted = np.arange(N) >= np.array([[0], [3], [0]])
    layer.sums.assign_add(layer.tally(r, np.array([2, 2, 3], np.int32), counted))  # user 3 is the unknown one
    layer.refresh()
    np.testing.assert_allclose(layer.bank[2], np.concatenate([r[0], r[1, 3:]]).mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(layer.bank[:2], 1)
    assert not layer.sums.numpy().any()


def test_matching_equals_equation_19_whose_time_term_cancels():
    layer, r, places = AttentionMatching(D, 4.0), normal(1, N, D), normal(1, 7, D, seed=1)
    km, time_term = np.abs(normal(1, N, 7, seed=2)) * 9, normal(N, seed=3)
    literal = [
        [
            (places[0, c] @ r[0, j] + literal_interval(layer.bias, km[0, j, c]) + time_term[j]) / np.sqrt(D)
            for j in range(N)
        ]
        for c in range(7)
    ]
    actual = softmax(layer(r, places, km)[0], axis=1).sum(axis=0)
    np.testing.assert_allclose(actual, softmax(literal, axis=0).sum(axis=1), atol=1e-5)


def test_the_pair_network_is_a_perceptron_that_the_query_steers():
    layer, query, features = (
        PairNetwork(4),
        normal(2, 3, D),
        {"a": normal(2, 3, N, seed=1), "b": normal(2, 1, N, seed=2)},
    )
    layer(query, features)
    layer.set_weights([normal(*weight.shape, seed=i) for i, weight in enumerate(layer.weights)])
    x = np.array([features["a"][1, 2, 4], features["b"][1, 0, 4]])
    hidden = np.maximum(layer.kernel.numpy() @ x + layer.shift(query)[1, 2], 0)
    assert float(layer(query, features)[1, 2, 4]) == pytest.approx(
        hidden @ layer.readout(query)[1, 2].numpy(), abs=1e-4
    )
