import numpy as np
import pytest
from scipy import stats

from dlan_tf.evaluation.intervals import holm, interval, paired_test


def test_with_one_query_a_user_it_is_wilsons_interval():
    hits = np.arange(1000) < 300
    assert interval(hits, np.arange(1000)) == pytest.approx(
        (0.3, *stats.binomtest(300, 1000).proportion_ci(method="wilson")), abs=1e-4
    )


def test_repeating_each_users_query_adds_no_evidence():
    values, users = np.random.default_rng(0).random(50), np.array([f"u{number}" for number in range(50)])
    assert interval(np.tile(values, 20), np.tile(users, 20)) == pytest.approx(interval(values, users))


def test_it_covers_the_truth_95_times_in_100_when_users_differ():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        users = np.repeat(np.arange(100), generator.integers(1, 30, 100))
        _, low, high = interval(generator.random(len(users)) < generator.beta(0.6, 1.4, 100)[users], users)
        covered += low <= 0.3 <= high
    assert 930 <= covered <= 970


def test_little_evidence_gives_a_wide_interval():
    assert interval([0] * 20, range(20)) == pytest.approx((0, 0, 0.18), abs=0.005)
    assert interval([1, 0], ["ann", "ann"]) == (0.5, 0, 1)
    assert np.isnan(interval([], [])).all()


def test_values_outside_0_and_1_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        interval([0, 2], [0, 1])


def test_with_equally_many_queries_the_paired_test_is_students_over_users():
    first, second = np.random.default_rng(0).random((2, 30, 4))
    student = stats.ttest_rel(first.mean(axis=1), second.mean(axis=1))
    found = paired_test(first.ravel(), second.ravel(), np.repeat(np.arange(30), 4))
    assert found == pytest.approx(((first - second).mean(), *student.confidence_interval(), student.pvalue))


def test_equal_models_do_not_differ():
    assert paired_test([1, 0, 1], [1, 0, 1], [0, 1, 2]) == (0, 0, 0, 1)


def test_holms_adjustment():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
