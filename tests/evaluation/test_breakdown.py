import numpy as np
import pandas as pd
import pytest

from dlan_tf.evaluation.breakdown import breakdown, intervals


def test_groups_worked_out_by_hand():
    test = pd.DataFrame(
        {
            "user_id": list("aabb"),
            "rank": pd.array([1, 2, 4, None], "Int32"),
            "rank_markov": [2, 0, 1, 0],
            "repeat": [True, False, False, False],
            "first_visit": [False, False, False, True],
            "history_length": [9, 10, 49, 300],
        }
    )
    groups = {
        group: (row["queries"], row["model"]["mrr@20"]["mean"], row["counter"]["mrr@20"]["mean"])
        for group, row in breakdown(test, "markov").items()
    }
    assert groups == {
        "all": (4, 0.4375, 0.375),
        "repeats of the last place": (1, 1, 0.5),
        "other revisits": (2, 0.375, 0.5),
        "first visits": (1, 0, 0),
        "history under 10": (1, 1, 0.5),
        "history 10 to 49": (2, 0.375, 0.5),
        "history 200 or more": (1, 0, 0),
    }


def test_an_interval_is_that_of_a_bootstrap_over_users():
    generator = np.random.default_rng(0)
    user = np.repeat(np.arange(300), generator.integers(1, 40, 300))
    hit = generator.random(len(user)) < generator.beta(1, 2, 300)[user]
    draws = generator.integers(300, size=(4000, 300))
    means = np.bincount(user, hit)[draws].sum(axis=1) / np.bincount(user)[draws].sum(axis=1)
    _, *ends = intervals(pd.DataFrame({"user_id": user, "rank": 2 - hit}), "rank")["acc@1"]
    assert ends == pytest.approx(np.quantile(means, [0.025, 0.975]), abs=0.002)


def test_a_run_sets_each_kind_of_visit_beside_its_best_counter(small_run, small_city):
    test = small_run.predictions[small_run.predictions["part"] == "test"]
    before = small_city.assign(before=small_city.groupby("user_id")["poi_id"].shift(fill_value=""))
    joined = test.merge(before, on=["user_id", "timestamp", "poi_id"])
    groups = small_run.metrics["breakdown"]
    assert groups["repeats of the last place"]["queries"] == (joined["before"] == joined["poi_id"]).sum()
    assert groups["all"]["model"]["mrr@20"]["mean"] == pytest.approx(small_run.metrics["test"]["mrr@20"])
    popularity = intervals(test, "rank_popularity")["mrr@20"].mean
    assert groups["all"]["counter"]["mrr@20"]["mean"] > popularity
