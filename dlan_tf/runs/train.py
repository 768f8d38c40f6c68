"""All that `dlan train` does."""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from dlan_tf.data import protocols
from dlan_tf.data.catalog import Catalog
from dlan_tf.data.local_time import iso
from dlan_tf.data.prepared import Prepared, split_log
from dlan_tf.data.reader import read_checkins
from dlan_tf.data.trails import Trails
from dlan_tf.data.windows import Encoded, Queries
from dlan_tf.errors import InputError, check_choice
from dlan_tf.evaluation.evaluate import later_queries, score_parts
from dlan_tf.evaluation.metrics import summarize_parts
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.registry import COUNTERS, create_model, settings_of
from dlan_tf.models.saving import load_model
from dlan_tf.models.transfer import plain_copy, transfer
from dlan_tf.progress import SILENT, Progress
from dlan_tf.runs.folder import FORMAT_VERSION, Run, check_free
from dlan_tf.training.fit import Curve, fit, planned_epochs, training_windows
from dlan_tf.versions import versions

COUNTER_QUERIES = 1000
# Carrying on takes the new rows, as many of the latest old ones, and a gentler learning rate.
REPLAY_ROWS = 10_000
CARRY_ON_RATE = 0.3


def train(
    check_ins: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    model: str | None = None,
    protocol: str = "time",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    split_at: Sequence[Any] | None = None,
    from_run: str | os.PathLike[str] | None = None,
    max_queries: int | None = None,
    progress: bool = True,
) -> Run:
    """Trains a model, scores it on held-out rows, and saves the run.

    Under the protocol `time`, the model that was scored then goes on to learn from every row, and that one is saved.

    Args:
        check_ins: Anything that `read_checkins` takes.
        out: A new folder for the run. With `None`, nothing is written.
        model: A model's name; `"dlan"` by default.
        protocol, split_at: As for `prepare`.
        seed: The same seed, data and settings give the same model.
        settings: Changes to the model's settings, such as `{"epochs": 5}`.
        from_run: An earlier run to carry on from. `check_ins` is then the whole current log, and the metrics are the
            earlier model's on the rows that are new to it.
        max_queries: Score a sample of at most this many queries of each part; 0 for all. By default all, up to 50,000
            or fewer in a huge catalog.
        progress: Whether to report to stderr.
    """
    began, settings, report = time.perf_counter(), dict(settings or {}), Progress(progress)
    check_choice("protocol", protocol, protocols.PROTOCOLS)
    for name, number in (("seed", seed), ("max_queries", max_queries or 0)):
        if not 0 <= number < 2**31:
            raise InputError(f"{name} must be a whole number from 0 to {2**31 - 1}. Received: {number}.")
    if from_run is None:
        settings_of(model or "dlan", **settings)
    elif model or split_at or protocol != "time":
        raise InputError(
            "--from keeps the earlier model and holds out the new rows. Leave out --model, --protocol and --split-at."
        )
    if out is not None:
        check_free(Path(out))
    check_ins = read_checkins(check_ins)

    if from_run is None:
        data = Prepared(split_log(check_ins, protocol, split_at), protocol, seed)
        report.note(str(data))
        run = train_and_score(data, model or "dlan", settings, seed, max_queries, report)
        trails, scored = data.split.trails, data.held_out["test"]
    else:
        trails, dropped = protocols.distinct(Trails.of(check_ins))
        run, scored = _score_earlier(load_model(from_run), trails, seed, max_queries, report)
        run.metrics["dropped"] = dropped
    _add_counters(run, scored)
    if protocol == "time":
        epochs = max(len(run.metrics["epochs"]) // 2, 1)
        run.model = carry_on(run.model, trails, settings, epochs, seed, report)
    else:
        run.model = plain_copy(run.model)
    run.metrics |= {
        "settings": dataclasses.asdict(run.model.settings),
        "data": {**check_ins.attrs["summary"], "fingerprint": trails.fingerprint()},
        "trained_until": iso(run.model.trained_until),
        "seconds": round(time.perf_counter() - began, 1),
    }
    if out is not None:
        run.save(Path(out))
    return run


def train_and_score(
    data: Prepared,
    name: str,
    settings: Mapping[str, Any],
    seed: int,
    max_queries: int | None = None,
    progress: Progress = SILENT,
) -> Run:
    """Fits a model to the training part alone, and scores it on the two others."""
    began = time.perf_counter()
    keras.utils.set_random_seed(seed)
    model = create_model(name, data.catalog, **settings)
    windows = training_windows(data.encoded, data.split.train, model.settings, seed)
    curve = fit(model, windows, planned_epochs(model.settings, windows.rows), data.held_out["validation"], progress)
    seconds = time.perf_counter() - began
    run = _score(model, data.held_out, curve, seed, max_queries, progress)
    run.metrics |= {
        "protocol": data.protocol,
        "dropped": data.split.dropped,
        "training_rows": windows.rows,
        "training_seconds": round(seconds, 1),
    }
    return run


def _score(
    model: Recommender, held_out: Mapping[str, Queries], curve: Curve, seed: int, most: int | None, progress: Progress
) -> Run:
    parts = score_parts(model, held_out, most, progress)
    metrics = {
        **summarize_parts(parts),
        "replicas": 1,
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "protocol": "time",
        "seed": seed,
        "settings": dataclasses.asdict(model.settings),
        "uses_query_time": model.uses_query_time,
        "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
        "held_out_queries": {name: len(queries) for name, queries in held_out.items()},
        "epochs": curve,
        "versions": versions(),
    }
    run = Run(metrics, pd.concat([part.assign(part=name) for name, part in parts.items()]))
    run.model = model
    return run


def _score_earlier(
    model: Recommender, trails: Trails, seed: int, max_queries: int | None, progress: Progress
) -> tuple[Run, Queries]:
    """The earlier half of the rows that are new to a model is its validation part, and the later half its test."""
    later = later_queries(model, trails)
    halves = np.array_split(later.rows[np.argsort(trails.time[later.rows], kind="stable")], 2)
    held_out = {
        name: Queries(later.encoded, np.sort(rows)) for name, rows in zip(("validation", "test"), halves, strict=True)
    }
    progress.note(f"{len(later):,} check-ins are later than {iso(model.trained_until)}, where the earlier run ends.")
    run = _score(model, held_out, [], seed, max_queries, progress)
    run.metrics["carried_on_from"] = iso(model.trained_until)
    return run, held_out["test"]


def _add_counters(run: Run, test: Queries) -> None:
    """Adds each counter's rank, 0 for a miss, for a sample of the test queries: a figure needs something to beat."""
    most = min(COUNTER_QUERIES, run.metrics["test"]["queries"], 10**8 // len(run.model.catalog) + 100)
    sample = test.sample(most)
    for name in COUNTERS if len(sample) else ():
        counter = create_model(name, run.model.catalog)
        counter.compile(jit_compile=False)
        ranks = outcomes(counter, sample.batches(counter.query_batch))["rank"]
        run.predictions[f"rank_{name}"] = ranks.fillna(0).set_axis(sample.rows)
    run.predictions = run.predictions.reset_index(drop=True)


def carry_on(
    earlier: Recommender,
    trails: Trails,
    settings: Mapping[str, Any],
    epochs: int,
    seed: int,
    progress: Progress = SILENT,
) -> Recommender:
    """A model whose catalog is the whole log's, and which has also learned from the rows that `earlier` had not."""
    keras.utils.set_random_seed(seed)
    catalog = Catalog.of(trails, protocols.MIN_VISITORS)
    model = type(earlier)(catalog, name=earlier.name, **dataclasses.asdict(earlier.settings) | dict(settings))
    transfer(earlier, model)
    is_newcomer = (earlier.catalog.user_ids.get_indexer(trails.user_ids) < 0)[trails.user]
    later = int((trails.time > earlier.trained_until).sum())
    oldest = max(len(trails) - later - max(later, REPLAY_ROWS), 0)
    targets = is_newcomer | (trails.time >= np.partition(trails.time, oldest)[oldest])
    progress.note(f"Learning from the newest {targets.sum():,} check-ins, with every place and user of the log.")
    windows = training_windows(Encoded.of(trails, catalog), targets, model.settings, seed)
    fit(model, windows, epochs, progress=progress, rate=CARRY_ON_RATE)
    return plain_copy(model)
