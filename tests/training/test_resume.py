"""A run that is stopped, at any point, and started again."""

import contextlib
import functools
import json
import signal
import time
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import dlan_tf
from dlan_tf.errors import InputError
from dlan_tf.runs.training import unfinished
from dlan_tf.training import fit
from dlan_tf.training.checkpoint import Checkpoint, State
from dlan_tf.training.devices import Devices
from tests.training import tiny

# Dropout is on, and the rate is so high that validation soon gets worse.
SETTINGS = tiny.SETTINGS | {"epochs": 12, "patience": 2, "learning_rate": 0.1}


class Killed(BaseException):
    pass


def train(check_ins, out, **changes):
    arguments = {"model": "dlan-paper", "settings": SETTINGS, "precision": "float32", "progress": False}
    return dlan_tf.train(check_ins, out, **arguments | changes)


@contextlib.contextmanager
def watching_steps(stop_after=None, signal_number=None):
    """Lists the steps taken. After `stop_after` of them, dies before it can save, or receives a signal."""
    steps, writer = [], fit.tensorboard_writer

    def watch(write, step, scalars):
        write(step, scalars)
        if "step/loss" in scalars:
            steps.append(step)
            if len(steps) == stop_after:
                if signal_number is None:
                    raise Killed
                signal.raise_signal(signal_number)

    @contextlib.contextmanager
    def watched(*arguments):
        with writer(*arguments) as write:
            yield functools.partial(watch, write)

    with mock.patch.object(fit, "tensorboard_writer", watched):
        yield steps


@pytest.fixture(scope="module")
def unbroken(tiny_city, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    with watching_steps() as steps:
        run = train(tiny_city, folder / "run", tensorboard=folder / "logs")
    return run, steps


@pytest.fixture
def ctrl_c():
    """A test runner that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.SIGINT
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_stopping_on_validation_keeps_the_best_epoch(unbroken):
    metrics = unbroken[0].metrics
    curve = [epoch["val_mrr@20"] for epoch in metrics["epochs"]]
    assert len(curve) == np.argmax(curve) + 1 + SETTINGS["patience"] < SETTINGS["epochs"]
    assert metrics["validation"]["mrr@20"] == pytest.approx(max(curve))


def test_every_phase_goes_on_where_it_stopped(tiny_city, tmp_path, unbroken, ctrl_c):
    expected, all_steps = unbroken
    first_fit = all_steps.index(1, 1)
    out = tmp_path / "run"
    # In the last epoch, when only the checkpoint knows the best weights.
    with watching_steps(first_fit - 3, ctrl_c) as first, pytest.raises(KeyboardInterrupt):
        train(tiny_city, out)
    assert not out.exists()
    with watching_steps(3 + 5) as second, pytest.raises(Killed):
        train(tiny_city, out, checkpoint_every=0)
    with watching_steps() as third:
        run = train(tiny_city, out)

    assert first + second[:-1] + third == all_steps
    assert (run.metrics["resumed"], expected.metrics["resumed"]) == (True, False)
    assert list(tmp_path.iterdir()) == [out]
    tiny.assert_same_run(dlan_tf.load_run(out), expected)


def test_sigkill_while_a_checkpoint_is_written(tiny_file, tmp_path, unbroken):
    out, work = tmp_path / "run", tmp_path / "run.unfinished"
    command = ["train", tiny_file, "--out", out, "--model=dlan-paper", "--checkpoint-every=0", *tiny.options(SETTINGS)]
    with tiny.python("-m", "dlan_tf", *command) as process:
        while process.poll() is None:
            if (work / "training.checkpoint").exists() and any(work.glob(".draft-*")):
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.05)
                if any(work.glob(".draft-*")):
                    break
                process.send_signal(signal.SIGCONT)
            time.sleep(0.0005)
        with pytest.raises(InputError, match="another process is training into"):
            train(tiny_file, out)
        process.kill()
        tiny.finish(process, status=-signal.SIGKILL)
    run = train(tiny_file, out)
    assert run.metrics["resumed"]
    assert list(tmp_path.iterdir()) == [out]
    tiny.assert_same_run(run, unbroken[0])


def test_fine_tuning_from_an_earlier_run_resumes(tiny_city, tmp_path, unbroken):
    later = tiny_city.assign(timestamp=tiny_city["timestamp"] + np.timedelta64(21, "D"))
    arguments = {"model": None, "settings": {"learning_rate": 0.01}, "from_run": unbroken[0].folder}
    expected = train(later, None, **arguments)
    with watching_steps(4), pytest.raises(Killed):
        train(later, tmp_path / "run", checkpoint_every=0, **arguments)
    with watching_steps() as steps:
        tiny.assert_same_run(train(later, tmp_path / "run", **arguments), expected)
    assert steps[0] == 4


@pytest.fixture(scope="module")
def stopped(tiny_city, tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped") / "run"
    with watching_steps(2), pytest.raises(Killed):
        train(tiny_city, out, checkpoint_every=0)
    return out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 3}, "differs: seed was 0 and is now 3\\."),
        ({"settings": SETTINGS | {"d": 20}}, "differs: d was 10 and is now 20\\."),
        ({"model": "dlan"}, "differs: model was dlan-paper and is now dlan\\."),
        ({"precision": "mixed_bfloat16"}, "precision was float32 and is now mixed_bfloat16"),
        ({"split_at": ["2024-05-01", "2024-06-01"]}, "the split was 480/60/60"),
        ({"rows": 599}, "data was 600 check-ins .* and is now 599 check-ins"),
    ],
)
def test_another_command_is_refused_and_harms_nothing(tiny_city, stopped, changes, message):
    checkpoint = unfinished.unfinished_folder(stopped) / "training.checkpoint"
    before, changes = checkpoint.read_bytes(), dict(changes)
    with pytest.raises(InputError, match=message):
        train(tiny_city[: changes.pop("rows", None)], stopped, **changes)
    assert checkpoint.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"settings": {"heads": 7}}, "heads must be"),
        ({"split_at": ["2001-01-01", "2002-01-01"]}, "too small to split"),
        ({"checkpoint_every": float("nan")}, "--checkpoint-every takes"),
        ({"settings": SETTINGS | {"learning_rate": 1e30}, "checkpoint_every": 0}, r"diverged at step \d+.*1e\+30"),
    ],
)
def test_a_failed_run_leaves_nothing(tiny_city, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(tiny_city, tmp_path / "run", **changes)
    assert not list(tmp_path.iterdir())


def test_files_of_the_users_are_left_alone(tmp_path):
    notes = tmp_path / "run.unfinished" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    with unfinished.claim(tmp_path / "run") as folder:
        unfinished.begin(folder, {})
    assert list(notes.parent.iterdir()) == [notes]


def test_a_damaged_or_foreign_checkpoint_is_refused(tmp_path):
    checkpoint = Checkpoint(tmp_path / "training.checkpoint", Devices())
    checkpoint.write(State(variables={"weight": np.ones(1000)}))
    whole = checkpoint.file.read_bytes()
    for content in (whole[:-100], whole[:500] + b"x" + whole[501:], b"text"):
        checkpoint.file.write_bytes(content)
        with pytest.raises(InputError, match=r"is damaged\. Remove"):
            checkpoint.read()
    (tmp_path / unfinished.RECIPE_FILE).write_text(json.dumps({"format_version": 99, "recipe": {}}))
    with pytest.raises(InputError, match="has format 99"):
        unfinished.begin(tmp_path, {})


def test_slow_writing_spaces_checkpoints_out(tmp_path):
    with mock.patch("dlan_tf.training.checkpoint.time") as clock:
        clock.monotonic.side_effect = [0, 9, 10, 10, 11, 60, 61]
        checkpoint = Checkpoint(tmp_path / "training.checkpoint", Devices())
        assert [checkpoint.is_due(ends_epoch=False) for _ in range(2)] == [False, True]
        checkpoint.write(State())
        assert [checkpoint.is_due(ends_epoch=True) for _ in range(2)] == [False, True]


def test_tensorboard_has_the_curve(tiny_city, unbroken):
    run = unbroken[0]
    (file,) = (run.folder.parent / "logs/training").iterdir()
    events = map(tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(str(file)).as_numpy_iterator())
    logged = [value.simple_value for event in events for value in event.summary.value if value.tag == "epoch/loss"]
    assert logged == pytest.approx([epoch["loss"] for epoch in run.metrics["epochs"]])
    with pytest.raises(InputError, match="--tensorboard cannot be inside"):
        train(tiny_city, run.folder.parent / "new", tensorboard=run.folder.parent / "new/logs")
