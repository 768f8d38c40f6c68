import keras
import numpy as np
import pandas as pd
import pytest

from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context
from dlan_tf.models.dlan import DLAN
from tests.logs import catalog_of, log_of

CITIES = {"york": (40.7, -74.0), "tokyo": (35.7, 139.7)}


@pytest.fixture(scope="module")
def catalog():
    return catalog_of(log_of([("a", "york", 0), ("b", "york", 1), ("a", "tokyo", 30)], CITIES))


def context_of(catalog, places, times, query_time, timed=True):
    def clock(texts):
        return np.array([[pd.Timestamp(text).timestamp() - catalog.origin for text in texts]], np.int32)

    window = {"user": np.array([9], np.int32), "place": np.array([places], np.int32), "time": clock(times)}
    window |= {"query_time": clock([query_time]), "timed": np.array([[timed]])}
    return Context.of(keras.tree.map_structure(keras.ops.convert_to_tensor, window), CatalogTensors(catalog))


def test_an_unknown_place_lies_where_the_last_known_one_does(catalog):
    context = context_of(catalog, [-1, 7, 1, 8, 7, 0, 8], ["2024-01-01T00:00Z"] * 7, "2024-01-01T00:00Z")
    assert list(context.anchor[0]) == [0, 0, 1, 1, 1, 0, 0]
    assert list(context.place[0]) == [2, 2, 1, 2, 2, 0, 2]


def test_hours_are_local_and_a_query_is_in_the_zone_of_the_last_place(catalog):
    times = ["2024-01-01T12:00Z", "2024-07-01T12:00Z", "2024-07-02T12:00Z"]
    context = context_of(catalog, [0, 0, 1], times, "2024-07-02T16:30Z")
    np.testing.assert_allclose(context.hour[0], [7, 8, 24 + 21])
    np.testing.assert_allclose(context.query_hour, [[48 + 1.5]])
    np.testing.assert_allclose(context.gap_hours, [[4.5]])


def test_a_withheld_query_time_appears_nowhere(catalog):
    first, second = (
        context_of(catalog, [0], ["2024-01-01T12:00Z"], time, timed=False)
        for time in ("2024-01-01T13:00Z", "2024-05-05T05:05Z")
    )
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


def test_taking_a_visit_out_of_the_statistics_equals_never_having_counted_it():
    others = [(user, "york", hour) for user, hour in zip("bcd", (14, 15, 40), strict=True)]
    values = []
    for rows, own in ((others, 0.0), ([("a", "york", 17.5), *others], 1.0)):
        catalog = catalog_of(log_of(rows, CITIES))
        context = context_of(catalog, [-1], ["2024-01-01T00:00Z"], "2024-01-01T17:30Z")
        discovery = DLAN(catalog).discovery
        values.append(float(discovery.timeliness(discovery.waves(context), np.zeros((1, 1), np.int32), own)[0, 0, 0]))
    assert values[0] == pytest.approx(values[1], abs=1e-5)
    assert values[0] > 0.1
