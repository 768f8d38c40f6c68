import types

import keras
import numpy as np
import pytest

from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context
from dlan_tf.models.dlan.revisit_features import CONSTANTS, of_history
from tests.logs import catalog_of, log_of


@pytest.fixture(scope="module")
def evidence():
    """The visits x y x z x, a day apart, and a query a day later."""
    tensors = CatalogTensors(catalog_of(log_of([("a", place, 0) for place in "xyz"])))
    days = 86_400 * np.arange(7, dtype=np.int32)[None]
    window = {"user": np.zeros(1, np.int32), "place": np.array([[-1, 0, 1, 0, 2, 0]], np.int32), "time": days[:, :-1]}
    window |= {"query_time": days[:, -1:], "timed": np.ones((1, 1), bool)}
    context = Context.of(keras.tree.map_structure(keras.ops.convert_to_tensor, window), tensors)
    return of_history(context, types.SimpleNamespace(**CONSTANTS))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("is_here", [1, 0, 1, 0, 1]),
        ("after_here", [0, 1, 0, 1, 0]),
        ("is_before_here", [0, 0, 0, 1, 0]),
        ("is_first", [1, 1, 0, 1, 0]),
        ("same_hour", [1, 1, 1, 1, 1]),
        ("gap_mismatch", [0, 0, 0, 0, 0]),
        ("visits", 0.5 * np.log(np.array([3, 1, 3, 1, 3]) + 0.05)),
        ("visits_after_here", 0.5 * np.log(np.array([0, 1, 0, 1, 0]) + 0.05)),
        ("age", 0.25 * np.log(np.array([120, 96, 72, 48, 24]) + 0.003)),
    ],
)
def test_a_feature_worked_out_by_hand(evidence, name, expected):
    np.testing.assert_allclose(evidence.pairs[name][0, 0, 1:], expected, atol=1e-4)


def test_each_place_counts_once(evidence):
    np.testing.assert_array_equal(evidence.first_visits[0, 0], [0, 1, 1, 0, 1, 0])
