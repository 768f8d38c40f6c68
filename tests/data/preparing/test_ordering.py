import numpy as np
import pytest

from dlan_tf.data.preparing.ordering import first_of_each, stable_order


@pytest.mark.parametrize("scale", [1, 2**58])
@pytest.mark.parametrize("size", [0, 1, 500])
def test_orders_are_numpys_stable_ones(size, scale):
    key = np.random.default_rng(0).integers(20, size=size) * scale
    np.testing.assert_array_equal(stable_order(key), np.argsort(key, kind="stable"))
    np.testing.assert_array_equal(first_of_each(key), np.unique(key, return_index=True)[1])
