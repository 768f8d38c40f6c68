import ast
import importlib.util
import re
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest

import dlan_tf

FOLDER = Path(__file__).parents[2] / "colab"
NAMES = ["quickstart", "your_own_data"]


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def execute(name, checks, folder, monkeypatch):
    """Runs a notebook, and then `checks` in its kernel. Returns how many pictures it showed."""
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")  # as in Colab
    monkeypatch.setenv("DLAN_DATASET", "synthetic_city")
    monkeypatch.setenv("TFDS_DATA_DIR", str(folder / "tfds"))
    monkeypatch.setenv("IPYTHONDIR", str(folder / "ipython"))
    notebook = read(name)
    for cell in code_cells(notebook):
        cell.source = cell.source.replace("epochs=3", "epochs=1")
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": str(folder)}}).execute()
    return sum("image/png" in output.get("data", {}) for cell in code_cells(notebook) for output in cell.outputs)


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_saved_with_its_outputs_and_uses_public_names(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert [cell.execution_count for cell in code_cells(notebook)] == [*range(1, len(code_cells(notebook)) + 1)]
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    text = "".join(output.get("text", "") + output.get("data", {}).get("text/plain", "") for output in outputs)
    assert re.search(r"\bp\d+\b", text), "the ids of the synthetic city"
    assert not re.search(r"\b[0-9a-f]{24}\b|/tmp/|/home/|Traceback", text), "a real venue, a path or an error"
    source = "\n".join(cell.source for cell in code_cells(notebook))
    attributes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if ast.unparse(node.value) == "dlan_tf"}
    assert used and used <= set(dlan_tf.__all__)
    assert "from dlan_tf" not in source and "import dlan_tf." not in source


def test_the_install_cell_explains_the_placeholder_and_keeps_tensorflow(monkeypatch):
    (address, install), same = ([cell.source for cell in code_cells(read(name))[:2]] for name in NAMES)
    assert [address, install] == same
    commands = []
    monkeypatch.setattr(
        subprocess, "run", lambda command, **_: commands.append(command) or subprocess.CompletedProcess(command, 0)
    )
    exec(f"{address}\n{install}", {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="In the cell above, set it to"):
        exec(install, {"REPOSITORY": "ADDRESS_OF_THE_REPOSITORY"})
    assert not commands
    exec(install, {"REPOSITORY": "file:///dlan-tf"})
    assert {"git+file:///dlan-tf", "tensorflow", "protobuf"} <= {word.partition("==")[0] for word in commands[0]}


def test_the_quickstart_gets_to_a_map_and_a_served_answer(tmp_path, monkeypatch):
    checks = """
assert results["dlan"]["mrr@20"] > results["frequency"]["mrr@20"] > results["popularity"]["mrr@20"]
assert len(answer) == 5 and (answer["score"] - places["score"].head(5)).abs().max() < 0.01
"""
    assert execute("quickstart", checks, tmp_path, monkeypatch) == 5


def test_your_own_data_gets_to_a_report_and_an_export(tmp_path, monkeypatch):
    checks = 'assert len(places) == 5 * checkins["user_id"].nunique()'
    assert execute("your_own_data", checks, tmp_path, monkeypatch) == 1
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
    assert (tmp_path / "models/dlan/1/saved_model.pb").is_file()
