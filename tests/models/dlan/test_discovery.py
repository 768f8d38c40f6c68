import keras
import numpy as np
import pytest

import dlan_tf
from dlan_tf.layers.pool import Pool
from dlan_tf.models.dlan.coarse_score import CoarseScore
from dlan_tf.models.dlan.new_places import new_places


def scan(model, context, query):
    return model.discovery.scan(context, query, Pool(model.tensors, model.catalog.public))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("rows", [1, 2], ids=["places that all queries share", "each query's own places"])
def test_the_coarse_score_is_a_liking_plus_features_that_the_query_weighs(rows):
    layer, query, category = CoarseScore(categories=2, d=4), normal(2, 3, 4), np.int32([[0, 1, 1, 0, 1]] * rows)
    features = {"near": normal(2, 3, 5, seed=1), "popular": normal(rows, 1, 5, seed=2)}
    layer(query, category, features)
    layer.set_weights([normal(*weight.shape, seed=seed) for seed, weight in enumerate(layer.weights)])
    vectors, taste, taste_bias, gates, gate_bias = layer.get_weights()
    near, popular = query[1, 2] @ gates + gate_bias
    liking = (query[1, 2] @ taste + taste_bias) @ vectors[1]
    expected = liking + near * features["near"][1, 2, 4] + popular * features["popular"][-1, 0, 4]
    assert [float(x[1, 2, 4]) for x in layer(query, category, features)] == pytest.approx([expected, liking], abs=1e-4)


@pytest.fixture(scope="module")
def asked(small_data):
    """A model of random weights, and queries with so few check-ins that the scan misses none of their places."""
    model = dlan_tf.DLAN(small_data.catalog, history=6, constants={"shortlist": 10})
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(0.15 * normal(*weight.shape, seed=seed))
    window, _ = next(small_data.held_out["test"].batches(4))
    context = model.context(keras.tree.map_structure(keras.ops.convert_to_tensor, window))
    return model, context, model.encode(context).discovery


def test_the_scan_of_the_catalog_gives_the_coarse_score_that_training_learns(asked):
    model, context, query = asked
    public = np.tile(np.arange(model.catalog.public, dtype=np.int32), (4, 1))
    trained, _ = model.discovery.logits(query, public, *model.discovery.features(query, public))
    np.testing.assert_allclose(scan(model, context, query), trained[:, 0], atol=1e-4)


def random_model(data, **constants):
    model = dlan_tf.DLAN(data.catalog, constants=constants)
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(0.15 * normal(*weight.shape, seed=seed))
    return model, keras.tree.map_structure(keras.ops.convert_to_tensor, next(data.held_out["test"].batches(4))[0])


def test_the_few_places_of_the_scan_carry_the_weight_of_all(small_data):
    """In blocks larger than the city, it no longer matters where that weight lies."""
    model, window = random_model(small_data, scanned_places=2, block_km2=1e5)
    context = model.context(window)
    query, public = model.encode(context).discovery, np.tile(np.arange(model.catalog.public, dtype=np.int32), (4, 1))
    trained, _ = model.discovery.logits(query, public, *model.discovery.features(query, public))
    np.testing.assert_allclose(scan(model, context, query), trained[:, 0], atol=2e-3)


def test_a_wide_point_gets_a_longer_shortlist_whatever_else_is_in_its_batch(small_data):
    model, window = random_model(small_data, shortlist=5, area_shortlist=20)
    degrees = {name: np.full((4, 1), getattr(model.catalog, name)[0], np.float32) for name in ("latitude", "longitude")}

    def weights(*accuracies):
        context = model.context(window | degrees | {"accuracy_m": np.int32(accuracies)[:, None]})
        new = new_places(model.discovery, context, model.encode(context).discovery, knows_points=True)
        return new.weights.numpy(), new.shortlist.shape[1]

    (narrow, few), (mixed, many) = weights(0, 50, 50, 50), weights(0, 50, 2000, 50)
    assert (few, many) == (5, 20)
    np.testing.assert_allclose(mixed[[0, 1, 3]], narrow[[0, 1, 3]], rtol=1e-4)


def test_the_fine_stage_shares_out_the_shortlist_and_changes_nothing_else(asked):
    model, context, query = asked
    shares = new_places(model.discovery, context, query, knows_points=True).weights.numpy()
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    for row, logits in enumerate(scan(model, context, query).numpy()):
        is_new = ~np.isin(np.arange(len(logits)), context.key[row])
        coarse = np.exp(logits) * is_new / (np.exp(logits) * is_new).sum()
        changed = np.flatnonzero(~np.isclose(shares[row], coarse, rtol=1e-4, atol=0))
        assert len(changed) >= 8 and set(changed) <= set(np.argsort(-coarse)[:10])
