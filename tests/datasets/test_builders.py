import importlib
import shutil
import socket
import subprocess
import sys

import pandas as pd
import pytest
import tensorflow_datasets as tfds

from dlan_tf import InputError, read_checkins
from dlan_tf.data.synthetic import synthetic_city

BUILDER = """
from dlan_tf.datasets.common.foursquare import FoursquareBuilder

class InventedCity(FoursquareBuilder, skip_registration=True):
    '''Invented check-ins.'''

    STEM = "dataset_TSMC2014_NYC"
    COUNTS = {counts}
"""


@pytest.fixture
def load(site, tmp_path, monkeypatch):
    """Prepares and reads a city whose builder lies beside these checksums."""
    summary = read_checkins(site.text).attrs["summary"]
    (tmp_path / "invented_city.py").write_text(BUILDER.format(counts=(200, 5, summary["places"])))
    monkeypatch.syspath_prepend(tmp_path)

    def load(checksums, config="raw"):
        (tmp_path / "checksums.tsv").write_text(checksums)
        builder = importlib.import_module("invented_city").InventedCity(data_dir=tmp_path / "tfds", config=config)
        builder.download_and_prepare()
        return builder.as_dataset("train")

    yield load
    sys.modules.pop("invented_city")


def test_a_download_equals_the_file_in_order_and_precision(site, load):
    checksums = site.checksums("gone.zip", site.archive.name)
    dataset = load(checksums)
    pd.testing.assert_frame_equal(read_checkins(dataset), read_checkins(site.text), check_exact=True)
    assert all(sorted(user["timestamp"]) == list(user["timestamp"]) for user in dataset.as_numpy_iterator())
    site.archive.unlink()
    assert read_checkins(load(checksums, "filtered")).poi_id.value_counts().min() >= 10


def test_a_wrong_checksum_leaves_nothing_behind(site, load, manual):
    with pytest.raises(InputError, match="wrong checksum"):
        load(site.checksums(site.text.name))
    assert not list(manual.parent.rglob("*.zip"))


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_or_silent_address_says_what_to_put_where(site, load, manual, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        with pytest.raises(InputError, match="could not download") as error:
            load(site.checksums(site.archive.name, port=dead.getsockname()[1]))
    assert site.text.name in str(error.value)
    assert str(manual) in str(error.value)


def test_files_placed_by_hand_are_checked(site, load, manual):
    checksums = site.checksums("gone.zip")
    (manual / site.archive.name).write_bytes(b"something else")
    with pytest.raises(InputError, match="not the official archive"):
        load(checksums)
    shutil.copy(site.archive, manual)
    assert len(read_checkins(load(checksums))) == 200
    (manual / site.text.name).write_bytes(site.text.read_bytes().partition(b"\n")[2])
    with pytest.raises(InputError, match="has 199 check-ins"):
        load(checksums, "filtered")


def test_the_synthetic_city_survives_tfds(tmp_path):
    dataset = tfds.load("synthetic_city", data_dir=tmp_path)
    pd.testing.assert_frame_equal(read_checkins(dataset), synthetic_city(), check_exact=True)


@pytest.mark.parametrize(
    "first", ["dlan_tf", "tensorflow_datasets", "dlan_tf.datasets.foursquare_tky.foursquare_tky_dataset_builder"]
)
def test_builders_are_known_whatever_is_imported_first(first):
    script = (
        f"import {first}, dlan_tf; from tensorflow_datasets.core import registered;"
        "[registered.imported_builder_cls(name) for name in ('foursquare_nyc', 'foursquare_tky', 'synthetic_city')]"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_new_york_has_the_published_counts(real_data, manual):
    shutil.copy(real_data / "dataset_TSMC2014_NYC.txt.xz", manual)
    for name, counts in {"raw": (227_428, 1_083, 38_333), "filtered": (147_938, 1_083, 5_135)}.items():
        summary = read_checkins(f"foursquare_nyc/{name}").attrs["summary"]
        assert (summary["check_ins"], summary["users"], summary["places"]) == counts
