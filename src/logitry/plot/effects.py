"""What a variable does to the probability: the picture of a spline or an interaction."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitry.analysis.curves import Curves, curves
from logitry.data.source import located
from logitry.errors import InputError, listing
from logitry.matrices import Array
from logitry.model import Model
from logitry.plot import style
from logitry.plot.fits import model_of
from logitry.plot.style import GREY, Axes
from logitry.report import outline
from logitry.report.outline import Labels, level_name


def effect(
    model: Any,
    data: Any,
    variable: str,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    label: Any = None,
    labels: Labels | None = None,
    ax: Axes | None = None,
    **read_options: Any,
) -> Axes:
    """Draw the average predicted probability as `variable` moves, with its pointwise interval.

    These are the `margins` of the rows of `data`. A number gives a curve over its range, and a
    factor a point for each level. A penalised model has no intervals.

    by: a second column, with a curve for each value. An input of the model is set to each in every
        row: a number with many values to its 10th, 50th and 90th percentiles. Any other column
        splits the rows into groups.
    at: the values to draw of `variable` or `by`, and a value at which to hold any other input.
    label: the one class to draw. By default the second of two, and each of more.
    labels: as in `logitry.table`.
    """
    model = model_of(model)
    if label is not None and label not in model.classes:
        raise InputError(f"label is one of the classes {listing(model.classes)}, not {label!r}.")
    found = curves(model, located(data, read_options), variable, by, at, level)
    shown = {variable: found.values} | ({by: found.groups} if by else {})
    levels = (f"{name}[{level_name(name, v, {})}]" for name, own in shown.items() for v in own)
    known = [*outline.names_in([model]), *shown, *levels]
    labels = outline.checked_labels(labels, known)
    estimates = _by_class(model, found, label)
    ax = style.axes(ax)
    x = np.array(found.values, float) if found.is_continuous else np.arange(len(found.values))
    series = [(c, k, g) for c, k in enumerate(estimates) for g in range(len(found.groups))]
    for i, (c, k, g) in enumerate(series):
        names = [outline.class_name(model, k, labels)] * (len(estimates) > 1)
        names += [level_name(by, found.groups[g], labels)] if by else []
        look = {"color": style.colour(c if len(estimates) > 1 else g)}
        look["label"] = style.text(", ".join(names))
        if found.is_continuous:
            _draw_curve(ax, x, estimates[k][:, g], g if by else c, look)
        else:
            shift = min(0.15, 0.7 / len(series)) * (i - (len(series) - 1) / 2)
            _draw_points(ax, x + shift, estimates[k][:, g], g if by else c, look)
    if found.is_continuous:
        seen = found.seen[(x.min() <= found.seen) & (found.seen <= x.max())]
        rug: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "alpha": 0.6}
        ax.vlines(seen, 0, 0.02, transform=ax.get_xaxis_transform(), **rug)
    else:
        _name_levels(ax, [level_name(variable, value, labels) for value in found.values])
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.01))
    ax.set_xlabel(style.text(labels.get(variable, variable)))
    ax.set_ylabel(style.text(outline.probability(model, [*estimates], labels)))
    held = {name: value for name, value in (at or {}).items() if name not in (variable, by)}
    ax.set_title(style.text(_note(found, held, level, labels)), loc="left", **style.NOTE)
    legend = [outline.outcome_name(model, labels)] * (len(estimates) > 1)
    legend += [labels.get(by, by)] if by else []
    # The curves of several classes fill the picture from top to bottom, and leave no room in it.
    place = style.BESIDE if len(estimates) > 1 or len(series) > 3 else {}
    style.legend(ax, style.text(", ".join(filter(None, legend))), **place)
    return ax


def _by_class(model: Model, found: Curves, label: Any) -> dict[int, Array]:
    estimates = dict(zip(found.classes, np.moveaxis(found.estimates, 2, 0), strict=True))
    if label is None:
        return estimates
    k = model.classes.index(label)
    return {k: estimates[k] if k in estimates else 1 - estimates[1][..., [0, 2, 1]]}


def _draw_curve(ax: Axes, x: Array, estimates: Array, kind: int, look: dict[str, Any]) -> None:
    order = np.argsort(x)
    probability, low, high = estimates[order].T
    ax.plot(x[order], probability, **style.line(kind, **look))
    if not np.isnan(low).all():
        ax.fill_between(x[order], low, high, color=look["color"], alpha=0.15, linewidth=0)


def _draw_points(ax: Axes, x: Array, estimates: Array, kind: int, look: dict[str, Any]) -> None:
    probability, low, high = estimates.T
    ax.plot(x, probability, style.marker(kind), clip_on=False, **look)
    if not np.isnan(low).all():
        ax.vlines(x, low, high, color=look["color"], linewidth=1.6)


def _name_levels(ax: Axes, names: list[str]) -> None:
    is_crowded = len(names) * max(map(len, names)) > 60
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), map(style.text, names), **(slant if is_crowded else {}))
    ax.set_xlim(-0.5, len(names) - 0.5)


def _note(found: Curves, held: dict[str, Any], level: float, labels: Labels) -> str:
    values = (
        f"{labels.get(name, name)} = {level_name(name, np.ravel(value).item(), labels)}"
        for name, value in held.items()
    )
    note = "Averaged over the rows" + f" at {', '.join(values)}" * bool(held)
    has_intervals = not np.isnan(found.estimates[..., 1]).all()
    return note + f", with {100 * level:g}% intervals" * has_intervals
