"""All that `dlan train` does."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dlan_tf
from dlan_tf.data import disk
from dlan_tf.data.columns import SPLIT
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.prepared import prepare, read_log
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.reading.listings import read_listings
from dlan_tf.data.summary import format_summary
from dlan_tf.errors import InputError, TooFewRows, check_choice
from dlan_tf.models.dlan.starter import Starter
from dlan_tf.models.registry import MODELS, Model, label_of
from dlan_tf.models.saving import load_model
from dlan_tf.progress import Progress
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training import unfinished
from dlan_tf.runs.training.fine_tune import FineTuning
from dlan_tf.runs.training.new_run import STARTER, NewRun
from dlan_tf.runs.training.unscored import first_day, with_listings
from dlan_tf.training.cluster import XLA_CHOICES
from dlan_tf.training.devices import choose_devices
from dlan_tf.training.job import Job


def train(
    check_ins: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    model: Model | None = None,
    protocol: str = "time",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    split_at: Sequence[Any] | None = None,
    split_column: str | None = None,
    validation: Any = None,
    test: Any = None,
    history: str = "all",
    from_run: str | os.PathLike[str] | None = None,
    new_city: bool = False,
    fit: bool = True,
    allow_log_changes: bool = False,
    listings: Any = None,
    min_visitors: int | None = None,
    private_categories: Iterable[str] = (),
    max_queries: int | None = None,
    strategy: Any = "auto",
    precision: str = "auto",
    xla: str = "auto",
    checkpoint_every: float | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Run:
    """Trains a model, scores it on held-out rows, and saves the run.

    Under the protocol `time`, the model that was scored then goes on to learn from every row, and that one is saved.
    After an interruption, the same call goes on from the last checkpoint, which is kept beside `out`.

    Args:
        check_ins: Anything that `read_checkins` takes.
        out: A new folder for the run. With `None`, nothing is written.
        model: A model's name, `"dlan"` by default; or a class of your own, also as `"package.module:Class"`.
        protocol, split_at, listings, min_visitors, private_categories: As for `prepare`. With `from_run`, the last
            three are by default the earlier run's.
        split_column, validation, test, history: As for `prepare`.
        seed: The same seed, data and settings give the same model on a CPU.
        settings: Changes to the model's settings, such as `{"epochs": 5}`.
        from_run: An earlier run to fine-tune. `check_ins` is then the whole current log. Its newest rows are held out
            at first, and a model that is worse on them than the earlier one raises `NotSaved`.
            Or `"starter"`: the model in the package, as with `new_city`. With `listings`, it needs no `check_ins`.
        new_city: The log is another one than the earlier run's. Only the shared weights pass on.
        fit: If false, the earlier weights stay as they are. With `listings`, `check_ins` may then be `None`.
        allow_log_changes: Goes on even if the log lacks most of the earlier one, or its places or hours have moved.
        max_queries: Score a sample of at most this many queries of each part; 0 for all. By default all, up to 50,000
            or fewer in a huge catalog.
        strategy: `"auto"`, `"one-device"`, `"mirrored"`, `"multi-worker"`, or a `tf.distribute.Strategy`. Every worker
            makes the same call and gets the run, which only the chief saves.
        precision: `"auto"`, `"float32"`, `"mixed_float16"` or `"mixed_bfloat16"`. The result is float32 in any case.
        xla: `"auto"`, `"on"` or `"off"`.
        checkpoint_every: Seconds, or 0 for every step. By default 10, or more where writing is slow.
        tensorboard: A folder for TensorBoard logs.
        progress: Whether to report to stderr.
    """
    began, settings, report = time.perf_counter(), dict(settings or {}), Progress(progress)
    devices = choose_devices(strategy, precision, report)
    out, tensorboard = (None if path is None else Path(path) for path in (out, tensorboard))
    job = Job(devices, out and unfinished.unfinished_folder(out), checkpoint_every, tensorboard, seed, report, xla)
    with devices.watching(), contextlib.ExitStack() as stack:
        with devices.together():
            _check_options(job, out, protocol, max_queries)
            own_split = {"split_column": split_column, "validation": validation, "test": test}
            splits = bool(split_at) or (protocol, history) != ("time", "all")
            splits |= any(part is not None for part in own_split.values())
            is_starter = isinstance(from_run, str) and from_run == STARTER
            _check_start(from_run, model, new_city or is_starter, fit, allow_log_changes, splits)
            if out and devices.is_chief:
                stack.enter_context(unfinished.claim(out))
            earlier: Any = Starter.load() if is_starter else None if from_run is None else load_model(from_run, model)
            privacy = Privacy().changed(min_visitors, private_categories)
            plan: NewRun | FineTuning | Run
            if check_ins is None:
                changes = fit or settings or new_city or min_visitors or private_categories
                if earlier is None or listings is None or splits or (changes and not is_starter):
                    raise InputError(
                        "give DATA, the check-ins. Only --listings FILE needs none, with --from starter or with "
                        "--from RUN --no-fit."
                    )
                listings = read_listings(listings)
                if is_starter:
                    plan = first_day(None, listings, privacy, settings, job)
                else:
                    plan = with_listings(Path(from_run or ""), earlier, listings)
            else:
                check_ins, listings = read_log(check_ins, listings, privacy, **own_split)
                if earlier is None or new_city or is_starter:
                    rules = {"listings": listings, "min_visitors": min_visitors, "history": history}
                    rules |= {
                        "private_categories": private_categories,
                        "split_column": SPLIT if SPLIT in check_ins else None,
                    }
                    try:
                        data = prepare(check_ins, protocol, split_at=split_at, seed=seed, **rules)
                        plan = NewRun(data, label_of(model or "dlan") if earlier is None else earlier, settings, fit)
                    except TooFewRows:
                        if splits or not is_starter:
                            raise
                        report.note("Too few check-ins can be held out, so the starter's weights stay as they are.")
                        plan = first_day(check_ins, listings, privacy, settings, job)
                else:
                    privacy = earlier.catalog.privacy.changed(min_visitors, private_categories)
                    plan = FineTuning(earlier, check_ins, settings, privacy, listings, fit, allow_log_changes)
        run = plan if isinstance(plan, Run) else _carried_out(plan, job, max_queries)
        run.metrics["listings"] = None if listings is None else listings.attrs["summary"]
        run.metrics["seconds"] = round(time.perf_counter() - began, 1)
        # No worker reports success before the run is saved.
        with devices.together():
            if out and devices.is_chief:
                run.save(out, scratch=job.checkpoints)
                stack.close()
    return run


def _carried_out(plan: NewRun | FineTuning, job: Job, max_queries: int | None) -> Run:
    devices, fingerprint = job.devices, plan.log.fingerprint()
    rows = f"{len(plan.log):,} check-ins with fingerprint {fingerprint}"
    resumed = _begin(job, plan.recipe | {"data": rows, "seed": job.seed, "fit": plan.fits})
    job.progress.note(f"{format_summary(plan.log.summary)}\n{plan.describe()}\nStrategy: {devices}.")
    run = plan.run(job, max_queries)
    disk.tidy_up()
    run.metrics |= {
        "replicas": devices.replicas,
        "strategy": devices.name,
        "precision": devices.precision,
        "resumed": resumed,
        "settings": dataclasses.asdict(run.model.settings),
        "data": {**plan.log.summary, "fingerprint": fingerprint},
        "trained_until": iso(run.model.trained_until),
    }
    return run


def _check_start(
    from_run: Any, model: Model | None, new_city: bool, fit: bool, log_changes: bool, splits: bool
) -> None:
    if from_run is None and (new_city or not fit or log_changes):
        raise InputError("--new-city, --no-fit and --allow-log-changes are about an earlier run. Give --from too.")
    if new_city and log_changes:
        raise InputError("--allow-log-changes is for a log that goes on from the earlier run's. Leave it out here.")
    if from_run is not None and (model in MODELS or (model and from_run == STARTER) or (splits and not new_city)):
        raise InputError(
            "--from keeps the earlier model and holds out the new rows. Leave out --model, and, unless it is "
            "a --new-city, --protocol, --history and the options that split."
        )


def _check_options(job: Job, out: Path | None, protocol: str, max_queries: int | None) -> None:
    check_choice("protocol", protocol, protocols.PROTOCOLS)
    check_choice("value of --xla", job.xla, XLA_CHOICES)
    for name, number in (("seed", job.seed), ("max_queries", max_queries or 0)):
        if not 0 <= number < 2**31:
            raise InputError(f"{name} must be a whole number from 0 to {2**31 - 1}. Received: {number}.")
    if not (job.checkpoint_every or 0) >= 0:
        raise InputError(f"--checkpoint-every takes 0 or more seconds. Received: {job.checkpoint_every}.")
    if job.tensorboard and job.devices.is_chief:
        if out and job.tensorboard.resolve().is_relative_to(out.resolve()):
            raise InputError(
                f"--tensorboard cannot be inside {out}, which appears only at the end. Give another folder."
            )
        job.tensorboard.mkdir(parents=True, exist_ok=True)


def _begin(job: Job, recipe: dict[str, Any]) -> bool:
    """Makes sure that every worker, and any checkpoint, is making the same run. Returns whether there is one."""
    devices, resumed = job.devices, False
    recipe = recipe | {"precision": devices.precision, "replicas": devices.replicas, "dlan-tf": dlan_tf.__version__}
    chiefs, *others = devices.gather(recipe)
    for worker, theirs in enumerate(others, 1):
        if changed := unfinished.differences(chiefs, theirs, ("is", "against")):
            raise InputError(f"the chief and worker {worker} differ: {changed}. Give every worker the same command.")
    with devices.together():
        if job.checkpoints and devices.is_chief:
            resumed = unfinished.begin(job.checkpoints, chiefs)
    return devices.gather(resumed)[0]
