"""The look that all pictures share. Colour never stands alone: a marker or a dash goes with it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logitry.errors import import_extra
from logitry.matrices import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# From Okabe and Ito's palette, which stays distinct under each kind of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8ad00")
COLOURS = (*PALETTE, "#882255", "#332288")  # Two darker ones, so that ten classes all differ.
MARKERS = "o^sDvPX"
DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 1.5)))
INK, GREY, FAINT = "#222222", "#777777", "#dddddd"
NOTE: dict[str, Any] = {"fontsize": "small", "color": GREY}
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}


def axes(ax: Axes | None, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize="small")
    ax.set_axisbelow(True)
    return ax


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def marker(k: int) -> str:
    return MARKERS[k % len(MARKERS)]


def line(k: int, **changes: Any) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": DASHES[k % len(DASHES)], "linewidth": 1.8} | changes


def text(value: Any) -> str:
    """Return a user's name or label so that Matplotlib neither typesets nor hides it."""
    shown = str(value).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def legend(ax: Axes, title: str | None = None, **place: Any) -> None:
    n_entries = len(ax.get_legend_handles_labels()[1])
    if n_entries:
        look: dict[str, Any] = {"framealpha": 0.9, "edgecolor": FAINT, "fancybox": False}
        sizes: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small"}
        ax.legend(title=title, ncols=1 + n_entries // 10, **place, **look, **sizes)


def padded(values: Array, share: float = 0.08) -> tuple[float, float]:
    low, high = float(np.min(values)), float(np.max(values))
    room = share * (high - low) or max(1.0, share * abs(high))
    return low - room, high + room


def top_probability(highest: float) -> float:
    """The end of an axis. A rare outcome would crowd its whole curve into one corner."""
    return 1 if highest > 0.5 else max(1.1 * highest, 1e-9)
