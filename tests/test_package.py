import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options).split()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["data", "visits.csv"]])
def test_light_commands_load_neither_tensorflow_nor_keras(arguments, tmp_path, small_city):
    small_city.to_csv(tmp_path / "visits.csv", index=False)
    code = f"""
import contextlib, sys
from dlan_tf.cli.main import main
with contextlib.suppress(SystemExit):
    assert main({arguments}) == 0
print("tensorflow" in sys.modules or "keras" in sys.modules)
"""
    assert python(code, cwd=tmp_path)[-1] == "False"


def test_an_installed_wheel_holds_the_mapped_folders_and_nothing_at_the_top(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("dlan_tf", "datasets", "export"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)

    assert {path.name for path in site.iterdir() if not path.name.endswith(".dist-info")} == {"bin", "dlan_tf"}
    for folder, inside in (("dlan_tf", "dlan_tf"), ("datasets", "dlan_tf/datasets"), ("export", "dlan_tf/export")):
        files = [path.relative_to(source / folder) for path in (source / folder).rglob("*") if path.is_file()]
        assert [file for file in files if not (site / inside / file).exists()] == []
    code = "import dlan_tf, tensorflow_datasets as tfds; print(tfds.builder_cls('foursquare_nyc').code_path)"
    assert Path(python(code, cwd=site, env=os.environ | {"PYTHONPATH": str(site)})[-1]).is_relative_to(site)


@pytest.mark.parametrize("imports", ["dlan_tf, tensorflow, keras", "keras, dlan_tf"])
def test_keras_itself_loads_a_saved_model(imports, small_run):
    code = f"import {imports}; print(keras.models.load_model({str(small_run.folder / 'model.keras')!r}).name)"
    assert python(code)[-1] == "dlan"
