"""A comparison's results as figures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dlan_tf.evaluation.metrics import WITHOUT_TIME
from dlan_tf.evaluation.plots.style import BLUE, FAINT, INK, ORANGE, legend_below, new_figure, style_axes
from dlan_tf.runs.comparing.results import DECIDING_METRIC, Results
from dlan_tf.runs.comparing.tables import heading
from dlan_tf.writing import written_whole

SWEPT_METRICS = ("acc@5", "acc@10", "acc@20", "mrr@20")


def _means_and_bars(results: list[Mapping[str, Any]], part: str, metric: str) -> tuple[np.ndarray, np.ndarray]:
    means = np.array([result[part][metric] for result in results])
    return means, np.abs(np.array([result["intervals"][part][metric] for result in results]).T - means)


def _scope(results: Results) -> str:
    first = next(iter(results.values()))
    return f"{first['test']['queries']:,} test queries, protocol {first['protocol']}"


def results_plot(results: Results) -> Figure:
    """Each model's MRR and its interval, best first."""
    labels = sorted(results, key=lambda label: results[label]["test"][DECIDING_METRIC])
    figure = new_figure(6.0 + 0.06 * max(map(len, labels)), 1.5 + 0.3 * len(labels))
    axes = style_axes(figure.subplots(), _scope(results), f"{heading(DECIDING_METRIC)}, with its 95% interval")
    timed = np.array([results[label]["uses_query_time"] for label in labels])
    series = (
        ("with the query time", "test", timed, BLUE, "o", 0.15),
        ("without the query time", f"test{WITHOUT_TIME}", np.ones_like(timed), ORANGE, "s", -0.15),
    )
    for name, part, shown, colour, marker, offset in series:
        if shown.any():
            means, bars = _means_and_bars([results[label] for label in labels], part, DECIDING_METRIC)
            rows = np.arange(len(labels)) + offset * timed
            axes.errorbar(means[shown], rows[shown], xerr=bars[:, shown], fmt=marker, color=colour, ms=4, label=name)
    axes.set_yticks(range(len(labels)), labels, color=INK)
    axes.set(xlim=(0, None), ylim=(-0.6, len(labels) - 0.4))
    axes.grid(axis="x", color=FAINT, linewidth=0.7)
    legend_below(figure)
    return figure


def sweep_plot(results: Results, key: str) -> Figure:
    """A panel for each metric, with a line for each model whose label ends in a value of `key`."""
    lines: dict[str, dict[str, Mapping[str, Any]]] = {}
    for label, result in results.items():
        model, swept, value = label.rpartition(f":{key}=")
        if swept:
            lines.setdefault(model, {})[value] = result
    values = list(dict.fromkeys(value for line in lines.values() for value in line))
    figure = new_figure(7.0, 5.2)
    figure.suptitle(f"{_scope(results)}; bars are 95% intervals", color=INK, fontsize=11)
    panels: list[Axes] = list(figure.subplots(2, 2).flat)
    for axes, metric in zip(panels, SWEPT_METRICS, strict=True):
        style_axes(axes, heading(metric), key).set_xticks(range(len(values)), values)
        for number, (model, line) in enumerate(lines.items()):
            means, bars = _means_and_bars(list(line.values()), "test", metric)
            columns = np.array([values.index(value) for value in line]) + 0.06 * (number - (len(lines) - 1) / 2)
            axes.errorbar(columns, means, bars, fmt="o-", ms=4, capsize=2, label=model)
    legend_below(figure, 4, handles=panels[0].containers)
    return figure


def write_figure(figure: Figure, file: Path) -> None:
    with written_whole(file) as draft:
        figure.savefig(draft)
