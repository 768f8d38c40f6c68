import pandas as pd
import pytest

from dlan_tf.runs.reporting.tables import compare_with_counting

TEST = pd.DataFrame(
    {
        "user_id": list("abcd"),
        "rank": pd.array([1, None, 1, 1], "Int32"),
        "rank_without_time": pd.array([2, None, 1, 1], "Int32"),
        "rank_nearby": pd.array([0, 0, None, None], "Int32"),
        "rank_markov": pd.array([0, 2, None, None], "Int32"),
    }
)


def test_everyone_is_scored_on_the_counters_sample_and_rank_zero_is_a_miss():
    counters, best, lead = compare_with_counting(TEST, "dlan")
    assert [(row.label, row.queries, row.cells["mrr@20"].mean) for row in counters] == [
        ("markov", 2, 0.25),
        ("nearby", 2, 0.0),
    ]
    assert (best, lead.mean) == pytest.approx((0.25, 0.25))


def test_a_counter_is_not_compared_with_itself():
    assert [row.label for row in compare_with_counting(TEST, "markov").counters] == ["nearby"]


def test_there_is_no_comparison_without_counters():
    assert compare_with_counting(TEST[["user_id", "rank", "rank_without_time"]], "dlan") is None
