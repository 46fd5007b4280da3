"""The rows that a fit misses, and those that it leans on."""

from typing import Any

import numpy as np
import polars as pl

from logitry.errors import InputError
from logitry.plot import style
from logitry.plot.fits import model_of
from logitry.plot.style import FAINT, GREY, INK, Axes

MOST_POINTS = 5000
N_NAMED = 5


def influence(model: Any, data: Any, *, ax: Axes | None = None, **read_options: Any) -> Axes:
    """Draw each training row's deviance residual against its leverage.

    A circle's area grows with Cook's distance. The five largest carry their `row` of
    `model.diagnostics`, which counts from 0. Dashes mark ±2, and twice the mean leverage.
    """
    model = model_of(model)
    if model.family == "auto" and (model.inference is None or model.inference.class_weighted):
        raise InputError(
            "Leverage and influence need a model fitted without a penalty or class weights. "
            "model.diagnostics(data) still gives the residuals."
        )
    table = model.diagnostics(data, **read_options)
    shown = most_influential(table, MOST_POINTS)
    if not shown.height:
        raise InputError("No row has a Cook's distance, and the warning says why.")
    x, y, distance = shown["leverage", "residual", "cooks_distance"].to_numpy().T
    ax = style.axes(ax)
    dashed: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": style.DASHES[1]}
    ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    for height in (-2, 2) if y.min() < 0 else (2,):
        ax.axhline(height, **dashed)
    ax.axvline(2 * np.nanmean(table["leverage"].to_numpy()), **dashed)
    sizes = 6 + 300 * distance / (distance[0] or 1)
    ax.scatter(x, y, sizes, color=style.colour(0), alpha=0.4, linewidths=0.6)
    ax.set_xlim(-0.03 * ax.get_xlim()[1], 1.1 * ax.get_xlim()[1])
    ax.margins(y=0.1)
    _name_rows(ax, shown.head(N_NAMED), sizes)
    ax.set(xlabel="leverage", ylabel="deviance residual")
    note = f"Areas show Cook's distance, up to {distance[0]:.2g}"
    note += f"; {shown.height:,} of {table.height:,} rows" * (shown.height < table.height)
    ax.set_title(note, loc="left", **style.NOTE)
    return ax


def most_influential(diagnostics: pl.DataFrame, most: int) -> pl.DataFrame:
    """The rows by falling Cook's distance. Of too many, the worst and an even share of the rest."""
    rows = diagnostics.filter(pl.col("cooks_distance").is_finite())
    rows = rows.sort("cooks_distance", descending=True, maintain_order=True)
    if rows.height <= most:
        return rows
    worst = most // 5
    return rows[np.r_[:worst, np.linspace(worst, rows.height - 1, most - worst).astype(int)]]


def _name_rows(ax: Axes, rows: pl.DataFrame, sizes: np.ndarray) -> None:
    """Rows that lie on top of one another share a label."""
    spans = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    points, names = rows["leverage", "residual"].to_numpy(), dict[int, list[str]]()
    for i, row in enumerate(rows["row"]):
        near = (j for j in names if (abs(points[i] - points[j]) < 0.035 * spans).all())
        names.setdefault(next(near, i), []).append(str(row))
    for i, own in names.items():
        gap = sizes[i] ** 0.5 / 2 + 2
        side = ("left", "center", "right")[int(3 * points[i, 0] / spans[0])]
        above: dict[str, Any] = {"xytext": (0, gap), "ha": side, "va": "bottom"}
        beside = above if own[1:] else {"xytext": (gap, 0), "va": "center"}
        look: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "color": INK}
        ax.annotate(", ".join(own), points[i], **beside, **look)
