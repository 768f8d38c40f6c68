"""Trains a model from its first values."""

import dataclasses
import functools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data.preparing.prepared import Prepared, catalog_of
from dlan_tf.models.registry import create_model, settings_of
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.fine_tune import fine_tune
from dlan_tf.runs.training.scoring import add_counting_baselines, score
from dlan_tf.training.fit import fit, scorer
from dlan_tf.training.job import Job


class NewRun:
    """`recipe` is all that decides the outcome, but for the data and the seed."""

    def __init__(self, data: Prepared, name: str, settings: Mapping[str, Any]) -> None:
        self.data, self.log, self.name, self.settings = data, data.split.log, name, settings
        self.describe = data.describe
        sizes = "/".join(str(part.sum()) for part in (data.split.train, data.split.validation, data.split.test))
        full_settings = dataclasses.asdict(settings_of(name, **settings))
        self.recipe = {
            "model": name,
            "protocol": data.protocol,
            "the split": sizes,
            "places": data.catalog.digest,
            **full_settings,
        }

    def run(self, job: Job, max_queries: int | None) -> Run:
        run = self.fit_and_score(job, max_queries)
        add_counting_baselines(run, self.data.held_out["test"])
        if self.data.protocol == "time":
            # A model that stops on validation learns slowly. For the others, a second pass overfits the newest rows.
            epochs = max(len(run.metrics["epochs"]) // 2, 1) if run.model.settings.patience else 1
            whole = dataclasses.replace(self.data.split, train=np.ones(len(self.log), bool))
            catalog = catalog_of(whole, self.data.catalog.privacy, self.data.listings)
            run.model = fine_tune(run.model, self.log, catalog, {}, epochs, job)
        run.model = run.model.copy()
        return run

    def fit_and_score(self, job: Job, max_queries: int | None) -> Run:
        """Fits a model to the training part alone, and scores it on the two others."""
        began, data = time.perf_counter(), self.data
        model = job.build(functools.partial(create_model, self.name, data.catalog, **self.settings))
        curve = fit(model, data.encoded, data.split.train, job, validation=data.held_out["validation"])
        seconds = round(time.perf_counter() - began, 1)
        run = score(scorer(model), data.held_out, curve, job, max_queries)
        run.metrics |= {"protocol": data.protocol, "dropped": data.split.dropped}
        run.metrics |= {"training_rows": int(data.split.train.sum()), "training_seconds": seconds}
        return run
