"""A picture of weight space: the half-plane that each example allows, and what is left."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logitry.data.examples import Examples
from logitry.geometry import separating_weights, weight_constraints
from logitry.matrices import Array
from logitry.plot import style
from logitry.plot.planes import Limits, checked_limits, held_note, weight_axes
from logitry.plot.style import INK, Axes

# With more constraints than this, only those nearest to the feasible region are drawn.
MOST_LINES = 200
MOST_NAMED = 8


def weight_space(
    X: Any,
    y: Any,
    *,
    plane: Sequence[int] | None = None,
    at: ArrayLike | None = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the line that each example imposes on `v`, and shade the weights that satisfy them all.

    Arrows point to the allowed side.

    plane: the two places in `v` to draw. By default the last two: (b, w), or (w₁, w₂).
    at: a `v` to mark and to slice through. By default `separating_weights`, or else b = -1.
    limits: ((left, right), (bottom, top)).
    """
    examples, A = Examples.of(X, y), weight_constraints(X, y)
    chosen, names = weight_axes(examples.shape, plane)
    marked = separating_weights(X, y) if at is None else examples.coefficients(at).T.ravel()
    v = 0 - np.eye(A.shape[1])[0] if marked is None else marked
    reach = 2 * (np.abs(v[chosen]).max() or 1)
    box = np.array(checked_limits(limits) or [(-reach, reach)] * 2)
    # In the slice, each constraint reads: normal · (x, y) + constant > 0.
    held = np.delete(np.arange(len(v)), chosen)
    sides = np.column_stack([A[:, chosen], A[:, held] @ v[held]])

    ax = style.axes(ax, (5.2, 4.8))
    ax.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    frame = box[[0, 1], [[0, 0], [1, 0], [1, 1], [0, 1]]]
    feasible = frame
    for side in sides:
        feasible = _clip(feasible, side)
    is_feasible = _area(feasible) > 1e-12 * _area(frame)
    if is_feasible:
        ax.fill(*feasible.T, color=style.colour(2), alpha=0.25, linewidth=0, label="feasible")
    _draw_sides(ax, examples, sides, frame, feasible)
    if marked is not None:
        ax.plot(*v[chosen], "*", color=INK, markersize=11, zorder=4)

    note = held_note({names[i]: float(v[i]) for i in held})
    if not is_feasible:
        note = f"{note}: nothing here is feasible" if note else "Nothing here is feasible"
    ax.set_title(note, loc="left", **style.NOTE)
    ax.set(xlim=box[0], ylim=box[1], xlabel=names[chosen[0]], ylabel=names[chosen[1]])
    ax.set_box_aspect(1)
    style.legend(ax, f"{MOST_LINES} of {len(A):,} lines" if len(A) > MOST_LINES else None)
    return ax


def _draw_sides(ax: Axes, examples: Examples, sides: Array, frame: Array, feasible: Array) -> None:
    block, per_row = examples.block, len(examples.classes) - 1
    drawn = np.unique(np.linspace(0, len(sides) - 1, MOST_LINES).astype(int))
    if len(sides) > MOST_LINES and len(feasible):
        nearness = (feasible @ sides[:, :2].T + sides[:, 2]).min(axis=0)
        drawn = np.argsort(nearness / np.maximum(np.hypot(*sides[:, :2].T), 1e-300))
    size, named = np.ptp(frame, axis=0), set()
    for i in drawn[:MOST_LINES]:
        ends = _crossings(frame, sides[i])
        if len(ends) < 2:
            continue
        k = block.labels[i // per_row]
        look, label = style.line(k, linewidth=0.6), f"class {examples.classes[k]}"
        if len(sides) <= MOST_NAMED:
            x = ", ".join(f"{value:g}" for value in block.X.to_dense()[i // per_row])
            look = style.line(i, color=style.colour(k), linewidth=1.5)
            label = f"({x}) → {examples.classes[k]}"
            inward = sides[i, :2] * size / np.hypot(*(sides[i, :2] * size)) * size / 22
            for foot in ends[0] + np.outer([0.1, 0.9], ends[-1] - ends[0]):
                arrow = {"arrowstyle": "-|>", "color": look["color"], "shrinkA": 0, "shrinkB": 0}
                ax.annotate("", foot + inward, foot, arrowprops=arrow)
        ax.plot(*ends.T, label=None if label in named else style.text(label), **look)
        named.add(label)


def _clip(polygon: Array, side: Array) -> Array:
    """Return the part of a convex polygon on the allowed side of a line."""
    heights = polygon @ side[:2] + side[2]
    if (heights > 0).all():
        return polygon
    corners = []
    for i, (corner, height) in enumerate(zip(polygon, heights, strict=True)):
        if (heights[i - 1] > 0) != (height > 0):
            corners.append(corner + height / (height - heights[i - 1]) * (polygon[i - 1] - corner))
        if height > 0:
            corners.append(corner)
    return np.reshape(corners, (-1, 2))


def _crossings(frame: Array, side: Array) -> Array:
    """Return the points at which a line enters and leaves the frame."""
    corners = _clip(frame, side)
    heights = np.abs(corners @ side[:2] + side[2])
    return corners[heights <= 1e-9 * heights.max(initial=0)]


def _area(polygon: Array) -> float:
    x, y = polygon.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
