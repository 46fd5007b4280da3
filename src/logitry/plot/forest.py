"""A forest plot: each odds ratio and its interval, on a logarithmic axis."""

import textwrap
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from logitry.errors import InputError, some
from logitry.matrices import Array
from logitry.model import Model
from logitry.plot import style
from logitry.plot.fits import model_of, places_of
from logitry.plot.style import FAINT, GREY, INK, Axes
from logitry.report import outline
from logitry.report.outline import Labels, Row, Steps, Variable
from logitry.report.ratios import REFERENCE, in_figures, log_odds_ratios

MOST_INTERVALS = 150
# One wild interval must not squeeze all the others into a dot.
WIDEST_LOG_ODDS = np.log(1e4)
_STEP = 0.65  # Between the classes of one term, in rows.


def odds_ratios(
    model: Any,
    level: float = 0.95,
    *,
    terms: Any = None,
    labels: Labels | None = None,
    per: Steps | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot: each term's odds ratio and Wald interval, on a logarithmic axis.

    An arrow stands for what runs off the axis, such as an infinite estimate. A penalised model
    has no intervals. The columns of a spline are left out: `effect` draws its curve.

    terms: the terms or whole variables to show. By default, all but the intercept.
    labels, per: as in `logitry.table`.
    """
    model = model_of(model)
    labels = outline.checked_labels(labels, outline.names_in([model]))
    ratios = log_odds_ratios(model, level, per)
    every = outline.outline(model, labels, per or {})
    variables = _chosen(model, every, terms)
    columns = [row.column for each in variables for row in each.rows if row.column is not None]
    if not 0 < len(columns) * len(ratios) <= MOST_INTERVALS:
        raise InputError(
            f"A forest plot holds from 1 to {MOST_INTERVALS} odds ratios, not "
            f"{len(columns) * len(ratios):,}. Choose some with terms=."
        )
    values = np.array([each[columns, :3] for each in ratios.values()])
    seen = np.append(np.clip(values[np.isfinite(values)], -WIDEST_LOG_ODDS, WIDEST_LOG_ODDS), 0)
    is_finite = np.isfinite(values[..., 1]).all()
    ends = style.padded(seen if is_finite else np.append(seen, [-2, 2]), 0.06)

    n_headings = sum(not each.is_one_row for each in variables)
    n_rows = n_headings + sum(len(each.rows) for each in variables)
    ax = style.axes(ax, (7.2, 1.2 + 0.25 * (n_rows + _STEP * len(columns) * (len(ratios) - 1))))
    ax.axvline(1, color=GREY, linewidth=0.8)
    names, figures, y = {}, dict[float, str](), 0.0
    for i, variable in enumerate(variables):
        top = y
        if not variable.is_one_row:
            names[y + 0.5], y = style.text(variable.label), y + 1
        for row in variable.rows:
            height = 1 if row.column is None else 1 + _STEP * (len(ratios) - 1)
            name = f"    {row.label}" if row.label else variable.label
            names[y + height / 2] = style.text(name)
            figures |= _draw_row(ax, row, [*ratios.values()], y, ends)
            y += height
        if i % 2 == 0:
            ax.axhspan(top, y, color=FAINT, alpha=0.3, linewidth=0, zorder=0)
    ax.set_ylim(y, 0)
    _odds_axis(ax, ends)
    _name_rows(ax, names, figures)
    _describe(ax, model, [*ratios], level, labels)
    curves = [each.label for each in every if not each.rows]
    is_adjusted = terms is None and 0 < len(curves) < len(every)
    notes = [f"Also adjusted for a curve in {some(curves, 3)}"] * is_adjusted
    if divided := [labels.get(name, name) for name in outline.divided(model, every)]:
        notes.append(f"No one row is the whole effect of {some(divided, 3)}")
    if notes:
        note = style.text("\n".join(notes))
        below: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
        ax.annotate(note, (0.5, 0), (0, -4), ha="center", va="top", **below, **style.NOTE)
    return ax


def _chosen(model: Model, every: list[Variable], terms: Any) -> list[Variable]:
    """A curve's columns are drawn only if they are asked for by name, or there is nothing else."""
    if terms is None and (shown := [each for each in every if each.rows]):
        return shown
    spans = {name: range(j, j + 1) for j, name in enumerate(model.terms)}
    spans = model.schema.design.variables | spans
    known = list(spans)
    wanted = model.terms if terms is None else [known[i] for i in places_of(terms, known)]
    owners = {j: each for each in every for j in each.columns}
    chosen: list[Variable] = []
    for owner, group in groupby((j for name in wanted for j in spans[name]), owners.__getitem__):
        columns = [*group]
        if rows := {row.column: row for row in owner.rows}:
            chosen.append(
                replace(owner, rows=tuple(rows[j] for j in (None, *columns) if j in rows))
            )
        else:
            bare = ((model.terms[j], j) for j in columns)
            chosen += [Variable(t, t, (Row(t, "", j),), range(j, j + 1)) for t, j in bare]
    return chosen


def _draw_row(
    ax: Axes, row: Row, ratios: list[Array], top: float, ends: tuple[float, float]
) -> dict[float, str]:
    """Return the figures that go beside it, by their heights."""
    if row.column is None:
        ax.plot(1, top + 0.5, "o", color=GREY, markerfacecolor="white", markersize=5)
        return {top + 0.5: REFERENCE}
    figures = {}
    for k, values in enumerate(ratios):
        y, interval = top + 0.5 + _STEP * k, values[row.column, :3]
        _draw_interval(ax, interval, y, ends, k)
        figures[y] = in_figures(interval)
    return figures


def _name_rows(ax: Axes, names: dict[float, str], figures: dict[float, str]) -> None:
    right = ax.secondary_yaxis("right")
    right.set_yticks(list(figures), figures.values())
    ax.set_yticks(list(names), names.values(), horizontalalignment="left")
    for side, spine in ((ax, "left"), (right, "right")):
        side.spines[spine].set_visible(False)
        side.tick_params(axis="y", length=0, labelsize="small")
    # Names that start at the left, so that levels can be indented, need room for the longest.
    widest = max(label.get_window_extent().width for label in ax.get_yticklabels())
    ax.tick_params(axis="y", pad=widest * 72 / ax.figure.dpi + 6)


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


def _describe(ax: Axes, model: Model, classes: list[int], level: float, labels: Labels) -> None:
    errors = model.inference and model.inference.covariance_factor is not None
    interval = f", with {100 * level:g}% interval" if errors else ", penalised" * bool(model.alpha)
    subject = f"odds ratio for {outline.event(model, labels)}{interval}"
    ax.set_xlabel(style.text(textwrap.fill(subject, 64)), color=INK)
    if len(classes) > 1:
        for i, k in enumerate(classes):
            name = style.text(outline.class_name(model, k, labels))
            ax.plot([], [], style.marker(i) + "-", color=style.colour(i), label=name)
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        ax.legend(ncols=min(len(classes), 4), frameon=False, fontsize="small", **place)
