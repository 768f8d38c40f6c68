"""All that `dlan study` does: the DLAN paper's Tables 1 to 3 and Figures 2 and 3, for one city."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.preparing.filters import frequent_rows
from dlan_tf.data.preparing.prepared import prepare
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.errors import check_choice
from dlan_tf.models.registry import BASELINES, COUNTING_BASELINES
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing import paper_results
from dlan_tf.runs.comparing.compare import Comparison, check_options, run_all, write_results
from dlan_tf.runs.comparing.entries import plan
from dlan_tf.runs.comparing.plots import results_plot, sweep_plot, write_figure
from dlan_tf.runs.comparing.results import Results, results_of
from dlan_tf.runs.comparing.run_cache import RunCache
from dlan_tf.runs.comparing.tables import Tables, tables_of, write_tables

PAPER_MODEL = "dlan-paper"
# The rows of each table, and the one that the others are tested against if it is not the best.
TABLES = {
    2: ((*COUNTING_BASELINES, *BASELINES, PAPER_MODEL, "dlan"), None),
    3: (("dlan-vv", "dlan-u", "dlan-mha", "dlan-base", PAPER_MODEL), PAPER_MODEL),
}
FIGURES = {2: ("d", (10, 20, 30, 40, 50, 60)), 3: ("heads", (2, 3, 5, 6, 10, 15, 30))}


def study(
    check_ins: Any,
    out: str | os.PathLike[str],
    *,
    city: str | None = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    max_queries: int | None = None,
    progress: bool = True,
) -> Comparison:
    """`compare` under the protocol `paper`, for every row and point of the paper. A run that recurs is made once.

    Args:
        city: `"nyc"` or `"tky"`, to set the paper's printed figures beside the measured ones.
    """
    if city is not None:
        check_choice("city", city, paper_results.ROWS)
    points = {number: plan([PAPER_MODEL], settings, sweep) for number, sweep in FIGURES.items()}
    entries = plan([name for names, _ in TABLES.values() for name in names], settings)
    check_options(Path(out), seeds, max_queries)
    check_ins = read_checkins(check_ins, as_frame=False)
    cache = RunCache(out, prepare(check_ins, "paper"), max_queries, Progress(progress))

    runs, failures = run_all(cache, [*entries, *(entry for figure in points.values() for entry in figure)], seeds)
    results = results_of(runs, PAPER_MODEL)
    write_results(cache.out, results, failures)
    tables = {1: _counts(SortedCheckIns.of(check_ins), city)}
    for number, (names, against) in TABLES.items():
        if rows := results_of({name: runs[name] for name in names if name in runs}, against):
            tables[number] = _beside_printed(rows, city)
    for number, parts in tables.items():
        write_tables(parts, cache.out / f"table{number}")
    if rows := {entry.label: results[entry.label] for entry in entries if entry.label in results}:
        write_figure(results_plot(rows), cache.out / "plot.png")
    for number, figure in points.items():
        if rows := {entry.label: results[entry.label] for entry in figure if entry.label in results}:
            write_figure(sweep_plot(rows, FIGURES[number][0]), cache.out / f"figure{number}.png")
    numbered = {f"Table {n}. {caption}": table for n, parts in tables.items() for caption, table in parts.items()}
    return Comparison(results, failures, numbered)


def _counts(log: SortedCheckIns, city: str | None) -> Tables:
    kept = frequent_rows(log.user, log.place)
    users, places = (len(np.unique(codes[kept])) for codes in (log.user, log.place))
    rows = {"measured": {"users": users, "places": places, "check_ins": int(kept.sum())}}
    if city:
        rows["printed"] = paper_results.COUNTS[city]
    table = [
        [name, *(f"{count:,}" for count in row.values()), f"{1 - row['check_ins'] / row['users'] / row['places']:.2%}"]
        for name, row in rows.items()
    ]
    caption = "Places, then users, with 10 or more check-ins. Sparsity is 1 - check-ins / (users x places)."
    return {caption: pd.DataFrame(table, columns=["Source", "Users", "Places", "Check-ins", "Sparsity"])}


def _beside_printed(results: Results, city: str | None) -> Tables:
    tables = tables_of(results, paper_results.METRICS)
    if city:
        rows = {name: " / ".join(f"{value:.3f}" for value in row) for name, row in paper_results.ROWS[city].items()}
        given = next(iter(tables.values()))
        given["Printed"] = given["Model"].map(rows).fillna("")
    return tables
