"""The folder of a comparison, in which each model and seed is trained once and kept."""

import contextlib
import dataclasses
import gc
import hashlib
import inspect
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

import dlan_tf
from dlan_tf.data.columns import USER
from dlan_tf.data.preparing.prepared import Prepared
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.errors import InputError
from dlan_tf.evaluation.metrics import WITHOUT_TIME
from dlan_tf.models import format_1
from dlan_tf.models.registry import COUNTING_BASELINES, find_model
from dlan_tf.progress import SILENT, Progress
from dlan_tf.runs.comparing.entries import Entry
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.new_run import NewRun
from dlan_tf.training.job import Job
from dlan_tf.writing import DRAFT_PREFIX, write_json, written_whole

FORMAT_VERSION = 2
SPLIT_FILE = "split.json"
_KEPT_COLUMNS = ["part", USER, "first_visit", "rank", f"rank{WITHOUT_TIME}"]


def check_resumable(out: Path) -> None:
    """Refuses a folder that holds anything but a comparison."""
    if not out.exists() or (out / SPLIT_FILE).is_file():
        return
    if not out.is_dir() or any(not path.name.startswith(DRAFT_PREFIX) for path in out.iterdir()):
        raise InputError(f"{out} exists already and holds no comparison to go on with. Give another --out.")


class RunCache:
    """Runs on one split, each scored on the very same queries.

    A run is found by its model's stored name and its settings, and not by its label. So `dlan-paper:heads=1` is
    `dlan-mha`'s run, and a changed setting never meets an old result.
    """

    def __init__(
        self, out: str | os.PathLike[str], data: Prepared, max_queries: int | None = None, progress: Progress = SILENT
    ) -> None:
        self.out, self.data, self.progress = Path(out), data, progress
        # By default as many as the costliest model can afford, whichever models there are today.
        self.max_queries = int(np.clip(4e7 // len(data.catalog), 2_000, 50_000)) if max_queries is None else max_queries
        self._files: dict[str, Path] = {}
        self._claim()

    def _claim(self) -> None:
        split, file = self.data.split, self.out / SPLIT_FILE
        identity: dict[str, Any] = {
            "protocol": self.data.protocol,
            "data": split.log.fingerprint(),
            "split": _digest(np.packbits([split.train, split.validation, split.test]).tobytes()),
            "queries": {name: len(part.sample(self.max_queries)) for name, part in self.data.held_out.items()},
        }
        catalog = self.data.catalog
        identity["places"] = catalog.digest if catalog.has_listings or catalog.privacy != Privacy() else None
        identity["history"] = None if self.data.history == "all" else self.data.history
        check_resumable(self.out)
        if not file.exists():
            self.out.mkdir(parents=True, exist_ok=True)
            write_json(file, {"format_version": FORMAT_VERSION, **identity})
        try:
            earlier = json.loads(file.read_bytes())
            changed = [name for name, value in identity.items() if earlier.get(name) != value]
            changed += ["format, which is a later dlan-tf's"] * (earlier["format_version"] > FORMAT_VERSION)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{file}: damaged, or not written by `dlan compare`. Give another --out.") from None
        if changed:
            raise InputError(
                f"{self.out} holds a comparison that differs in its {changed[0]}. Give another --out, or go on with "
                "the same DATA, --protocol, split, --history, --listings and --max-queries."
            )
        (self.out / "cells").mkdir(exist_ok=True)
        for kept in (self.out / "cells").glob("*.parquet"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                metrics = pd.read_parquet(kept, columns=[]).attrs["metrics"]
                kind, settings = kept.name.rsplit("-", 2)[0], metrics["settings"]
                if metrics["format_version"] == 1:
                    kind, settings = format_1.upgraded(kind, settings)
                self._files[_name(kind, settings, metrics["seed"], metrics.get("code"))] = kept

    def run(self, entry: Entry, seed: int) -> Run:
        """The kept run, or else a new one. It has metrics and predictions, and no model."""
        seed = 0 if entry.model in COUNTING_BASELINES else seed
        kind = find_model(entry.model)[0]
        name = _name(kind.stored_as, dataclasses.asdict(entry.full_settings()), seed, _own_code(kind))
        file = self._files.get(name, self.out / "cells" / name)
        try:
            predictions = pd.read_parquet(file)
            if (version := predictions.attrs["metrics"]["versions"].get("dlan-tf")) != dlan_tf.__version__:
                self.progress.note(
                    f"{entry.label}, seed {seed}: kept from dlan-tf {version}. Remove {file} to train it anew."
                )
            return Run(predictions.attrs.pop("metrics"), predictions)
        except (OSError, ValueError, KeyError):
            self.progress.note(f"Training {entry.label}, seed {seed}.")
        try:
            predictions = self._train(entry, seed)
        finally:
            keras.backend.clear_session()
            gc.collect()
        predictions.attrs["metrics"]["code"] = _own_code(kind)
        with written_whole(file) as draft:
            predictions.to_parquet(draft, index=False)
        return Run(predictions.attrs.pop("metrics"), predictions)

    def _train(self, entry: Entry, seed: int) -> pd.DataFrame:
        began = time.process_time()
        run = NewRun(self.data, entry.model, entry.changes).fit_and_score(
            Job(seed=seed, progress=self.progress), self.max_queries
        )
        predictions = run.predictions[_KEPT_COLUMNS].reset_index(drop=True)
        predictions.attrs = {"metrics": run.metrics | {"cpu_seconds": round(time.process_time() - began, 1)}}
        return predictions


def _name(kind: str, settings: dict[str, Any], seed: int, code: str | None) -> str:
    return (
        f"{kind.lower()}-{_digest((json.dumps(settings, sort_keys=True) + (code or '')).encode())}-seed{seed}.parquet"
    )


def _own_code(kind: type) -> str | None:
    """Tells apart the versions of the file that a model of one's own is in. A class in a notebook has none."""
    try:
        return (
            None
            if kind.__module__.startswith("dlan_tf.")
            else _digest(inspect.getsource(sys.modules[kind.__module__]).encode())
        )
    except (KeyError, OSError, TypeError):
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
