import numpy as np
import pytest

from dlan_tf.layers.rows import MOST_SCATTERED, Groups

KEY = np.array([[-1, 7, 3, 7, 7], [2, 2, 9, 3, 9]], np.int32)


@pytest.mark.parametrize("count", [1, MOST_SCATTERED, MOST_SCATTERED + 1])
def test_sums_are_over_the_positions_with_the_same_key(count):
    values = np.random.default_rng(0).normal(size=(2, count, 5)).astype(np.float32)
    np.testing.assert_allclose(Groups(KEY).sum(values), values @ (KEY[:, None] == KEY[:, :, None]), atol=1e-6)


def test_first_and_last_of_each_key():
    np.testing.assert_array_equal(Groups(KEY).is_first(), [[1, 1, 1, 0, 0], [1, 0, 1, 1, 0]])
    np.testing.assert_array_equal(Groups(KEY).is_last(), [[1, 0, 1, 0, 1], [0, 1, 0, 1, 1]])
