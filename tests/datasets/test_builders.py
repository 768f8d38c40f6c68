import functools
import hashlib
import http.server
import shutil
import socket
import subprocess
import sys
import threading
import zipfile

import pandas as pd
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from dlan_tf import InputError, read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.datasets.common import archive
from dlan_tf.datasets.foursquare_nyc.foursquare_nyc_dataset_builder import Builder

ARCHIVE, TEXT = "dataset_tsmc2014.zip", "dataset_TSMC2014_NYC.txt"


@pytest.fixture(autouse=True)
def manual(tmp_path, monkeypatch):
    """A fresh data folder, and no address but this machine's."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(gcs_utils, "gcs_path", lambda *_: pytest.fail("TFDS went to Google Cloud Storage"))
    monkeypatch.setattr(Builder, "url_infos", {})
    folder = tmp_path / "tfds/downloads/manual"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves an invented archive, and returns a function that points the builder at addresses."""
    city = synthetic_city(5, 30, 200).assign(category_id="c", offset=0)
    city["timestamp"] = city.timestamp.dt.floor("7D").dt.strftime("%a %b %d %H:%M:%S %z %Y")
    order = ["user_id", "poi_id", "category_id", "category", "latitude", "longitude", "offset", "timestamp"]
    city[order][::-1].to_csv(tmp_path / TEXT, sep="\t", header=False, index=False, encoding="latin-1")
    with zipfile.ZipFile(tmp_path / ARCHIVE, "w") as file:
        file.write(tmp_path / TEXT, f"dataset_tsmc2014/{TEXT}")
    data = (tmp_path / ARCHIVE).read_bytes()
    expected = tfds.download.checksums.UrlInfo(len(data), hashlib.sha256(data).hexdigest(), ARCHIVE)
    monkeypatch.setattr(Builder, "COUNTS", (200, 5, city.poi_id.nunique()))

    def point_at(*files, port=None):
        addresses = {f"http://127.0.0.1:{port or server.server_port}/{file}": expected for file in files}
        monkeypatch.setattr(Builder, "url_infos", addresses)

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield point_at
        server.shutdown()


def test_a_download_equals_the_file_in_order_and_precision(site, tmp_path):
    site("gone.zip", ARCHIVE)
    dataset = tfds.load("foursquare_nyc", split="train")
    pd.testing.assert_frame_equal(read_checkins(dataset), read_checkins(tmp_path / TEXT), check_exact=True)
    assert all(sorted(user["timestamp"]) == list(user["timestamp"]) for user in dataset.as_numpy_iterator())
    (tmp_path / ARCHIVE).unlink()
    assert read_checkins("foursquare_nyc/filtered").poi_id.value_counts().min() >= 10


def test_a_wrong_checksum_leaves_nothing_behind(site, manual):
    site(TEXT)
    with pytest.raises(InputError, match="wrong checksum"):
        read_checkins("foursquare_nyc")
    assert not list(manual.parent.rglob("*.zip"))


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_or_silent_address_says_what_to_put_where(site, manual, monkeypatch, listens):
    monkeypatch.setattr(archive, "TIMEOUT_SECONDS", (0.2, 0.2))
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        site(ARCHIVE, port=dead.getsockname()[1])
        with pytest.raises(InputError, match="could not download") as error:
            read_checkins("foursquare_nyc")
    assert TEXT in str(error.value)
    assert str(manual) in str(error.value)


def test_files_placed_by_hand_are_checked(site, manual, tmp_path):
    site("gone.zip")
    (manual / ARCHIVE).write_bytes(b"something else")
    with pytest.raises(InputError, match="not the official archive"):
        read_checkins("foursquare_nyc")
    shutil.copy(tmp_path / ARCHIVE, manual)
    assert len(read_checkins("foursquare_nyc")) == 200
    (manual / TEXT).write_bytes((tmp_path / TEXT).read_bytes().partition(b"\n")[2])
    with pytest.raises(InputError, match="has 199 check-ins"):
        read_checkins("foursquare_nyc/filtered")


def test_the_synthetic_city_survives_tfds():
    pd.testing.assert_frame_equal(read_checkins(tfds.load("synthetic_city")), synthetic_city(), check_exact=True)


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
    shutil.copy(real_data / f"{TEXT}.xz", manual)
    for name, counts in {"raw": (227_428, 1_083, 38_333), "filtered": (147_938, 1_083, 5_135)}.items():
        summary = read_checkins(f"foursquare_nyc/{name}").attrs["summary"]
        assert (summary["check_ins"], summary["users"], summary["places"]) == counts
