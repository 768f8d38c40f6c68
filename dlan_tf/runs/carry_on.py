"""Carries an earlier model on to the rows of a log that it has not learned from."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data import protocols
from dlan_tf.data.catalog import Catalog
from dlan_tf.data.feeds import training_windows
from dlan_tf.data.local_time import iso
from dlan_tf.data.trails import Trails
from dlan_tf.data.windows import Encoded, Queries
from dlan_tf.evaluation.evaluate import later_queries
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.transfer import plain_copy, transfer
from dlan_tf.progress import SILENT, Progress
from dlan_tf.runs.folder import Run
from dlan_tf.runs.scoring import score
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

# Carrying on takes the new rows, as many of the latest old ones, and a gentler learning rate.
REPLAY_ROWS = 10_000
CARRY_ON_RATE = 0.3


def score_earlier(
    model: Recommender, trails: Trails, seed: int, max_queries: int | None, progress: Progress
) -> tuple[Run, Queries]:
    """The earlier half of the rows that are new to a model is its validation part, and the later half its test."""
    later = later_queries(model, trails)
    halves = np.array_split(later.rows[np.argsort(trails.time[later.rows], kind="stable")], 2)
    held_out = {
        name: Queries(later.encoded, np.sort(rows)) for name, rows in zip(("validation", "test"), halves, strict=True)
    }
    progress.note(f"{len(later):,} check-ins are later than {iso(model.trained_until)}, where the earlier run ends.")
    run = score(model, held_out, [], seed, max_queries, progress)
    run.metrics["carried_on_from"] = iso(model.trained_until)
    return run, held_out["test"]


def carry_on(
    earlier: Recommender,
    trails: Trails,
    settings: Mapping[str, Any],
    epochs: int,
    seed: int,
    progress: Progress = SILENT,
    job: Job | None = None,
) -> Recommender:
    """A model whose catalog is the whole log's, and which has also learned from the rows that `earlier` had not."""
    job = job or Job()
    catalog = Catalog.of(trails, protocols.MIN_VISITORS)
    # The weights remember rows that have since left the log.
    catalog = dataclasses.replace(catalog, trained_until=max(catalog.trained_until, earlier.trained_until))
    settings = dataclasses.asdict(earlier.settings) | dict(settings)
    model = job.build(functools.partial(type(earlier), catalog, name=earlier.name, **settings), seed)
    transfer(earlier, model)
    is_newcomer = (earlier.catalog.user_ids.get_indexer(trails.user_ids) < 0)[trails.user]
    later = int((trails.time > earlier.trained_until).sum())
    oldest = max(len(trails) - later - max(later, REPLAY_ROWS), 0)
    targets = is_newcomer | (trails.time >= np.partition(trails.time, oldest)[oldest])
    progress.note(f"Learning from the newest {targets.sum():,} check-ins, with every place and user of the log.")
    windows = training_windows(Encoded.of(trails, catalog), targets, model.settings, seed, job.devices.replicas)
    fit(model, windows, epochs, progress=progress, rate=CARRY_ON_RATE, job=job, name="newest_rows")
    return plain_copy(model)
