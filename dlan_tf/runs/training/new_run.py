"""Trains a model on a split of its own: from its first values, or from those that another city has taught."""

import dataclasses
import functools
import time
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.preparing.prepared import Prepared, catalog_of
from dlan_tf.data.preparing.windows import Encoded
from dlan_tf.models.dlan.starter import Starter
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.registry import create_model, settings_of
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.fine_tune import FINE_TUNING_RATE, fingerprint, newest_rows
from dlan_tf.runs.training.gate import Gate
from dlan_tf.runs.training.scoring import EAGER_QUERIES, add_counting_baselines, score
from dlan_tf.training.fit import fit, scorer
from dlan_tf.training.job import Job

STARTER = "starter"


class NewRun:
    """`start` is a model's name, the starter, or another city's model.

    `recipe` decides the outcome, with the data and the seed.
    """

    def __init__(
        self, data: Prepared, start: str | Starter | Recommender, settings: Mapping[str, Any], fits: bool = True
    ) -> None:
        self.data, self.log, self.settings, self.fits = data, data.split.log, settings, fits
        self.describe = data.describe
        sizes = "/".join(str(part.sum()) for part in (data.split.train, data.split.validation, data.split.test))
        sizes += f", {zlib.crc32(np.packbits([data.split.train, data.split.test]).tobytes()):08x}"
        self.recipe: dict[str, Any] = {"protocol": data.protocol, "the split": sizes, "places": data.catalog.digest}
        self.recipe["--history"] = data.history
        if isinstance(start, str):
            self.name, self.rate, full_settings = start, 1.0, settings_of(start, **settings)
            self.make = functools.partial(create_model, start, data.catalog, **settings)
        elif isinstance(start, Starter):
            self.name, self.rate, self.recipe["--from"] = "dlan", FINE_TUNING_RATE, STARTER
            full_settings = settings_of("dlan", **start.settings | dict(settings))
            self.make = functools.partial(start.model, data.catalog, **settings)
        else:
            self.name, self.rate, self.recipe["--from"] = start.name, FINE_TUNING_RATE, fingerprint(start)
            full_settings = start.Settings.of(dataclasses.asdict(start.settings) | dict(settings))
            self.make = functools.partial(start.copy, data.catalog, same_city=False, **settings)
        self.recipe |= {"model": self.name, **dataclasses.asdict(full_settings)}

    def run(self, job: Job, max_queries: int | None) -> Run:
        is_quick = not self.fits and max_queries is None  # or scoring would be nearly all of the work
        run = self.fit_and_score(job, EAGER_QUERIES if is_quick else max_queries)
        add_counting_baselines(run, self.data.held_out["test"], uses=not is_quick)
        run.predictions, scored = run.predictions.reset_index(drop=True), run.model
        if self.data.protocol != "time":
            run.model = scored.copy()
            return run
        whole = dataclasses.replace(self.data.split, train=np.ones(len(self.log), bool))
        catalog = catalog_of(whole, self.data.catalog.privacy, self.data.listings)
        if not self.fits:
            run.metrics["describes"] = "the saved weights, with the places and the statistics of the rows before these"
            run.model = scored.copy(catalog)
            return run
        model = job.build(functools.partial(scored.copy, catalog))
        # A model that stops on validation learns slowly. For the others, a second pass overfits the newest rows.
        epochs = max(len(run.metrics["epochs"]) // 2, 1) if model.settings.patience else 1
        targets = newest_rows(scored, self.log)
        job.progress.note(f"Learning from the newest {targets.sum():,} check-ins, with every place and user.")
        fit(model, Encoded.of(self.log, catalog), targets, job, epochs, rate=FINE_TUNING_RATE, name="newest_rows")
        Gate(scored).last_check(model, self.log)
        run.metrics["describes"] = "the model as it was before these rows; the saved one has taken them in too"
        run.model = scored = model
        disk.tidy_up()  # the scored model makes room for the copy
        run.model = model.copy()
        return run

    def fit_and_score(self, job: Job, max_queries: int | None) -> Run:
        """Fits a model to the training part alone, and scores it on the two others."""
        began, data, model, curve = time.perf_counter(), self.data, job.build(self.make), []
        if self.fits:
            validation = data.held_out["validation"]
            curve = fit(model, *data.learned, job, validation=validation, rate=self.rate)
        else:
            model.graphs.ranking_xla = job.compiles(pays=False)
        seconds = round(time.perf_counter() - began, 1)
        run = score(scorer(model), data.held_out, curve, job, max_queries)
        run.metrics |= {"protocol": data.protocol, "dropped": data.split.dropped, "describes": "the saved model"}
        run.metrics |= {"history": data.history, "later_training_rows": data.later_training_rows}
        run.metrics |= {"training_rows": int(data.split.train.sum()), "training_seconds": seconds}
        return run
