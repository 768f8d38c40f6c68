"""A run and its folder: `model.keras`, `metrics.json` and `predictions.parquet`."""

import dataclasses
import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dlan_tf.errors import InputError
from dlan_tf.models import MODEL_FILE
from dlan_tf.writing import draft_in, publish

if TYPE_CHECKING:
    from dlan_tf.models.recommender import Recommender

FORMAT_VERSION = 2
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.parquet"


@dataclasses.dataclass(eq=False)
class Run:
    """What `train` returns.

    Attributes:
        metrics: The contents of `metrics.json`.
        predictions: Each held-out query's outcome, with its `part`: validation or test.
        folder: Where it is saved, if it is.
    """

    metrics: dict[str, Any]
    predictions: pd.DataFrame = dataclasses.field(repr=False)
    folder: Path | None = None

    @cached_property
    def model(self) -> "Recommender":
        from dlan_tf.models.saving import load_model

        return load_model(self.folder or "")

    def save(self, out: Path, scratch: Path | None = None) -> None:
        """Writes in `scratch`, or else beside `out`, and renames, so that the folder is whole or absent."""
        out = out.resolve()
        with draft_in(scratch or out.parent, "run") as draft:
            draft.mkdir()
            self.model.save(draft / MODEL_FILE)
            self.predictions.to_parquet(draft / PREDICTIONS_FILE, index=False)
            (draft / METRICS_FILE).write_text(json.dumps(self.metrics, indent=2) + "\n")
            check_free(out)
            publish(draft, out)
        self.folder = out


def check_free(out: Path) -> None:
    """Refuses, before any work is done, a folder that holds something or cannot be written."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already, and is never overwritten. Give another --out, or remove it.")
    if out.resolve() == Path.cwd():
        raise InputError(f"{out} is the current folder, and a run takes its folder's place. Give --out a new name.")
    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.resolve().parent, os.W_OK):
        raise InputError(f"{out}: its parent folder cannot be written. Give another --out.")


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Opens a run folder. Its model is loaded when it is first used."""
    folder = Path(folder)
    try:
        metrics = json.loads((folder / METRICS_FILE).read_text())
        version = metrics["format_version"]
        if version <= FORMAT_VERSION:
            return Run(metrics, pd.read_parquet(folder / PREDICTIONS_FILE), folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: not a finished run, or damaged. Give the --out folder of `dlan train`.") from error
    raise InputError(f"{folder}: the run has format {version}, from a later dlan-tf. Upgrade it.")
