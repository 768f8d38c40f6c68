"""Carries an earlier model on to the rows of a log that it has not learned from."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.feeds import training_windows
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.evaluation.evaluate import later_queries
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.transfer import plain_copy, transfer
from dlan_tf.progress import SILENT, Progress
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.scoring import score
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

# Carrying on takes the new rows, as many of the latest old ones, and a gentler learning rate.
REPLAY_ROWS = 10_000
FINE_TUNING_RATE = 0.3


def score_earlier(
    model: Recommender, log: SortedCheckIns, seed: int, max_queries: int | None, progress: Progress
) -> tuple[Run, Queries]:
    """The earlier half of the rows that are new to a model is its validation part, and the later half its test."""
    later = later_queries(model, log)
    halves = np.array_split(later.rows[np.argsort(log.time[later.rows], kind="stable")], 2)
    held_out = {
        name: Queries(later.encoded, np.sort(rows)) for name, rows in zip(("validation", "test"), halves, strict=True)
    }
    progress.note(f"{len(later):,} check-ins are later than {iso(model.trained_until)}, where the earlier run ends.")
    run = score(model, held_out, [], seed, max_queries, progress)
    run.metrics["carried_on_from"] = iso(model.trained_until)
    return run, held_out["test"]


def fine_tune(
    earlier: Recommender,
    log: SortedCheckIns,
    settings: Mapping[str, Any],
    epochs: int,
    seed: int,
    progress: Progress = SILENT,
    job: Job | None = None,
) -> Recommender:
    """A model whose catalog is the whole log's, and which has also learned from the rows that `earlier` had not."""
    job = job or Job()
    catalog = Catalog.of(log, protocols.MIN_VISITORS)
    # The weights remember rows that have since left the log.
    catalog = dataclasses.replace(catalog, trained_until=max(catalog.trained_until, earlier.trained_until))
    settings = dataclasses.asdict(earlier.settings) | dict(settings)
    model = job.build(functools.partial(type(earlier), catalog, name=earlier.name, **settings), seed)
    transfer(earlier, model)
    is_newcomer = (earlier.catalog.user_ids.get_indexer(log.user_ids) < 0)[log.user]
    later = int((log.time > earlier.trained_until).sum())
    oldest = max(len(log) - later - max(later, REPLAY_ROWS), 0)
    targets = is_newcomer | (log.time >= np.partition(log.time, oldest)[oldest])
    progress.note(f"Learning from the newest {targets.sum():,} check-ins, with every place and user of the log.")
    windows = training_windows(Encoded.of(log, catalog), targets, model.settings, seed, job.devices.replicas)
    fit(model, windows, epochs, progress=progress, rate=FINE_TUNING_RATE, job=job, name="newest_rows")
    return plain_copy(model)
