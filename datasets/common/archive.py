"""Fetches and verifies an archive. TFDS's own downloader has no timeout, and retries a dead address for minutes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import requests
import tensorflow_datasets as tfds
from tqdm import tqdm

from dlan_tf.errors import InputError
from dlan_tf.writing import draft_in, publish

TIMEOUT_SECONDS = (3, 5)  # to connect, and between bytes


def is_intact(path: Path, expected: tfds.download.checksums.UrlInfo) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == expected.checksum


def fetch(addresses: Mapping[str, tfds.download.checksums.UrlInfo], folder: Path, otherwise: str) -> Path:
    """Tries each address in turn. The file gets its name only once it is verified."""
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    for address, expected in addresses.items():
        path = folder / expected.filename
        if path.is_file() and is_intact(path, expected):
            return path
        with draft_in(folder, expected.filename) as partial:
            try:
                _download(address, partial, int(expected.size))
            except requests.RequestException as error:
                cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
                failures.append(f"{address} ({cause})")
                continue
            if is_intact(partial, expected):
                return publish(partial, path)
            failures.append(f"{address} (wrong checksum)")
    raise InputError(f"could not download {' or '.join(failures)}. {otherwise}")


def _download(address: str, path: Path, size: int) -> None:
    with requests.get(address, stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        response.raise_for_status()
        with tqdm(total=size, desc=path.name, unit="B", unit_scale=True, disable=None) as progress:
            for block in response.iter_content(1 << 16):
                progress.update(file.write(block))
                if file.tell() > size:
                    break
