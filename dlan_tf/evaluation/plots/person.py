"""Plots of one person's check-ins. They show where that person lives."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from dlan_tf.data.columns import CATEGORY, COORDINATES, NAME, PLACE, TIME, USER
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.windows import WINDOW
from dlan_tf.data.reading.history import read_history
from dlan_tf.errors import InputError
from dlan_tf.evaluation.plots import style
from dlan_tf.evaluation.plots.areas import Area, find_areas
from dlan_tf.evaluation.plots.maps import (
    MAP_HEIGHT,
    MOST_DOTS,
    catalog_of,
    coordinates,
    dot,
    map_height,
    panels,
    shared_places,
)
from dlan_tf.evaluation.plots.style import BLUE, FAINT, GREEN, GREY, INK, LITERAL, ORANGE, SMALL, TEXT, WIDTH, shorten

MOST_PINS = 10
RECENT_MOVES = 8
ATTENDED_PLACES = 7
LEAST_ATTENTION = 1e-4
PIN_POINTS = 18
LIST_WIDTH = 3.6
CITY = "#c3cad2"


def history_map(
    catalog: Any,
    history: Any,
    recommendations: pd.DataFrame,
    user: str | None = None,
    *,
    listing: bool = True,
    near: tuple[float, float] | None = None,
    accuracy_m: float = 0,
) -> Figure:
    """One user's latest check-ins and their first ten recommendations, on a map.

    Args:
        catalog: A model or its catalog.
        history: Check-ins, in any form that `read_checkins` takes.
        recommendations: From `recommend` or `Client.recommend`.
        user: Whose, if the recommendations are for several.
        listing: Whether to list the places' names and scores beside the map.
        near, accuracy_m: Where the user stands, as `recommend` was told. The map is then of that spot.
    """
    catalog = catalog_of(catalog)
    if not isinstance(recommendations, pd.DataFrame) or not {USER, PLACE, "rank", "score"} <= set(recommendations):
        raise InputError("recommendations must be the table that `recommend` returns, with its first four columns.")
    picks = _of_one_user(recommendations, user, "recommendations").nsmallest(MOST_PINS, "rank")
    user = picks[USER].iloc[0]
    rows = read_history(history, catalog).frame()
    rows = rows[rows[USER] == user].sort_values(TIME, kind="stable").tail(WINDOW)
    places = _places(catalog, rows, user, picks[PLACE])
    picks = picks[[PLACE, "rank", "score"]].join(places, on=PLACE)
    picks["colour"] = np.where(picks[PLACE].isin(rows[PLACE]), BLUE, ORANGE)
    rows = rows[[PLACE]].join(places, on=PLACE).dropna(subset=COORDINATES)
    pins = picks.dropna(subset=COORDINATES)
    if rows.empty and pins.empty:
        raise InputError(f'no place of user "{user}" has a known position. Give a history with coordinates.')

    # Each pin, and where the user is now, outweighs what a frame may leave out. The rest of the visits may stray.
    needed = pd.concat([pins, rows.tail(1)])
    weight = np.r_[np.ones(len(needed)), np.full(len(rows), 1 / max(len(rows), 1))]
    areas = find_areas(*coordinates(pd.concat([needed, rows])), weight)
    if near is not None:
        spot = pd.DataFrame([near], columns=list(COORDINATES))
        areas = find_areas(*coordinates(pd.concat([pins, spot])), np.ones(len(pins) + 1))

    if listing:
        figure = style.new_figure(WIDTH + LIST_WIDTH, MAP_HEIGHT + 0.2)
        halves = figure.add_gridspec(1, 2, width_ratios=[WIDTH, LIST_WIDTH])
        side: Figure | SubFigure = figure.add_subfigure(halves[0])
        _list_places(figure.add_subfigure(halves[1]).add_subplot(), picks, user)
    else:
        figure = side = style.new_figure(WIDTH, map_height(areas) + 0.5)
    city = shared_places(catalog)
    for axes, area in zip(panels(side, areas), areas, strict=True):
        streets = area.project(*coordinates(city[area.holds(*coordinates(city))].head(MOST_DOTS)))
        axes.scatter(streets[0], streets[1], 5, CITY, linewidths=0, rasterized=True)
        way = area.project(*coordinates(rows))
        _draw_visits(axes, way)
        if near is not None:
            way = area.project(*coordinates(spot))
            axes.add_patch(Circle(tuple(way[:, 0]), accuracy_m / 1000, color=INK, alpha=0.08, linewidth=0))
            axes.scatter(way[0], way[1], 140, INK, marker="P", edgecolors="white", linewidths=0.8, zorder=4)
        inside = pins[area.holds(*coordinates(pins))]
        points_per_km = 72 * 0.9 * WIDTH / min(len(areas), 2) / (2 * area.reach_km)
        _draw_pins(axes, area.project(*coordinates(inside)), inside, way[:, -1:], points_per_km)
    handles = [
        dot("Next: a revisit", BLUE, 10),
        dot("Next: somewhere new", ORANGE, 10),
        dot("Last check-in", INK, 13, "*"),
        Line2D([], [], color=GREY, linewidth=0.9, label="Latest moves"),
        dot("Past visits", GREEN, 8, alpha=0.5),
        dot("Other places", CITY, 4),
        *([] if near is None else [dot("Standing here", INK, 10, "P")]),
    ]
    note = _left_out(areas, {"past visits": rows, "next places": pins})
    style.legend_below(figure, 3 if listing else 2, handles=handles, title=note, title_fontsize=SMALL)
    return figure


def attention(model: Any, history: Any, user: str | None = None, at: Any = None) -> Figure:
    """For one user's next visit: the attention paid to each past check-in, and each one's chance of being repeated.

    Args:
        model: The default model, `dlan`.
        history: Check-ins, in any form that `read_checkins` takes.
        user: Whose, if the history has several.
        at: When the next visit happens, as for `recommend`.
    """
    from dlan_tf.inference.explain import attention_weights

    if not hasattr(model, "propose"):
        raise InputError(f"give a model, such as `run.model`. Received: {type(model).__name__}.")
    rows = _of_one_user(read_history(history, model.catalog).frame(), user, "check-ins")
    weights = attention_weights(model, rows, at)
    ago = np.arange(len(weights), 0, -1)
    heads = weights.filter(like="head_")
    chances = weights.groupby(PLACE)["repeat"].sum().nlargest(ATTENDED_PLACES)

    figure = style.new_figure(height=MAP_HEIGHT)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[1, 3])
    style.style_axes(upper, f"Attention, mean of {heads.shape[1]} head{'s' * (heads.shape[1] > 1)}")
    # On a linear axis, the last check-in's share would flatten all the others.
    upper.semilogy(ago, heads.mean(axis=1).clip(lower=LEAST_ATTENTION), ".", color=INK, ms=4, clip_on=False)
    upper.set_yticks([1e-4, 1e-2, 1], ["≤0.01%", "1%", "100%"])
    upper.set(ylim=(LEAST_ATTENTION, 1), ylabel="Log scale")
    upper.minorticks_off()

    style.style_axes(lower, "Chance that each visit is repeated", "Check-ins ago")
    labels = _places(model.catalog, rows, rows[USER].iloc[0], chances.index)["label"]
    row = chances.index.get_indexer(weights[PLACE])
    area = 6 + 170 * weights["repeat"] / weights["repeat"].max()
    lower.scatter(ago[row >= 0], row[row >= 0], area[row >= 0], BLUE, alpha=0.6, linewidths=0, zorder=3)
    for number, (poi_id, chance) in enumerate(chances.items()):
        at_left = lower.get_yaxis_transform()
        text = f"{shorten(labels[poi_id], 30)}: {chance:.1%}"
        lower.text(0.01, number - 0.27, text, transform=at_left, fontsize=SMALL, color=INK, **LITERAL)
    lower.set(ylim=(len(chances) - 0.6, -0.8), yticks=range(len(chances)), yticklabels=[])
    lower.set(xlim=(1.03 * len(ago) + 0.6, 0.4 - 0.03 * len(ago)), ylabel="The likeliest revisits")
    ticks = MaxNLocator(5, integer=True).tick_values(0, len(ago))
    lower.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(ago))])
    lower.tick_params(axis="y", length=0)
    figure.align_ylabels()
    return figure


def _of_one_user(rows: pd.DataFrame, user: str | None, what: str) -> pd.DataFrame:
    if user is not None:
        rows = rows[rows[USER] == str(user)]
    if rows.empty:
        raise InputError(f"there are no {what}" + ("." if user is None else f' of user "{user}". Check the id.'))
    if rows[USER].nunique() > 1:
        raise InputError(f'the {what} are of several users. Choose one, as in user="{rows[USER].iloc[0]}".')
    return rows


def _places(catalog: Catalog, rows: pd.DataFrame, user: str, others: Any) -> pd.DataFrame:
    """The position and a label of each place: from the catalog if the user may see it, or else from the history."""
    ids = pd.Index([*rows[PLACE], *others], dtype=object).unique()
    columns = [*COORDINATES, NAME, CATEGORY]
    numbers = catalog.place_ids.get_indexer(ids)
    shown = numbers[catalog.may_see(catalog.user_ids.get_indexer([user]).repeat(len(ids)), numbers)]
    known, told = (
        table.reindex(index=ids, columns=columns).astype(dict.fromkeys([NAME, CATEGORY], object))
        for table in (catalog.places.iloc[shown], rows.drop_duplicates(PLACE, keep="last").set_index(PLACE))
    )
    places = known.where(known.notna(), told)
    texts = places[[NAME, CATEGORY]].to_numpy(object, na_value="")
    labels = [
        name or (f"{category} ({shorten(poi_id, 6, keep_end=True)})" if category else poi_id)
        for poi_id, (name, category) in zip(ids, texts, strict=True)
    ]
    return places[list(COORDINATES)].astype(float).assign(label=labels)


def _left_out(areas: list[Area], kinds: dict[str, pd.DataFrame]) -> str:
    counts = []
    for kind, places in kinds.items():
        shown = np.any([area.holds(*coordinates(places)) for area in areas], axis=0)
        if not shown.all():
            counts.append(f"{(~shown).sum()} of {len(shown)} {kind}")
    return f"Not shown: {', '.join(counts)}" if counts else ""


def _draw_visits(axes: Axes, points: np.ndarray) -> None:
    if not points.size:
        return
    spots, visits = np.unique(points, axis=1, return_counts=True)
    axes.scatter(spots[0], spots[1], 30 * np.sqrt(visits), GREEN, alpha=0.5, linewidths=0)
    recent = points[:, -RECENT_MOVES - 1 :].T
    moves = list(np.stack([recent[:-1], recent[1:]], axis=1))
    if moves:
        fading = np.linspace(0.6, 0.15, len(moves))[::-1]
        axes.add_collection(LineCollection(moves, colors=INK, linewidths=0.9, alpha=fading), autolim=False)
    axes.scatter(points[0, -1], points[1, -1], 520, INK, marker="*", edgecolors="white", linewidths=0.8, zorder=4)


def _draw_pins(axes: Axes, points: np.ndarray, pins: pd.DataFrame, here: np.ndarray, points_per_km: float) -> None:
    """A dot on each place, and its number at the nearest spot that covers no dot, no other number, and not `here`."""
    axes.scatter(points[0], points[1], 30, list(pins["colour"]), edgecolors="white", linewidths=0.6, zorder=5)
    spots = (points[0] + 1j * points[1]) * points_per_km
    edge = axes.get_xlim()[1] * points_per_km - PIN_POINTS / 2
    offsets = np.outer(PIN_POINTS * np.arange(1, 6, 0.25), np.exp(1j * np.pi * np.arange(2, 18) / 8)).ravel()
    taken = list((here[0] + 1j * here[1]) * points_per_km)
    for spot, rank, colour in zip(spots, pins["rank"], pins["colour"], strict=True):
        options = spot + offsets
        is_free = np.maximum(abs(options.real), abs(options.imag)) < edge
        is_free &= (abs(options[:, None] - spots) > 0.9 * PIN_POINTS).all(axis=1)
        is_free &= (abs(options[:, None] - np.array(taken)) > 1.15 * PIN_POINTS).all(axis=1)
        taken.append(options[is_free.argmax()])
        ends = np.array([spot, taken[-1]]) / points_per_km
        axes.plot(ends.real, ends.imag, color=colour, linewidth=1, zorder=5)
        _pin(axes, ends[1].real, ends[1].imag, rank, colour)


def _pin(axes: Axes, x: float, y: float, rank: int, colour: str) -> None:
    axes.scatter(x, y, PIN_POINTS**2, colour, edgecolors="white", linewidths=1, zorder=6, clip_on=False)
    axes.text(
        x, y, str(rank), color="white", fontsize=9, fontweight="bold", ha="center", va="center_baseline", zorder=7
    )


def _list_places(axes: Axes, picks: pd.DataFrame, user: str) -> None:
    axes.set(xlim=(0, 1), ylim=(MOST_PINS - 0.4, -0.6))
    axes.axis("off")
    title = f"Where {shorten(user, 16)} goes next"
    axes.set_title(title, loc="left", fontsize=TEXT, fontweight="bold", color=INK, **LITERAL)
    for row, pick in enumerate(picks.itertuples()):
        _pin(axes, 0.04, row, pick.rank, pick.colour)
        label = shorten(pick.label, 26) if math.isfinite(pick.latitude) else f"{shorten(pick.label, 12)} (no position)"
        axes.text(0.11, row, label, fontsize=SMALL, color=INK, clip_on=True, **LITERAL)
        axes.text(0.99, row, f"{pick.score:.1%}", fontsize=SMALL, color=INK, ha="right")
        for length, colour in ((1.0, FAINT), (pick.score / picks["score"].max(), pick.colour)):
            axes.barh(row + 0.2, 0.88 * length, 0.09, left=0.11, color=colour)
