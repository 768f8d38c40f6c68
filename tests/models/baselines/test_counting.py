import numpy as np
import pytest

from dlan_tf.models.registry import COUNTING_BASELINES
from tests.models.baselines.by_hand import model_of, scores


def hourly(places):
    return [(place, hour) for hour, place in enumerate(places)]


def test_popularity_is_the_share_of_check_ins():
    expected = {"a": 0.4, "b": 0.3, "c": 0.2, "d": 0.1}
    assert scores(model_of("popularity"), hourly("dd"), 9) == pytest.approx(expected, abs=0.002)


def test_frequency_goes_by_visits_then_recency_then_popularity():
    found = scores(model_of("frequency"), hourly(["d", "d", "c", "new"]), 9)
    assert list(found) == ["d", "new", "c", "a", "b"]
    assert list(found.values()) == pytest.approx([0.5, 0.25, 0.25, 0, 0], abs=0.01)


def test_markov_goes_by_what_followed_this_place_then_frequency():
    found = scores(model_of("markov"), hourly("bbbbadacada"), 20)
    assert list(found) == ["d", "c", "a", "b"]
    assert [found["d"], found["c"]] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


def test_routine_weighs_the_time_of_day_and_the_age():
    model, visits = model_of("routine", half_weight_days=1), [("c", 8), ("d", 44)]
    # At 08:00 on the third day: c is two days old and on the hour; d is half a day old and twelve hours off.
    found = scores(model, visits, 56)
    assert found["c"] / found["d"] == pytest.approx((1.05 / 3) / (0.05 / 1.5), rel=0.01)
    untimed = scores(model, visits, 56, timed=False)
    assert untimed["c"] / untimed["d"] == pytest.approx(1 / 2.5, rel=0.01)


def test_nearby_is_popularity_over_squared_distance():
    weights = np.array([4, 3, 2, 1]) / (np.array([1, 0, 14, 79]) ** 2 + 0.01)
    expected = dict(zip("abcd", weights / weights.sum(), strict=True))
    assert scores(model_of("nearby"), hourly("ab"), 9) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", COUNTING_BASELINES)
def test_a_newcomer_gets_the_popular_places(name):
    found = scores(model_of(name), [], 9)
    assert list(found) == list("abcd")
    assert sum(found.values()) == pytest.approx(1)
