import numpy as np
import pytest

from tests.models.baselines.by_hand import fill, logits, model_of, sigmoid

PLACES = np.array([1, 0.5, -1, 2])


@pytest.fixture(scope="module")
def model():
    model = model_of("st-rnn", d=1)
    fill(model.user, [0.25])
    fill(model.place, PLACES)
    model.by_time.matrices.assign([[1, 0.5, 0.1, -0.2]])  # at 0, 2, 6 and 24 hours
    model.by_distance.matrices.assign([[2, 1, 0, -1.7]])  # at 0, 0.5, 3 and 20 km
    model.rnn.cell.transition.assign([[3]])
    return model


# S from a, and from b, to each place. From a: 0, 1, 15 and 80 km. From b: 1, 0, 14 and 79.
FROM_A, FROM_B = np.array([2, 0.8, -1.2, -1.7]), np.array([0.8, 2, -1.1, -1.7])
FIRST_STATE = 0.5


def expected(drive, earlier):
    return pytest.approx((sigmoid(drive + 3 * earlier) + 0.25) * PLACES, abs=1e-3)


def test_each_candidate_has_its_own_interpolated_matrices(model):
    assert logits(model, [("a", 0)], 1) == expected(FROM_A * 0.75, FIRST_STATE)


def test_all_check_ins_of_the_time_window_are_summed(model):
    assert logits(model, [("a", 0), ("b", 3)], 4) == expected(FROM_A * 0.3 + FROM_B * 0.75 * 0.5, FIRST_STATE)


def test_what_is_before_the_time_window_comes_through_the_state(model):
    at_b = sigmoid(0.8 * -0.05 + 3 * FIRST_STATE)
    assert logits(model, [("a", 0), ("b", 15)], 17) == expected(FROM_B * 0.5 * 0.5, at_b)


def test_the_state_too_skips_over_its_time_window(model):
    at_last_a = sigmoid(2 * 0.3 + 0.8 * 0.75 * 0.5 + 3 * FIRST_STATE)
    assert logits(model, [("a", 0), ("b", 3), ("a", 4)], 40) == expected(FROM_A * -0.2, at_last_a)


def test_without_a_query_time_the_gap_is_three_hours(model):
    assert logits(model, [("a", 0)], 50, timed=False) == expected(FROM_A * 0.4, FIRST_STATE)
