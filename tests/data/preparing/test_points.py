import numpy as np
import pytest

import dlan_tf
from dlan_tf.data.preparing.points import REACH, PointSampler


@pytest.fixture(scope="module")
def catalog():
    return dlan_tf.prepare(dlan_tf.synthetic_city(100, 3000, 20_000), min_visitors=1).catalog


def draw(catalog, seed, count=400):
    generator = np.random.default_rng(seed)
    places = generator.integers(catalog.public, size=(count, 1))
    drawn = PointSampler(catalog, generator).draw(
        places, generator.random((count, 2)), generator.normal(size=(count, 1, 3))
    )
    return places[:, 0], {name: values[:, 0] for name, values in drawn.items()}


def test_68_percent_of_points_are_within_their_accuracy_and_some_are_far_off(catalog):
    places, drawn = draw(catalog, 0, 5000)
    errors = np.linalg.norm(drawn["point"] - catalog.position[:, places].T, axis=1) / drawn["point_accuracy_km"]
    assert (errors <= 1).mean() == pytest.approx(0.68, abs=0.025) and 0.005 < (errors > 4).mean() < 0.04
    assert np.quantile(drawn["point_accuracy_km"], [0, 0.5, 1]) == pytest.approx([0.01, 0.173, 3], rel=0.1)


def test_the_weighted_neighbours_count_the_places_within_reach(catalog):
    ratios = []
    for seed in range(10):
        _, drawn = draw(catalog, seed, 60)
        assert (drawn["point_reach_km"] >= REACH * drawn["point_accuracy_km"]).all()
        km = np.linalg.norm(drawn["point"][:, :, None] - catalog.position[:, : catalog.public], axis=1)
        counted = (np.exp(-drawn["point_log_chance"]) * (drawn["point_places"] >= 0)).sum(axis=1)
        ratios += list(counted / (km <= drawn["point_reach_km"][:, None] + 1e-5).sum(axis=1))
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)
