"""A forest plot: each odds ratio and its interval, on a logarithmic axis."""

from typing import Any

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.model import Model
from logitry.plot import style
from logitry.plot.fits import model_of, places_of
from logitry.plot.style import FAINT, GREY, INK, Axes

MOST_INTERVALS = 150
# One wild interval must not squeeze all the others into a dot.
WIDEST_LOG_ODDS = np.log(1e4)
_LIMITS = {0.0: "0", np.inf: "∞"}


def odds_ratios(
    model: Any, level: float = 0.95, *, terms: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a forest plot: each term's odds ratio and Wald interval, on a logarithmic axis.

    An arrow stands for what runs off the axis, such as an infinite estimate. A penalised model
    has no intervals. `terms` picks the rows, which by default are all but the intercept.
    """
    model = model_of(model)
    shown = list(
        model.terms if terms is None else np.take(model.terms, places_of(terms, model.terms))
    )
    table = model.coefficients(level)
    table = table.filter(table["term"].is_in(shown))
    if not 0 < table.height <= MOST_INTERVALS:
        raise InputError(
            f"A forest plot holds from 1 to {MOST_INTERVALS} odds ratios, not {table.height:,}. "
            "Choose some with terms=."
        )
    classes = table["class"].unique(maintain_order=True).to_list()
    values = table.select("ci_low", "estimate", "ci_high").to_numpy().astype(float)
    for i in np.flatnonzero(np.isinf(values[:, 1])):
        if _has_no_sign(model, table[int(i), "class"], table[int(i), "term"]):
            values[i] = -np.inf, np.nan, np.inf
    seen = np.append(np.clip(values[np.isfinite(values)], -WIDEST_LOG_ODDS, WIDEST_LOG_ODDS), 0)
    ends = style.padded(seen if np.isfinite(values[:, 1]).all() else np.append(seen, [-2, 2]), 0.06)

    ax = style.axes(ax, (7.2, 1.2 + 0.22 * table.height + 0.1 * len(shown)))
    ax.axvline(1, color=GREY, linewidth=0.8)
    heights = []
    for name, term, interval in zip(table["class"], table["term"], values, strict=True):
        k = classes.index(name)
        heights.append(shown.index(term) + 0.8 * ((k + 0.5) / len(classes) - 0.5))
        _draw_interval(ax, interval, heights[-1], ends, k)
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=FAINT, alpha=0.3, linewidth=0, zorder=0)
    _odds_axis(ax, ends)
    ax.set_yticks(range(len(shown)), map(style.text, shown))
    ax.set_ylim(len(shown) - 0.5, -0.5)
    figures = ax.secondary_yaxis("right")
    figures.set_yticks(heights, [_in_figures(interval) for interval in values])
    for side, spine in ((ax, "left"), (figures, "right")):
        side.spines[spine].set_visible(False)
        side.tick_params(axis="y", length=0, labelsize="small")
    _describe(ax, model, classes, level)
    return ax


def _has_no_sign(model: Model, label: str, term: str) -> bool:
    """Say whether an infinite estimate could as well be infinite the other way."""
    assert model.inference and model.inference.separation
    k = list(map(str, model.classes)).index(label) if len(model.classes) > 2 else 0
    return bool(model.inference.separation.undetermined[1 + model.terms.index(term), k])


def _draw_interval(ax: Axes, interval: Array, y: float, ends: tuple[float, float], k: int) -> None:
    low, estimate, high = np.exp(np.clip(interval, *ends))
    ax.plot([low, high], [y, y], color=style.colour(k), linewidth=1.6, solid_capstyle="butt")
    if ends[0] <= interval[1] <= ends[1]:
        ax.plot(estimate, y, style.marker(k), color=style.colour(k), markersize=5.5)
    for arrow, end, beyond in ((4, ends[0], interval < ends[0]), (5, ends[1], interval > ends[1])):
        if beyond.any():  # Matplotlib's markers 4 and 5 are arrowheads whose tips are the point.
            ax.plot(np.exp(end), y, marker=arrow, color=style.colour(k), clip_on=False)


def _odds_axis(ax: Axes, ends: tuple[float, float]) -> None:
    from matplotlib.ticker import AutoLocator, LogLocator, NullFormatter

    decades = (ends[1] - ends[0]) / np.log(10)
    ax.set(xscale="log", xlim=np.exp(ends))
    steps = (1, 2, 5) if decades < 3 else (1,)
    ax.xaxis.set_major_locator(AutoLocator() if decades < 0.8 else LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _in_figures(interval: Array) -> str:
    """Give three digits, and more where a column in small units would show only as 1.00."""
    size = np.abs(interval[~np.isnan(interval)]).max(initial=0)
    digits = min(2 - int(np.floor(np.log10(size))), 10) if 0 < size < 0.1 else 3
    with np.errstate(over="ignore"):
        ratios = np.exp(interval)
    low, estimate, high = (_LIMITS.get(v, f"{v:#.{digits}g}".rstrip(".")) for v in ratios)
    if estimate == "nan":
        return "not estimable" if low == "nan" else "undetermined"
    return estimate if low == "nan" else f"{estimate}  ({low} to {high})"


def _describe(ax: Axes, model: Model, classes: list[str], level: float) -> None:
    against = "" if model.alpha and len(classes) > 1 else f" against {model.classes[0]}"
    subject = f" of {classes[0]}" if len(classes) == 1 else ""
    interval = ", penalised" if model.alpha else f", with {100 * level:g}% interval"
    ax.set_xlabel(style.text(f"odds ratio{subject}{against}{interval}"), color=INK)
    if len(classes) > 1:
        for k, name in enumerate(classes):
            ax.plot([], [], style.marker(k) + "-", color=style.colour(k), label=style.text(name))
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        ax.legend(ncols=min(len(classes), 4), frameon=False, fontsize="small", **place)
