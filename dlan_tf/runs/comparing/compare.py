"""All that `dlan compare` does."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dlan_tf.data.preparing.prepared import prepare
from dlan_tf.errors import InputError, check_choice
from dlan_tf.models.registry import MODELS, Model
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing.entries import Entry, Sweep, plan
from dlan_tf.runs.comparing.plots import results_plot, sweep_plot, write_figure
from dlan_tf.runs.comparing.results import Results, results_of
from dlan_tf.runs.comparing.run_cache import RunCache, check_resumable
from dlan_tf.runs.comparing.tables import Tables, tables_of, to_markdown, write_tables
from dlan_tf.runs.folder import Run
from dlan_tf.writing import write_json

SWEPT_BY_DEFAULT = "dlan-paper"
# What an earlier call wrote besides its runs, which a new call's results would contradict.
_OUTPUTS = (
    *(f"table{number}.{kind}" for number in ("", 1, 2, 3) for kind in ("md", "tex")),
    *(f"{name}.png" for name in ("plot", "sweep", "figure2", "figure3")),
    "failures.json",
)


@dataclasses.dataclass(eq=False)
class Comparison:
    """What `compare` returns. It prints as its tables.

    Attributes:
        results: The contents of `results.json`: each model's metrics.
        failures: The error of each model that has none.
        tables: Each table, as text, under its caption.
    """

    results: Results
    failures: dict[str, str]
    tables: Tables

    def __repr__(self) -> str:
        return to_markdown(self.tables)


def compare(
    check_ins: Any,
    out: str | os.PathLike[str],
    *,
    models: Iterable[Model] | None = None,
    protocol: str = "time",
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    sweep: Sweep | None = None,
    against: str | None = None,
    split_at: Sequence[Any] | None = None,
    split_column: str | None = None,
    validation: Any = None,
    test: Any = None,
    history: str = "all",
    listings: Any = None,
    min_visitors: int | None = None,
    private_categories: Iterable[str] = (),
    max_queries: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Trains models on one split and scores them on the same queries. Called again, it trains only what is missing.

    Args:
        check_ins: Anything that `read_checkins` takes.
        out: A new folder, or that of an earlier comparison on the same split.
        models: Names, variants such as `"dlan:friends=2"`, or classes of your own, also as `"package.module:Class"`.
            By default every model, or `dlan-paper` in a sweep.
        protocol, split_at, split_column, validation, test, history, listings, min_visitors, private_categories: As
            for `prepare`.
        seeds: How many times each model is trained, with the seeds from 0.
        settings: Changes for every model that has them.
        sweep: A setting and its values, such as `("d", [10, 20, 30])`.
        against: The row that the others are tested against. By default, the best on validation.
        max_queries: Score a sample of at most this many queries of each part; 0 for all.
        progress: Whether to report to stderr.
    """
    if isinstance(models, str):
        models = models.split(",")
    if models is None:
        models = [SWEPT_BY_DEFAULT] if sweep else MODELS
    entries = plan(models, settings, sweep)
    if against is not None:
        check_choice("row to test against", against, [entry.label for entry in entries])
    check_options(Path(out), seeds, max_queries)
    rules = {"listings": listings, "min_visitors": min_visitors, "private_categories": private_categories}
    rules |= {"split_column": split_column, "validation": validation, "test": test, "history": history}
    cache = RunCache(out, prepare(check_ins, protocol, split_at=split_at, **rules), max_queries, Progress(progress))

    runs, failures = run_all(cache, entries, seeds)
    results = results_of(runs, against)
    write_results(cache.out, results, failures)
    tables = tables_of(results) if results else {}
    if results:
        write_tables(tables, cache.out / "table")
        write_figure(results_plot(results), cache.out / "plot.png")
    if sweep and any(f":{sweep[0]}=" in label for label in results):
        write_figure(sweep_plot(results, sweep[0]), cache.out / "sweep.png")
    return Comparison(results, failures, tables)


def check_options(out: Path, seeds: int, max_queries: int | None) -> None:
    if not isinstance(seeds, int) or seeds < 1:
        raise InputError(f"--seeds is how many times each model is trained: 1 or more. Received: {seeds!r}.")
    if max_queries is not None and max_queries < 0:
        raise InputError(f"--max-queries must be 0, for all, or more. Received: {max_queries}.")
    check_resumable(out)


def run_all(cache: RunCache, entries: Sequence[Entry], seeds: int) -> tuple[dict[str, list[Run]], dict[str, str]]:
    """The runs of each entry that has them all, and the error of each other one."""
    cache.progress.note(str(cache.data))
    runs, failures = {}, {}
    for number, entry in enumerate(entries, start=1):
        try:
            runs[entry.label] = [cache.run(entry, seed) for seed in range(seeds)]
            outcome = "done"
        except Exception as error:  # whatever befalls one model, the others still get their turn
            failures[entry.label] = f"{type(error).__name__}: {' '.join(str(error).split())}"
            outcome = "failed"
        cache.progress.note(f"{number} of {len(entries)}, {entry.label}: {outcome}.")
    return runs, failures


def write_results(out: Path, results: Results, failures: Mapping[str, str]) -> None:
    for name in _OUTPUTS:
        (out / name).unlink(missing_ok=True)
    write_json(out / "results.json", results)
    if failures:
        write_json(out / "failures.json", failures)
