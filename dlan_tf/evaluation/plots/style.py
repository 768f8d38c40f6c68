"""The look that all plots share. It touches neither pyplot nor the caller's rcParams."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

INK, GREY, FAINT, LAND = "#1f2933", "#66727f", "#dde2e7", "#f5f6f8"
# Told apart with any kind of colour blindness.
BLUE, ORANGE, GREEN = "#1f65b0", "#c4540a", "#1b8a6b"
# At this size, 11-point text is still about 11 pixels on a phone.
WIDTH, HEIGHT, TEXT, SMALL = 5.0, 3.5, 11, 10
# For ids and names from the data, in which "$" must not start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only once pyplot has started, and pyplot keeps every figure alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float = WIDTH, height: float = HEIGHT) -> Figure:
    figure = NotebookFigure((width, height), dpi=110, layout=ConstrainedLayoutEngine(h_pad=0.06), facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def style_axes(axes: Axes, title: str = "", x: str = "", y: str = "") -> Axes:
    axes.set_title(title, loc="left", fontsize=TEXT, fontweight="bold", color=INK)
    axes.set_xlabel(x, fontsize=TEXT, color=INK)
    axes.set_ylabel(y, fontsize=TEXT, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set_color(GREY)
    axes.tick_params(colors=GREY, labelsize=SMALL, which="both")
    axes.grid(axis="y", color=FAINT, linewidth=0.7)
    axes.set_axisbelow(True)
    return axes


def legend_below(figure: Figure, columns: int = 2, **kwargs: Any) -> None:
    """Outside the axes, where it can hide no data."""
    figure.legend(
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        labelcolor=INK,
        handletextpad=0.5,
        columnspacing=1.2,
        **kwargs,
    )


def shorten(text: str, length: int, keep_end: bool = False) -> str:
    """One line of at most `length` characters, without the control characters that SVG cannot hold."""
    if len(text) > length:
        text = "…" + text[1 - length :] if keep_end else text[: length - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in text)
