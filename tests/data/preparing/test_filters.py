import numpy as np

from dlan_tf.data.preparing.filters import frequent_rows


def test_places_go_first_and_there_is_one_pass():
    users, places = np.array([0, 0, 1, 1, 0]), np.array([0, 0, 1, 2, 1])
    assert frequent_rows(users, places, minimum=2).tolist() == [True, True, False, False, True]
