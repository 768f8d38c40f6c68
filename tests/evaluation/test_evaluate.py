import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.metrics import summarize
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.metrics import METRICS


@pytest.fixture(scope="module")
def model(small_data):
    model = dlan_tf.DLAN(small_data.catalog)
    model.compile(jit_compile=False)
    return model


def test_metrics_worked_out_by_hand():
    ranks = pd.array([1, 2, 10, 21, None], "Int32")
    metrics = summarize(pd.DataFrame({"rank": ranks, "top_score": [0.9, 0.94, 0.2, 0.2, 0.2]}))
    expected = {"queries": 5, "acc@1": 0.2, "acc@5": 0.4, "acc@10": 0.6, "acc@15": 0.6, "acc@20": 0.6, "mrr@20": 0.32}
    expected["ndcg@10"] = (1 + 1 / np.log2(3) + 1 / np.log2(11)) / 5
    assert metrics == pytest.approx(expected | {"calibration_error": 0.4 * 0.42 + 0.6 * 0.2})


def test_no_outcome_depends_on_the_batch_size(model, small_data):
    queries = small_data.held_out["test"].sample(20)
    pd.testing.assert_frame_equal(outcomes(model, queries.batches(3)), outcomes(model, queries.batches(32)), atol=1e-6)


def test_a_query_is_evaluated_as_it_is_served(model, small_data, small_city):
    queries = small_data.held_out["test"].sample(12)
    log = queries.encoded.log
    for with_time in (True, False):
        for row, outcome in zip(queries.rows, outcomes(model, queries.batches(), with_time).itertuples(), strict=True):
            history = small_city.iloc[log.row[row - log.step[row] : row]]
            at, user = int(log.time[row]) if with_time else None, log.user_ids[log.user[row]]
            served = dlan_tf.recommend(model, history, k=1000, at=at, users=[user]).set_index("poi_id")["score"]
            assert served.get(log.place_ids[log.place[row]], 0) == pytest.approx(outcome.score, abs=1e-6)


def test_a_log_is_scored_on_the_rows_after_training(model, small_data, small_city):
    later = Queries.of(small_data.encoded, np.flatnonzero(~small_data.split.train))
    assert len(later) == (~small_data.split.train).sum()
    expected = summarize(outcomes(model, later.batches()))
    assert dlan_tf.evaluate(model, small_city, metrics=METRICS) == pytest.approx(expected)


def test_a_model_is_never_scored_on_rows_that_it_has_learned_from(small_run, small_data, small_city, model):
    for scored, data, message in (
        (small_run.model, small_city, "no check-in is later than"),
        (small_run.model, small_data.test, "not that of this split"),
        (model, small_data.train, "training windows"),
    ):
        with pytest.raises(dlan_tf.InputError, match=message):
            dlan_tf.evaluate(scored, data)


def test_keras_refuses_the_windows_of_another_catalog(small_run, small_data):
    for call, data in ((small_run.model.fit, small_data.train), (small_run.model.evaluate, small_data.test)):
        with pytest.raises(dlan_tf.InputError, match="not that of this split"):
            call(data)
