import functools
import hashlib
import http.server
import socket
import threading
import zipfile
from typing import NamedTuple

import pytest

from dlan_tf.data.synthetic import synthetic_city

ARCHIVE, TEXT = "dataset_tsmc2014.zip", "dataset_TSMC2014_NYC.txt"


class Site(NamedTuple):
    """A server on this machine with an invented archive in Foursquare's layout."""

    port: int
    archive: object
    text: object

    def checksums(self, *files, port=None):
        """A `checksums.tsv` that expects the archive at each of these names."""
        data = self.archive.read_bytes()
        expected = f"{len(data)}\t{hashlib.sha256(data).hexdigest()}\t{ARCHIVE}"
        return "".join(f"http://127.0.0.1:{port or self.port}/{file}\t{expected}\n" for file in files)


@pytest.fixture(autouse=True)
def manual(tmp_path, monkeypatch):
    """A fresh data folder's place for files put there by hand. Any address but this machine's meets a dead proxy."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    folder = tmp_path / "tfds/downloads/manual"
    folder.mkdir(parents=True)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{dead.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder


@pytest.fixture
def site(tmp_path):
    city = synthetic_city(5, 30, 200).assign(category_id="c", offset=0)
    city["timestamp"] = city.timestamp.dt.floor("7D").dt.strftime("%a %b %d %H:%M:%S %z %Y")
    order = ["user_id", "poi_id", "category_id", "category", "latitude", "longitude", "offset", "timestamp"]
    city[order][::-1].to_csv(tmp_path / TEXT, sep="\t", header=False, index=False, encoding="latin-1")
    with zipfile.ZipFile(tmp_path / ARCHIVE, "w") as file:
        file.write(tmp_path / TEXT, f"dataset_tsmc2014/{TEXT}")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Site(server.server_port, tmp_path / ARCHIVE, tmp_path / TEXT)
        server.shutdown()
