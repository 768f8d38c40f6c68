"""Maps drawn from the catalog's own points: no tiles, no network. North is up, and a kilometre is one both ways."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from dlan_tf.data.columns import LATITUDE, LONGITUDE
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import InputError
from dlan_tf.evaluation.plots.areas import Area, find_areas
from dlan_tf.evaluation.plots.style import BLUE, FAINT, GREY, INK, LAND, SMALL, WIDTH, legend_below, new_figure

MAP_HEIGHT = 5.6
# More dots than this only paint over each other. The most visited are drawn.
MOST_DOTS = 30_000


def catalog_of(source: Any) -> Catalog:
    catalog = getattr(source, "catalog", source)
    if not isinstance(catalog, Catalog):
        raise InputError(f"give a model or its catalog. Received: {type(source).__name__}.")
    return catalog


def shared_places(catalog: Catalog, min_visitors: int = 1) -> pd.DataFrame:
    """The visited places that are not private, most visited first."""
    places = catalog.places.assign(visitors=catalog.visitors, check_ins=catalog.check_ins)
    return places[~catalog.is_private & (catalog.visitors >= min_visitors)].sort_values(
        "visitors", ascending=False, kind="stable"
    )


def coordinates(places: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return places[LATITUDE].to_numpy(float), places[LONGITUDE].to_numpy(float)


def places_map(catalog: Any, min_visitors: int = 1) -> Figure:
    """The places of a model or a catalog, sized by their number of visitors, with a panel for each city.

    Private places, and those with fewer than `min_visitors`, are left out and have no say in the frame.
    """
    places = shared_places(catalog_of(catalog), min_visitors)
    if places.empty:
        raise InputError(f"no public place has {min_visitors} or more visitors, so there is nothing to draw.")
    visitors = places["visitors"].to_numpy(float)
    areas = find_areas(*coordinates(places), visitors)
    largest = np.clip(2000 / math.sqrt(len(places)), 30, 160) / math.sqrt(len(areas))

    def size(count: Any) -> Any:
        return 1.5 + largest * count / visitors[0]

    figure = new_figure(WIDTH, map_height(areas))
    shown = np.zeros(len(places), bool)
    for axes, area in zip(panels(figure, areas), areas, strict=True):
        inside = area.holds(*coordinates(places))
        drawn = np.flatnonzero(inside)[:MOST_DOTS]
        shown[drawn] = True
        east, north = area.project(*coordinates(places.iloc[drawn]))
        axes.scatter(east, north, size(visitors[drawn]), BLUE, alpha=0.55, linewidths=0, rasterized=True)
    examples = sorted({int(visitors[-1]), round(math.sqrt(visitors[-1] * visitors[0])), int(visitors[0])})
    legend_below(
        figure,
        3,
        handles=[dot(f"{count:,} visitors", BLUE, math.sqrt(size(count)), alpha=0.55) for count in examples],
        title="" if shown.all() else f"Not shown: {(~shown).sum():,} of {len(places):,} places, outlying or small",
        title_fontsize=SMALL,
    )
    return figure


def dot(label: str, colour: str, points: float, marker: str = "o", alpha: float = 1.0) -> Line2D:
    """An entry for a legend."""
    return Line2D([], [], ls="", marker=marker, ms=points, color=colour, mew=0, alpha=alpha, label=label)


def map_height(areas: list[Area]) -> float:
    """In inches, with a line of legend. Two panels make one row."""
    return 3.2 if len(areas) == 2 else MAP_HEIGHT + 0.25 * (len(areas) > 2)


def panels(figure: Figure | SubFigure, areas: list[Area]) -> list[Axes]:
    """Empty maps in kilometres, each with its position and a scale bar."""
    columns = min(len(areas), 2)
    made = []
    for number, area in enumerate(areas, 1):
        axes = figure.add_subplot(math.ceil(len(areas) / columns), columns, number, facecolor=LAND)
        limits = -area.reach_km, area.reach_km
        axes.set(xlim=limits, ylim=limits, aspect="equal", anchor="N", xticks=[], yticks=[])
        axes.spines[:].set_color(FAINT)
        north = f"{abs(area.latitude):.2f}° {'N' if area.latitude >= 0 else 'S'}"
        east = f"{abs(area.longitude):.2f}° {'E' if area.longitude >= 0 else 'W'}"
        axes.set_title(f"Around {north}, {east}", loc="left", fontsize=SMALL, color=GREY)
        _scale_bar(axes, area.reach_km)
        made.append(axes)
    return made


def _scale_bar(axes: Axes, reach_km: float) -> None:
    power = 10.0 ** math.floor(math.log10(reach_km / 2))
    km = max(step * power for step in (1, 2, 5) if step * power <= reach_km / 2 or step == 1)
    left, bottom = -0.93 * reach_km, -0.94 * reach_km
    axes.plot([left, left + km], [bottom, bottom], color=INK, lw=2, solid_capstyle="butt", zorder=9, gid="scale")
    label = f"{km:,.0f} km" if km >= 1 else f"{km * 1000:.0f} m"
    box = {"facecolor": LAND, "edgecolor": "none", "alpha": 0.8, "pad": 1}
    axes.annotate(label, (left, bottom), (0, 5), textcoords="offset points", fontsize=SMALL, color=INK, bbox=box)
