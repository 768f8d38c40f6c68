import shutil
import threading

import pytest
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.errors import InputError
from dlan_tf.export.manager import VersionManager
from tests.export import toys

LATEST = ModelSpec(name="dlan")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return toys.save_recommender(tmp_path_factory.mktemp("source") / "1")


@pytest.fixture
def manager(source, tmp_path):
    toys.publish(source, tmp_path / "1")
    manager = VersionManager(tmp_path, "dlan")
    manager.open()
    yield manager
    manager.close()


def states(manager):
    return [
        (status.version, ModelVersionStatus.State.Name(status.state), bool(status.status.error_code))
        for status in manager.status(LATEST).model_version_status
    ]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (toys.spoil_weights, "Checksum does not match"),
        (lambda folder: (folder / "saved_model.pb").write_bytes(b"not a model"), "Cannot parse"),
        (lambda folder: (folder / "saved_model.pb").write_bytes(b""), "could not be found"),
        (lambda folder: shutil.rmtree(folder / "variables"), "variables"),
        (lambda folder: toys.write_warmup(folder, [toys.query(k=101)]), "k: at most 100"),
    ],
)
def test_a_broken_version_is_skipped_and_reported_once(manager, source, tmp_path, caplog, damage, cause):
    toys.publish(source, tmp_path / "2", damage)
    manager.refresh()
    manager.refresh()
    assert states(manager) == [(2, "END", True), (1, "AVAILABLE", False)]
    assert caplog.text.count("Skipped version 2") == 1
    assert cause in caplog.text


def test_a_version_that_was_halfway_through_a_copy_is_tried_again(manager, source, tmp_path):
    (tmp_path / "2").mkdir()
    manager.refresh()
    assert manager.versions == [1]
    shutil.copytree(source, tmp_path / "2", dirs_exist_ok=True)
    manager.refresh()
    assert states(manager) == [(2, "AVAILABLE", False), (1, "END", False)]


def test_removing_a_version_rolls_back_but_the_last_one_stays(manager, source, tmp_path):
    toys.publish(source, tmp_path / "2")
    manager.refresh()
    assert manager.versions == [2]
    for version in ("2", "1"):
        shutil.rmtree(tmp_path / version)
        manager.refresh()
        assert manager.versions == [1]


def test_a_replaced_version_finishes_its_requests(manager, source, tmp_path):
    toys.publish(source, tmp_path / "2")
    swap = threading.Thread(target=manager.refresh)
    with manager.borrow(LATEST) as (_, old):
        swap.start()
        while swap.is_alive() and manager.versions != [2]:
            swap.join(0.01)
        swap.join(0.1)
        assert states(manager) == [(2, "AVAILABLE", False), (1, "UNLOADING", False)]
        assert old.predict("", toys.query())["scores"][0, 0] == 1
    swap.join()
    assert states(manager)[1] == (1, "END", False)


def test_nothing_to_serve_says_why_in_one_line(source, tmp_path, caplog):
    with pytest.raises(InputError, match="dlan export"):
        VersionManager(tmp_path / "none", "dlan").open()
    with pytest.raises(InputError, match="is one SavedModel"):
        VersionManager(source, "dlan").open()
    toys.publish(source, tmp_path / "1", toys.spoil_weights)
    with pytest.raises(InputError, match=r"^[^\n]*no version loads[^\n]*$"):
        VersionManager(tmp_path, "dlan").open()
    assert "Skipped" not in caplog.text
