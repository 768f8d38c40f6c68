"""The README's `tfds.load`, from a copy of the project whose `checksums.tsv` names a server on this machine."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = {"dlan_tf": "dlan_tf", "datasets": "dlan_tf/datasets", "export": "dlan_tf/export"}
LOAD = """
import shutil, sys
import dlan_tf
import tensorflow_datasets as tfds

downloaded = dlan_tf.read_checkins(tfds.load("foursquare_nyc", split="train"))
shutil.move(sys.argv[1], "by_hand/downloads/manual")
by_hand = dlan_tf.read_checkins(tfds.load("foursquare_nyc", split="train", data_dir="by_hand"))
print(len(downloaded), len(by_hand), dlan_tf.__file__)
"""


@pytest.mark.parametrize("editable", [True, False], ids=["pip install -e .", "pip install ."])
def test_a_download_and_an_archive_placed_by_hand_load(editable, site, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "venv"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    (source / "datasets/foursquare_nyc/checksums.tsv").write_text(site.checksums(site.archive.name))
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    # It borrows this environment's libraries, but not its .pth files, and so not its dlan-tf.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin" / Path(sys.executable).name
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", *options, *["-e"] * editable, source], check=True)

    (tmp_path / "by_hand/downloads/manual").mkdir(parents=True)
    *rows, file = subprocess.check_output([python, "-c", LOAD, site.archive], cwd=tmp_path, text=True).split()[-3:]
    assert rows == ["200", "200"]
    assert Path(file).is_relative_to(source if editable else packages)
    if not editable:
        assert [path.name for path in packages.iterdir() if path.is_dir() and not path.suffix] == ["dlan_tf"]
        for folder, inside in FOLDERS.items():
            files = [path.relative_to(source / folder) for path in (source / folder).rglob("*") if path.is_file()]
            assert [file for file in files if not (packages / inside / file).exists()] == []
