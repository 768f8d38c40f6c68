import subprocess
import sys

import pytest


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


@pytest.mark.parametrize("imports", ["dlan_tf, tensorflow, keras", "keras, dlan_tf"])
def test_keras_itself_loads_a_saved_model(imports, small_run):
    code = f"import {imports}; print(keras.models.load_model({str(small_run.folder / 'model.keras')!r}).name)"
    assert python(code)[-1] == "dlan"
