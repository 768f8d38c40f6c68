"""What every registered model must do. A new model is held to it by its line in the registry."""

import dataclasses

import keras
import numpy as np
import pytest

import dlan_tf
from dlan_tf.data.preparing.feeds import as_dataset
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.models import ranking
from dlan_tf.models.registry import BASELINES, COUNTING_BASELINES, MODELS, create_model

HISTORY, QUERIES = 24, 8


@pytest.fixture(scope="module")
def data():
    return dlan_tf.prepare(synthetic_city(users=15, places=80, check_ins=500))


@pytest.fixture(scope="module")
def windows(data):
    return TrainingWindows(data.encoded, data.split.train, history=HISTORY, window_queries=QUERIES, batch_queries=128)


@pytest.fixture(scope="module", params=MODELS)
def model(request, data, windows):
    """After a few large steps, so that no weight still hides an input behind a zero."""
    keras.utils.set_random_seed(0)
    model = create_model(request.param, data.catalog, d=10, history=HISTORY, learning_rate=0.05, patience=1)
    model.compile(jit_compile=False)
    if model.trainable_weights:
        steps = as_dataset(lambda: map(windows.batch, range(6)), windows.batch(0), 6)
        assert np.isfinite(model.fit(steps, verbose=0).history["loss"]).all()
    return model


@pytest.fixture(scope="module")
def asked(data):
    """Queries with no history, with one check-in, with an unknown last place, and with more than a window holds."""
    step, place = data.encoded.log.step, data.encoded.place
    after_unknown = np.flatnonzero((np.roll(place, 1) >= len(data.catalog)) & (step > 0))[0]
    rows = [np.argmax(step == 0), np.argmax(step == 1), after_unknown, step.argmax(), *data.held_out["test"].rows[:4]]
    assert step.max() > HISTORY
    return Queries(data.encoded, np.array(rows))


def window_of(queries):
    return next(queries.batches(len(queries)))[0]


def scores_of(model, window):
    return np.asarray(model(keras.tree.map_structure(keras.ops.convert_to_tensor, window)))


def losses_of(model, window, target):
    window, target = keras.tree.map_structure(keras.ops.convert_to_tensor, (window, target))
    context = model.context(window)
    return np.asarray(model.query_losses(context, model.encode(context), target))


def test_scores_are_probabilities_even_without_a_history(model, asked):
    scores = scores_of(model, window_of(asked))
    assert (scores >= 0).all()
    assert (scores.sum(axis=1) > 0).all()
    assert (scores.sum(axis=1) <= 1 + 1e-4).all()


def test_a_query_is_blind_to_its_answer_and_to_all_that_follows(model, data, asked):
    encoded, row = data.encoded, asked.rows[-1]
    later = np.arange(len(encoded.place))
    other = dataclasses.replace(
        encoded,
        place=np.where(later >= row, (encoded.place + 7) % len(data.catalog), encoded.place),
        time=encoded.time + np.where(later > row, 9000, 0).astype(np.int32),
    )
    before, after = (scores_of(model, window_of(Queries(log, np.array([row])))) for log in (encoded, other))
    np.testing.assert_array_equal(before, after)


def test_a_training_query_is_blind_to_the_rest_of_its_window(model, data, windows):
    if model.name in COUNTING_BASELINES:
        pytest.skip("a counter has no training")
    window, target = windows.batch(0)
    kept = 3
    later_entries, later_queries = np.arange(HISTORY) >= HISTORY - QUERIES + kept, np.arange(QUERIES) >= kept

    def moved(places, later):
        return np.where(later & (places >= 0), (places + 7) % len(data.catalog), places)

    other = window | {
        "place": moved(window["place"], later_entries),
        "time": window["time"] + 9000 * later_entries.astype(np.int32),
        "query_time": window["query_time"] + 9000 * later_queries.astype(np.int32),
    }
    before = losses_of(model, window, target)
    after = losses_of(model, other, target | {"place": moved(target["place"], later_queries)})
    real = target["place"] >= 0
    np.testing.assert_allclose(before[real & ~later_queries], after[real & ~later_queries], rtol=1e-4, atol=1e-5)
    assert np.abs(before - after)[real & later_queries].max() > 1e-3


def test_the_query_time_counts_only_if_it_is_given_and_the_model_says_so(model, asked):
    window = window_of(asked)

    def changes(timed):
        soon, late = (
            scores_of(model, window | {"query_time": window["time"][:, -1:] + gap, "timed": window["timed"] & timed})
            for gap in (600, 60_000)
        )
        return not np.array_equal(soon, late)

    assert changes(timed=True) == model.uses_query_time
    assert not changes(timed=False)


def test_a_query_does_not_depend_on_its_batch(model, asked):
    window = window_of(asked)
    together = scores_of(model, window)
    for rows in ([2], [3, 0, 3]):
        apart = scores_of(model, {name: values[rows] for name, values in window.items()})
        np.testing.assert_allclose(apart, together[rows], rtol=1e-3, atol=1e-7)


def test_a_saved_model_scores_alike(model, asked, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = dlan_tf.load_model(tmp_path / "model.keras")
    assert (loaded.name, loaded.settings) == (model.name, model.settings)
    np.testing.assert_array_equal(scores_of(loaded, window_of(asked)), scores_of(model, window_of(asked)))


def test_the_export_answers_as_the_model_is_evaluated(model, asked, tmp_path):
    if model.name in ("dlan-vv", "dlan-u", "dlan-mha", "stgcn", "frequency"):
        pytest.skip("its ops are those of another model, and an export takes seconds")
    encoded: Encoded = asked.encoded
    log, rows, window = encoded.log, asked.rows, window_of(asked)
    lengths = log.step[rows]
    history = np.minimum((rows - lengths)[:, None] + np.arange(lengths.max()), rows[:, None])
    inputs = {
        "user_id": log.user_ids.to_numpy(object)[log.user[rows]],
        "history_poi_ids": log.place_ids.to_numpy(object)[log.place[history]],
        "history_timestamps": log.time[history].astype(np.int64),
        "history_length": lengths.astype(np.int32),
        "query_time": log.time[rows].astype(np.int64),
        "k": np.full(len(rows), 5, np.int32),
    }
    with LoadedVersion(dlan_tf.export_saved_model(model, tmp_path)) as version:
        served = version.predict("serving_default", inputs)

    scores = scores_of(model, {name: values for name, values in window.items() if not name.startswith("sent_")})
    np.testing.assert_allclose(served["scores"], -np.sort(-scores)[:, :5], rtol=1e-3, atol=1e-7)
    columns = np.tile(np.arange(scores.shape[1], dtype=np.int32), (len(rows), 1))
    places = np.asarray(ranking.places_at(columns, window["place"], model.catalog.public))
    for row, (ids, values) in enumerate(zip(served["poi_ids"], served["scores"], strict=True)):
        ranked = scores[row] > 0
        expected = dict(zip(encoded.place_ids(places[row, ranked]), scores[row, ranked], strict=True))
        assert [expected.get(name.decode(), 0) for name in ids] == pytest.approx(values, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_works_in_mixed_precision_and_with_the_least_history(name, data, windows):
    model = create_model(name, data.catalog, d=4, history=1, dtype="mixed_bfloat16")
    losses = losses_of(model, *windows.batch(0))
    assert losses.dtype == np.float32
    assert np.isfinite(losses).all()
