import numpy as np
import pytest

import dlan_tf
from dlan_tf.data.preparing.negatives import ANCHORS, NegativeSampler
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.preparing.windows import WINDOW, share_of
from tests.logs import random_log


@pytest.mark.parametrize(("seed", "history", "queries"), [(0, 256, 0), (1, 20, 8), (2, 5, 32)])
def test_an_epoch_asks_for_each_training_row_once_and_for_no_other(seed, history, queries):
    data = dlan_tf.prepare(random_log(seed))
    windows = TrainingWindows(data.encoded, data.split.train, history=history, window_queries=queries)
    asked, weight = [], 0
    for step in range(windows.steps, 2 * windows.steps):
        window, target = windows.batch(step)
        rows, columns = np.nonzero(target["place"] >= 0)
        asked += zip(
            window["user"][rows], window["query_time"][rows, columns], target["place"][rows, columns], strict=True
        )
        weight += target["weight"].sum()
        assert window["time"][window["place"] >= 0].max() + data.catalog.origin <= data.catalog.trained_until
    encoded, train = data.encoded, data.split.train
    assert sorted(asked) == sorted(zip(encoded.user[train], encoded.time[train], encoded.place[train], strict=True))
    assert weight == pytest.approx(windows.steps)


def test_a_held_out_window_is_the_users_latest_rows_before_the_query():
    data = dlan_tf.prepare(random_log(3))
    queries, encoded = data.held_out["test"], data.encoded
    window, target = next(queries.batches(len(queries) + 3))
    for number, row in enumerate(queries.rows):
        earlier = encoded.place[(encoded.log.user == encoded.log.user[row]) & (encoded.time < encoded.time[row])][
            -WINDOW:
        ]
        assert list(window["place"][number]) == [-1] * (WINDOW - len(earlier)) + list(earlier)
    assert list(target["place"][:, 0]) == [*encoded.place[queries.rows], -1, -1, -1]


def test_short_histories_get_short_windows_and_lose_no_check_in():
    data = dlan_tf.prepare(dlan_tf.synthetic_city(1500, 2000, 60_000))
    windows, step = TrainingWindows(*data.learned, points=0), data.encoded.log.step
    batches = [windows.batch(number)[0] for number in range(windows.steps)]
    assert len({window["place"].shape[1] for window in batches}) > 1
    longest = np.concatenate([(window["place"] >= 0).sum(axis=1)[window["timed"][:, -1]] for window in batches])
    alike = TrainingWindows(*data.learned, points=0, graph_cost=np.inf)
    assert sorted(longest) == sorted(step[alike._last].clip(max=WINDOW))


def test_two_replicas_read_next_to_none_of_each_others_users(small_data):
    windows = TrainingWindows(*small_data.learned, replicas=2)
    first, second = (
        {user for step in range(windows.steps) for user in windows.batch(step, share_of(replica, 2))[0]["user"]}
        for replica in range(2)
    )
    assert len(first & second) < windows.size < min(len(first - second), len(second - first))


def test_a_share_is_that_part_of_the_whole_batch(small_data):
    windows = TrainingWindows(small_data.encoded, small_data.split.train, replicas=2)
    half = slice(windows.size // 2, None)
    for whole, share in zip(windows.batch(1), windows.batch(1, half), strict=True):
        for name in whole:
            np.testing.assert_array_equal(whole[name][half], share[name], name)


def test_corrected_samples_estimate_a_sum_over_the_catalog_without_bias(small_data):
    catalog, generator = small_data.catalog, np.random.default_rng(0)
    values = generator.lognormal(size=len(catalog))
    anchors = np.tile(generator.integers(len(catalog), size=ANCHORS), (4000, 1))
    places, log_count = NegativeSampler(catalog, 32).draw(anchors, generator.random((4000, 32)))
    assert (values[places] / np.exp(log_count)).sum(axis=1).mean() == pytest.approx(values.sum(), rel=0.02)


def test_samples_lean_towards_the_windows_neighbourhood(small_data):
    catalog = small_data.catalog
    far_out = int(np.linalg.norm(catalog.position, axis=0).argmax())
    places, _ = NegativeSampler(catalog, 64).draw(
        np.full((50, ANCHORS), far_out), np.random.default_rng(0).random((50, 64))
    )
    km = np.linalg.norm(catalog.position - catalog.position[:, [far_out]], axis=0)
    assert km[places].mean() < 0.9 * np.average(km, weights=catalog.visitors)
