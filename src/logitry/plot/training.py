"""Pictures of training: what each loss asks for, and how solvers get there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logitry import theory
from logitry.errors import InputError
from logitry.matrices import Array
from logitry.plot import style
from logitry.plot.planes import Limits, checked_limits, held_note, weight_axes
from logitry.plot.style import INK, Axes
from logitry.solvers import Report

CELLS = 50
# Longer paths are drawn without a marker at each step.
MOST_MARKED = 60


def losses(target: int = 1, *, ax: Axes | None = None) -> Axes:
    """Draw the four losses of one example, whose target is 0 or 1, against its activation."""
    if target not in (0, 1):
        raise InputError(f"target must be 0 or 1, not {target!r}.")
    a = np.linspace(-4, 4, 1601)
    curves = {
        "cross-entropy": theory.cross_entropy_from_activations(a, target),
        r"squared, $\frac{1}{2}(a - t)^2$": theory.squared_loss(a, target),
        r"logistic squared, $\frac{1}{2}(\sigma(a) - t)^2$": theory.squared_loss(
            theory.logistic(a), target
        ),
    }
    ax = style.axes(ax)
    for k, (label, values) in enumerate(curves.items()):
        ax.plot(a, values, label=label, **style.line(k))
    ax.plot(a, theory.zero_one_loss(a > 0, target), color=INK, linewidth=1, label="0-1", zorder=1)
    ax.set(xlim=(-4, 4), ylim=(-0.08, 4), xlabel="activation $a$")
    ax.set_ylabel(f"loss when $t = {int(target)}$")
    style.legend(ax, loc="upper center", bbox_to_anchor=(0.5 + target / 8, 1))
    return ax


def solver_paths(
    risk: theory.Risk,
    runs: theory.Run | Sequence[theory.Run] | Mapping[str, theory.Run],
    *,
    plane: Sequence[int] | None = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw results of `theory.minimize`, one or several by name, over the contours of the risk.

    plane: the two places in `v` to draw, by default the last two. The contours are a slice through
        the best final point, and the paths are projected onto it.
    limits: ((left, right), (bottom, top)). By default, around the paths.
    """
    named = _by_name(runs)
    if not isinstance(risk, theory.Risk) or not all(hasattr(run, "path") for _, run in named):
        raise InputError("solver_paths takes a theory.Risk, then results of theory.minimize.")
    chosen, names = weight_axes(risk._examples.shape, plane)
    best = min((run.v for _, run in named), key=risk.value)
    visited = np.vstack([run.path[:, chosen] for _, run in named])
    box = checked_limits(limits) or [style.padded(values, 0.2) for values in visited.T]
    across, up = (np.linspace(low, high, CELLS) for low, high in box)
    grid = np.tile(best, (CELLS**2, 1))
    grid[:, chosen] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)

    ax = style.axes(ax, (6.0, 4.8))
    _draw_contours(ax, across, up, np.reshape([risk.value(v) for v in grid], (CELLS, CELLS)))
    for k, (name, run) in enumerate(named):
        dots = style.marker(k) if len(run.path) <= MOST_MARKED else None
        look = style.line(k, linewidth=1.3, marker=dots, markersize=3.5)
        ax.plot(*run.path[:, chosen].T, label=name, **look)
        ax.plot(*run.path[0, chosen], "o", color=INK, markerfacecolor="white", zorder=3)
    ax.plot(*best[chosen], "*", color=INK, markersize=10, zorder=3)
    held = {name: float(best[i]) for i, name in enumerate(names) if i not in chosen}
    ax.set_title(held_note(held), loc="left", **style.NOTE)
    ax.set(xlim=box[0], ylim=box[1], xlabel=names[chosen[0]], ylabel=names[chosen[1]])
    style.legend(ax)
    return ax


def _draw_contours(ax: Axes, across: Array, up: Array, values: Array) -> None:
    # Spaced by squares, the contours of a bowl lie at even distances.
    levels = np.unique(values.min() + np.ptp(values) * np.linspace(0, 1, 15) ** 2)
    if len(levels) > 2:
        shades = [str(grey) for grey in np.linspace(1, 0.84, len(levels) - 1)]
        ax.contourf(across, up, values, levels, colors=shades)
        ax.contour(across, up, values, levels[1:-1], colors="#bbbbbb", linewidths=0.5)


def convergence(runs: Any, *, optimum: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw (objective - optimum) / objective, which is what `tol` bounds, at each iteration.

    runs: results of `theory.minimize`, models or estimators, one or several by name. They must all
        have minimised the same objective.
    optimum: by default, the lowest value that any of them reached, less half of its reported gap.
    """
    reports = [(name, _report(run)) for name, run in _by_name(runs)]
    best = min((report for _, report in reports), key=lambda report: report.objective)
    if optimum is None:
        is_known = best.gap < 1 or best.status == "separated"
        lowest = min(min(report.history) for _, report in reports)
        optimum = min(lowest, best.objective * (1 - best.gap / 2)) if is_known else lowest
    ax = style.axes(ax)
    for k, (name, report) in enumerate(reports):
        values = np.array(report.history)
        gaps = (values - optimum) / np.where(values > max(optimum, 0), values, np.nan)
        dots = style.marker(k) if len(values) <= MOST_MARKED else None
        ax.plot(gaps, label=name, marker=dots, markersize=4, **style.line(k))
    ax.set(yscale="log", xlabel="iteration", ylabel="(objective − optimum) / objective")
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", color=style.FAINT, linewidth=0.5)
    style.legend(ax)
    return ax


def _by_name(runs: Any) -> list[tuple[str, Any]]:
    if isinstance(runs, Mapping):
        named = [(style.text(name), run) for name, run in runs.items()]
    else:
        several = runs if type(runs) in (list, tuple) else [runs]
        named = [(_report(run).solver, run) for run in several]
    if not named:
        raise InputError("There are no runs to draw.")
    return named


def _report(run: Any) -> Report:
    report = getattr(run, "report", getattr(run, "report_", run))
    if not isinstance(report, Report):
        raise InputError(
            f"This {type(run).__name__} is not the record of one fit. Pass a result of "
            "theory.minimize, a fitted model, or the report of one."
        )
    return report
