import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import dlan_tf
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.layers.geometry import kilometres
from dlan_tf.models import losses
from dlan_tf.models.registry import settings_of


@pytest.fixture(scope="module", params=["dlan", "dlan-paper"])
def model(request, small_data):
    """Every weight is random, the bank included, so that no path is silent."""
    model = dlan_tf.create_model(request.param, small_data.catalog, friends=2)
    generator = np.random.default_rng(0)
    for weight in [*model.trainable_weights, model.friends.bank]:
        weight.assign(generator.normal(scale=0.15, size=weight.shape))
    return model


@pytest.fixture(scope="module")
def batch(small_data):
    return TrainingWindows(small_data.encoded, small_data.split.train, history=40, window_queries=8).batch(0, slice(6))


def query_losses(model, window, target):
    context = model.context(window)
    return model.query_losses(context, model.encode(context), target).numpy()


def test_a_querys_loss_ignores_later_check_ins(model, batch):
    window, target = batch
    later = {name: values.copy() for name, values in window.items()}
    later["place"][:, -3:] = 5
    later["time"][:, -3:] += 5000
    later["query_time"][:, -3:] += 9000
    other = target | {"place": np.where(np.arange(8) >= 5, 7, target["place"]).astype(np.int32)}
    before, after = query_losses(model, window, target), query_losses(model, later, other)
    np.testing.assert_allclose(before[:, :5], after[:, :5], atol=1e-5)
    assert np.abs(before[:, 5:] - after[:, 5:]).max() > 0.01


def test_scores_ignore_padding_and_the_rest_of_the_batch(model, small_data):
    window, _ = next(small_data.held_out["test"].sample(6).batches(6))
    row = int((window["place"] < 0).sum(axis=1).argmax())
    padding = window["place"][row] < 0
    alone = {name: values[row : row + 1].copy() for name, values in window.items()}
    alone["time"][0, padding] = 12345
    short = alone | {name: alone[name][:, padding.sum() - 1 :] for name in alone if alone[name].shape[-1] == 256}
    scores, public = model(window)[row].numpy(), small_data.catalog.public
    np.testing.assert_allclose(model(alone)[0], scores, atol=1e-6)
    np.testing.assert_allclose(model(short)[0], np.r_[scores[:public], scores[public + padding.sum() - 1 :]], atol=1e-6)


def test_scores_are_probabilities_with_or_without_a_history(model, small_data):
    window, _ = next(small_data.held_out["test"].batches(4))
    window["place"][0] = -1
    scores = model(window).numpy()
    assert scores.min() >= 0
    assert (scores.sum(axis=1) > 0.01).all() and (scores.sum(axis=1) < 1 + 1e-4).all()


def test_the_papers_loss_equals_equations_19_and_20(small_data, batch):
    model, (window, target) = dlan_tf.create_model("dlan-paper", small_data.catalog), batch
    context = model.context(window)
    network, places = model, model.all_places()
    km = kilometres(context.position, model.tensors.locate(places))
    logits = network.matching(model.encode(context).mixed, network.embedding.place(places), km).numpy()
    row, query = np.argwhere((target["place"] >= 0) & (window["place"][:, -8:] >= 0))[3]
    prefix = [j for j in range(40 - 8 + query + 1) if window["place"][row, j] >= 0]
    a = sum(softmax(logits[row, j]) for j in prefix) / len(prefix)
    label = target["place"][row, query]
    expected = -np.log(a[label]) - sum(np.log(1 - a[g]) for g in target["uniform"][row, :10] if g != label)
    assert query_losses(model, window, target)[row, query] == pytest.approx(expected, abs=1e-4)


def test_the_sampled_softmax_over_every_place_is_the_full_one():
    logits = np.random.default_rng(0).normal(size=(1, 2, 5)).astype(np.float32)
    target = {"place": np.array([[3, 0]]), "negatives": np.arange(5)[None], "log_count": np.zeros((1, 5), np.float32)}
    columns = np.asarray(losses.candidates(target, target["negatives"], 5))[0]
    expected = -np.log(softmax(logits[0], axis=1)[[0, 1], [3, 0]])
    np.testing.assert_allclose(
        losses.sampled_softmax(tf.constant(logits[:, :, columns]), target)[0], expected, atol=1e-6
    )


def test_the_tables_get_sparse_gradients(small_data, batch):
    model = dlan_tf.DLAN(small_data.catalog)
    with tf.GradientTape() as tape:
        loss = model.compute_loss(*batch)
    tables = [weight for weight, role in model.state().values() if role.rows in ("place", "user")]
    assert tables
    assert all(isinstance(gradient, tf.IndexedSlices) for gradient in tape.gradient(loss, tables))


def test_plain_keras_calls_work_and_the_model_learns(small_data, tmp_path):
    keras.utils.set_random_seed(0)
    model = dlan_tf.DLAN(small_data.catalog)
    model.compile(jit_compile=False)
    untrained = dlan_tf.evaluate(model, small_data.validation)
    plateau = keras.callbacks.ReduceLROnPlateau("val_loss", patience=0, min_delta=100)
    logs = model.fit(small_data.train, validation_data=small_data.validation, epochs=5, callbacks=[plateau], verbose=0)
    trained = dlan_tf.evaluate(model, small_data.validation)
    assert trained["mrr@20"] > untrained["mrr@20"] + 0.02
    assert logs.history["val_mrr@20"][-1] == pytest.approx(trained["mrr@20"], abs=1e-5)
    assert logs.history["learning_rate"][-1] < logs.history["learning_rate"][0]

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(small_data.validation, verbose=0, return_dict=True)["acc@5"] == pytest.approx(
        trained["acc@5"]
    )
    assert int(loaded.optimizer.iterations) == int(model.optimizer.iterations)


def test_dlan_is_the_way_in_to_both_models(small_data):
    default, paper = dlan_tf.DLAN(small_data.catalog), dlan_tf.DLAN(small_data.catalog, matching="paper", heads=3)
    assert isinstance(default, dlan_tf.DLAN) and isinstance(paper, dlan_tf.DLAN)
    assert (default.settings.friends, paper.settings.friends, paper.settings.d, paper.settings.heads) == (0, 2, 30, 3)
    with pytest.raises(dlan_tf.InputError, match='unknown matching "best"'):
        dlan_tf.DLAN(small_data.catalog, matching="best")


def test_a_withheld_user_is_not_their_own_friend(small_data, batch):
    model = dlan_tf.DLAN(small_data.catalog, matching="paper", hide_users=1, dropout=0)
    window = {name: tf.constant(values[:1]) for name, values in batch[0].items()}
    context = model.context(window, training=True)
    assert context.user[0] == len(small_data.catalog.user_ids)
    alone, user = model.encode(context), int(window["user"][0])
    for row, is_mixed in ((user, False), (user - 1, True)):
        bank = np.zeros(model.friends.bank.shape)
        bank[row] = np.mean(alone.check_ins[0], axis=0)
        model.friends.bank.assign(bank)
        assert np.array_equal(model.encode(context).mixed, alone.mixed) != is_mixed


def test_predict_gives_one_row_for_each_query_and_call_never_a_tuple(small_data):
    model, queries = dlan_tf.create_model("markov", small_data.catalog), small_data.held_out["test"]
    assert len(queries) % 32
    window, _ = next(queries.batches(len(queries)))
    for dataset in (small_data.test, small_data.test.prefetch(1)):
        np.testing.assert_allclose(model.predict(dataset, verbose=0), model(window, training=True), rtol=1e-5)


def test_windows_of_another_catalog_or_another_part_are_refused(small_data, small_city):
    other, model = dlan_tf.prepare(small_city[100:]), dlan_tf.DLAN(small_data.catalog)
    model.compile(jit_compile=False)
    for call in (
        lambda: model.evaluate(other.test.prefetch(1)),
        lambda: model.predict(other.test.take(1)),
        lambda: model.fit(other.train.prefetch(1)),
        lambda: model.fit(small_data.train, validation_data=other.validation.cache()),
    ):
        with pytest.raises(dlan_tf.InputError, match="catalog is not that of this split"):
            call()
    with pytest.raises(dlan_tf.InputError, match="held-out queries, which are not for learning"):
        model.fit(small_data.validation)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": 7}, "divisor of d"),
        ({"depth": 2}, 'unknown setting "depth"'),
        ({"epochs": "many"}, "takes a whole number"),
        ({"epochs": 2.5}, "takes a whole number"),
        ({"intervals": "maybe"}, "true or false"),
        ({"dropout": 1}, "below 1"),
        ({"learning_rate": "nan"}, "0 or more"),
        ({"history": 5000}, "from 1 to 256"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(dlan_tf.InputError, match=message):
        settings_of("dlan", **settings)
