"""Two logical devices, and two worker processes, against one device."""

import contextlib
import pickle
import time

import numpy as np
import pytest
import tensorflow as tf

import dlan_tf
from tests.training import keras_fits, tiny


@pytest.fixture(scope="module")
def one_device():
    with tf.device("CPU:0"):
        return keras_fits.fits(tf.distribute.get_strategy())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replicas")


@pytest.fixture(scope="module")
def mirrored(folder):
    with tiny.python("-m", keras_fits.__name__, "mirrored", folder / "mirrored") as process:
        tiny.finish(process)
    return [pickle.loads((folder / "mirrored").read_bytes())]


@pytest.fixture(scope="module")
def workers(folder):
    files = [folder / "worker0", folder / "worker1"]
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(tiny.python("-m", keras_fits.__name__, "workers", file, tf_config=config))
            for file, config in zip(files, tiny.cluster(2), strict=True)
        ]
        for process in processes:
            tiny.finish(process)
    return [pickle.loads(file.read_bytes()) for file in files]


@pytest.mark.parametrize("case", keras_fits.CASES)
@pytest.mark.parametrize("strategy", ["mirrored", "workers"])
def test_keras_fit_reaches_the_weights_and_logs_of_one_device(strategy, case, one_device, request):
    expected, tolerance = one_device[case], 5e-3 if case == "float16" else 1e-4
    for results in request.getfixturevalue(strategy):
        assert results[case]["history"].keys() == expected["history"].keys()
        for name, values in expected["history"].items():
            np.testing.assert_allclose(results[case]["history"][name], values, atol=tolerance, err_msg=name)
        for (path, weight), values in zip(results[case]["weights"].items(), expected["weights"].values(), strict=True):
            np.testing.assert_allclose(weight, values, atol=tolerance, err_msg=path)


def test_the_compared_fits_have_filled_the_friends_bank(one_device):
    (bank,) = (values for path, values in one_device["dlan-paper"]["weights"].items() if path.endswith("bank"))
    assert bank.any()


def test_the_compared_fits_have_had_windows_of_two_lengths(one_device):
    assert one_device["clipped sgd"]["lengths"] == {8, 16}


def test_each_worker_builds_only_its_own_share(workers):
    assert [results["dlan"]["shares"] for results in workers] == [{0}, {1}]


def test_row_numbers_beyond_float32_arrive_exactly(mirrored, workers):
    for results in mirrored + workers:
        assert results["far rows"] == [[keras_fits.FAR_ROW, keras_fits.FAR_ROW + 1], [[[1, 1]], [[2, 2]]]]


def test_a_mirrored_run_is_the_run_of_one_device(mirrored, folder, run_without_dropout):
    run = dlan_tf.load_run(folder / "run")
    assert (run.metrics["replicas"], run.metrics["strategy"]) == (2, "mirrored")
    assert run_without_dropout.metrics["replicas"] == 1
    tiny.assert_same_run(run, run_without_dropout)


@contextlib.contextmanager
def two_workers(file, folders, *options, of_second=()):
    """Each has a folder of its own, as on two machines."""
    settings = tiny.options(tiny.SETTINGS | {"dropout": 0, "epochs": 2})
    command = ["-m", "dlan_tf", "train", file, "--out=run", "--model=dlan-paper", *settings, *options]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(tiny.python(*command, *own, tf_config=config, cwd=folder))
            for folder, own, config in zip(folders, [(), of_second], tiny.cluster(2), strict=True)
        ]


def test_workers_go_on_after_one_is_killed(tiny_file, tmp_path_factory, run_without_dropout):
    folders = [tmp_path_factory.mktemp("machine") for _ in range(2)]
    with two_workers(tiny_file, folders, "--checkpoint-every=0") as (chief, other):
        while not (folders[0] / "run.unfinished/training.checkpoint").exists() and chief.poll() is None:
            time.sleep(0.002)
        other.kill()
        assert tiny.finish(chief, status=2).splitlines()[-1].startswith("dlan: lost contact with another worker.")

    with two_workers(tiny_file, folders, of_second=["--seed=1"]) as processes:
        for process in processes:
            assert "the chief and worker 1 differ: seed is 0 against 1" in tiny.finish(process, status=2)

    with two_workers(tiny_file, folders) as processes:
        for process in processes:
            messages = tiny.finish(process)
            assert "multi-worker (2 CPU replicas on 2 workers)" in messages
            assert "Resuming" in messages
            assert "WARNING" not in messages
    assert [[path.name for path in folder.iterdir()] for folder in folders] == [["run"], []]
    run = dlan_tf.load_run(folders[0] / "run")
    assert run.metrics["replicas"] == 2
    tiny.assert_same_run(run, run_without_dropout)
