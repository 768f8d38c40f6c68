"""How a model learned, and where it is right. These need no TensorFlow."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dlan_tf.data.columns import USER
from dlan_tf.errors import InputError
from dlan_tf.evaluation import metrics
from dlan_tf.evaluation.intervals import interval
from dlan_tf.evaluation.plots.style import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    ORANGE,
    SMALL,
    legend_below,
    new_figure,
    style_axes,
)

SERIES = {"acc@10": ("Acc@10", BLUE, "o"), "mrr@20": ("MRR@20", GREEN, "^"), "acc@1": ("Acc@1", ORANGE, "s")}
HISTORY_EDGES = (0, 1, 5, 20, 50, 100, 250)
HEIGHT = 3.9


def learning_curves(run: Any) -> Figure:
    """The training loss and the validation metrics after each epoch, of a run or of what `model.fit` returned."""
    if isinstance(getattr(run, "history", None), Mapping):
        curve = pd.DataFrame({name: pd.Series(values, dtype=float) for name, values in run.history.items()})
        curve["epoch"] = np.array(run.epoch) + 1
        # Under `validation_freq`, Keras does not record which epochs the fewer values belong to.
        curve = curve[[name for name in curve if len(run.history.get(name, curve)) == len(curve)]]
    elif isinstance(getattr(run, "metrics", None), Mapping):
        curve = pd.DataFrame(run.metrics["epochs"])
    else:
        raise InputError(f"give a run, or what `model.fit` returned. Received: {type(run).__name__}.")
    if curve.empty:
        raise InputError("no epoch was trained, so there is no learning curve. A counting baseline has none.")

    scored = [name for name in SERIES if f"val_{name}" in curve]
    figure = new_figure(height=HEIGHT)
    panels = figure.subplots(1 + bool(scored), sharex=True, squeeze=False, height_ratios=[2, 3][: 1 + bool(scored)])
    top, bottom = panels[0, 0], panels[-1, 0]
    style_axes(top, "Learning curves", y="Training\nloss").plot(curve["epoch"], curve["loss"], "o-", color=INK, ms=4)
    if scored:
        style_axes(bottom, y="Validation")
        for name in scored:
            label, colour, marker = SERIES[name]
            bottom.plot(curve["epoch"], curve[f"val_{name}"], color=colour, marker=marker, ms=4, label=label)
        bottom.set_ylim(0, 1.15 * bottom.dataLim.ymax or 1)
        legend_below(figure, 3)
    bottom.set_xlabel("Epoch")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def accuracy_by_hour(run: Any, part: str = "test") -> Figure:
    """Acc@1 and Acc@10, with 95% intervals, by the local hour of the visit. Takes a run or its predictions."""
    queries = _queries(run, part)
    figure, counts = _accuracy_by(queries, queries["local_hour"] // 2 * 2 + 1, 2, "Accuracy by hour of the day")
    counts.set(xlim=(0, 24), xticks=range(0, 25, 4), xlabel="Local hour of the visit")
    return figure


def accuracy_by_history(run: Any, part: str = "test") -> Figure:
    """Acc@1 and Acc@10, with 95% intervals, by the number of the user's earlier check-ins."""
    queries = _queries(run, part)
    used, position = np.unique(np.digitize(queries["history_length"], HISTORY_EDGES) - 1, return_inverse=True)
    spans = itertools.pairwise(HISTORY_EDGES[1:])
    labels = np.array(["0", *(f"{start}\N{EN DASH}{end - 1}" for start, end in spans), f"{HISTORY_EDGES[-1]}+"])
    figure, counts = _accuracy_by(queries, position, 1, "Accuracy by length of history")
    counts.set_xticks(range(len(used)), labels[used].tolist(), fontsize=SMALL - (len(used) > 5) * 1.5)
    counts.set_xlabel("The user's earlier check-ins")
    return figure


def calibration(run: Any, part: str = "test") -> Figure:
    """The score of the model's first choice against how often that choice was right, with 95% intervals."""
    queries = _queries(run, part)
    bins = metrics.CALIBRATION_BINS
    tenth = np.minimum(queries["top_score"] * bins // 1, bins - 1)
    figure, axes, counts = _with_counts("Calibration", "First choice is right", (tenth + 0.5) / bins, 1 / bins)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="Perfect calibration")
    _draw_intervals(axes, queries, queries["top_score"].groupby(tenth).transform("mean"), "acc@1", "The model")
    axes.set_ylim(0, 1.02)
    counts.set(xlim=(0, 1), xlabel="Score of the first choice")
    legend_below(figure)
    return figure


def _queries(run: Any, part: str) -> pd.DataFrame:
    predictions = getattr(run, "predictions", run)
    if not isinstance(predictions, pd.DataFrame) or not {"part", "rank", "top_score"} <= set(predictions):
        raise InputError(f"give a run from `train` or `load_run`, or its predictions. Received: {type(run).__name__}.")
    queries = predictions[predictions["part"] == part].reset_index(drop=True)
    if queries.empty:
        raise InputError(f'there are no queries in the part "{part}". The parts are "validation" and "test".')
    return queries.join(metrics.per_query(queries["rank"]))


def _with_counts(title: str, y: str, position: Any, width: float) -> tuple[Figure, Axes, Axes]:
    """A plot over a strip that shows how many queries lie behind each point."""
    figure = new_figure(height=HEIGHT)
    axes, counts = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    style_axes(axes, title, y=y).yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style_axes(counts, y="Queries").bar(*np.unique(position, return_counts=True), 0.9 * width, color=FAINT)
    counts.grid(False)
    counts.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    figure.align_ylabels()
    return figure, axes, counts


def _accuracy_by(queries: pd.DataFrame, position: Any, width: float, title: str) -> tuple[Figure, Axes]:
    figure, axes, counts = _with_counts(title, "Accuracy", position, width)
    for name, shift in (("acc@10", -0.05), ("acc@1", 0.05)):
        _draw_intervals(axes, queries, position + shift * width, name, SERIES[name][0])
    axes.set_ylim(0, 1.02)
    legend_below(figure)
    return figure, counts


def _draw_intervals(axes: Axes, queries: pd.DataFrame, position: Any, name: str, label: str) -> None:
    points = [(x, *interval(group[name], group[USER])) for x, group in queries.groupby(position)]
    x, mean, low, high = np.array(points).T
    _, colour, marker = SERIES[name]
    axes.vlines(x, low, high, color=colour, alpha=0.35, linewidth=2)
    axes.plot(x, mean, color=colour, marker=marker, ms=4.5, linewidth=1.2, label=label, clip_on=False)
