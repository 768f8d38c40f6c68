"""Runs the notebooks on the synthetic city, and saves them with their outputs. Real check-ins must never be in those.

example: python colab/save_outputs.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

for file in sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(file, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"DLAN_DATASET": "synthetic_city", "TFDS_DATA_DIR": folder}
        # Beforehand, since preparing prints this machine's paths.
        prepare = "import dlan_tf, tensorflow_datasets as tfds; tfds.builder('synthetic_city').download_and_prepare()"
        subprocess.run([sys.executable, "-c", prepare], check=True, capture_output=True)
        resources = {"metadata": {"path": folder}}
        nbclient.NotebookClient(notebook, resources=resources, record_timing=False, coalesce_streams=True).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, file)
