"""Pictures of input space: who wins where."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logitry.families import probabilities
from logitry.geometry.classifier import Classifier, On
from logitry.geometry.decisions import undecided
from logitry.matrices import Array
from logitry.plot import style
from logitry.plot.planes import InputPlane, Limits, held_note
from logitry.plot.points import drawing_order, nudged
from logitry.plot.style import GREY, INK, Axes

LEVELS = (0.7, 0.9, 0.99)
MOST_POINTS = 5000
SIZE = (5.6, 4.8)


def decision_regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    at: Mapping[str | int, Any] | None = None,
    limits: Limits | None = None,
    contours: bool = True,
    pairwise: bool = False,
    threshold: float | None = None,
    on: On = "probability",
    ax: Axes | None = None,
) -> Axes:
    """Shade where each class wins, under the rows `X` of classes `y`.

    X: an array, a table or a path. A table that has the model's outcome needs no `y`.
    features: the two inputs to draw, by name or position. By default, the first two numeric ones.
    at: values for the other inputs, which are otherwise held at their medians or commonest levels.
        The rows are drawn wherever they lie along those. An offset is taken as zero.
    limits: ((left, right), (bottom, top)). By default, the range of the rows.
    contours: show where the winner's probability is 0.7, 0.9 and 0.99.
    pairwise: draw the whole of every pair's boundary, also where a third class wins.
    threshold, on: as in `predict`.
    """
    classifier = Classifier.of(model, threshold, on)
    plane = InputPlane.of(classifier, X, y, features, at, limits)
    ax, scores = style.axes(ax, SIZE), _scores(classifier, plane.activations)
    _shade_winners(ax, plane, scores)
    _outline_winners(ax, plane, scores)
    if contours:
        _draw_probabilities(ax, plane, classifier)
    if pairwise:
        _draw_zeros(ax, plane, classifier.leads(plane.activations), GREY)
    return _finish(ax, plane, classifier)


def ambiguous_regions(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    at: Mapping[str | int, Any] | None = None,
    limits: Limits | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the line of each two-class fit, and hatch the areas that they leave undecided.

    A softmax has none, so it makes the comparison. The options are those of `decision_regions`.
    """
    classifier = Classifier.of(estimator)
    plane = InputPlane.of(classifier, X, y, features, at, limits)
    ax, scores = style.axes(ax, SIZE), _scores(classifier, plane.activations)
    _shade_winners(ax, plane, scores)
    if classifier.strategy == "multinomial":
        _outline_winners(ax, plane, scores)
        return _finish(ax, plane, classifier)
    mask = undecided(classifier, plane.activations)
    if mask.any():
        area = ax.contourf(*plane.grid, mask, [0.5, 1.5], colors="white", hatches=["////"])
        area.set(edgecolor="#aaaaaa", linewidth=0)
        ax.fill([], [], facecolor="white", edgecolor="#aaaaaa", hatch="////", label="ambiguous")
    _draw_zeros(ax, plane, plane.activations, INK)
    return _finish(ax, plane, classifier)


def _scores(classifier: Classifier, A: Array) -> Array:
    if classifier.strategy != "ovo":
        return classifier.scores(A)
    return classifier.fitted._scores(A.reshape(-1, A.shape[-1])).reshape(*A.shape[:2], -1)


def _margins(scores: Array) -> list[tuple[int, Array]]:
    """Return each winning class's lead over its best rival. Contours of it are smooth."""
    ordered, winners = np.sort(scores, axis=-1), scores.argmax(axis=-1)
    lead = np.maximum(ordered[..., -1] - ordered[..., -2], 1e-12)
    behind = np.minimum(scores - ordered[..., -1:], -1e-12)
    return [(k, np.where(winners == k, lead, behind[..., k])) for k in np.unique(winners)]


def _shade_winners(ax: Axes, plane: InputPlane, scores: Array) -> None:
    for k, margin in _margins(scores):
        ax.contourf(*plane.grid, margin, [0, 2 * margin.max()], colors=style.colour(k), alpha=0.14)


def _outline_winners(ax: Axes, plane: InputPlane, scores: Array) -> None:
    for _, margin in _margins(scores):
        if margin.min() < 0:
            ax.contour(*plane.grid, margin, [0], colors=INK, linewidths=1.1, zorder=2.2)


def _draw_zeros(ax: Axes, plane: InputPlane, functions: Array, colour: str) -> None:
    for values in np.moveaxis(functions, -1, 0):
        if values.min() < 0 < values.max():
            ax.contour(*plane.grid, values, [0], colors=colour, linewidths=0.9, linestyles="dashed")


def _draw_probabilities(ax: Axes, plane: InputPlane, classifier: Classifier) -> None:
    A = plane.activations.reshape(-1, plane.activations.shape[-1])
    is_softmax = classifier.strategy == "multinomial"
    P = probabilities(A) if is_softmax else classifier.fitted._probabilities(A)
    for k, p in enumerate(P.T.reshape(-1, *plane.activations.shape[:2])):
        if levels := [level for level in LEVELS if _has_contour(p, level)]:
            lines = ax.contour(*plane.grid, p, levels, colors=style.colour(k), linewidths=0.6)
            ax.clabel(lines, fmt="%g", fontsize="x-small", manual=_clear_spots(lines, plane))


def _has_contour(p: Array, level: float) -> bool:
    """One that lies within a few cells of the boundary, as under separation, would only blur it."""
    return bool(p.max() > level and np.count_nonzero((p > 0.5) & (p < level)) > 2 * len(p))


def _clear_spots(lines: Any, plane: InputPlane) -> list[Array]:
    """Return a place for each contour's label, away from the rows, the edges and the others."""
    corner = np.array([axis[0] for axis in plane.grid])
    size = np.array([np.ptp(axis) for axis in plane.grid])
    taken, spots = (plane.points[:MOST_POINTS] - corner) / size, []
    contours = [(path.vertices[::8] - corner) / size for path in lines.get_paths()]
    for places in contours:
        room = np.minimum(places, 1 - places).min(axis=1)
        distances = np.linalg.norm(places[:, None] - taken, axis=2)
        room = np.minimum(room, distances.min(axis=1, initial=0.12))
        if room.max(initial=0) > 0.03:
            # Of the clear places, take one where the contours lie far apart.
            others = np.vstack([np.empty((0, 2)), *(c for c in contours if c is not places)])
            apart = np.linalg.norm(places[:, None] - others, axis=2).min(axis=1, initial=0.04)
            merit = np.minimum(room, 0.04) * apart + 1e-4 * room
            taken = np.vstack([taken, places[merit.argmax()]])
            spots.append(corner + size * taken[-1])
    return spots


def _finish(ax: Axes, plane: InputPlane, classifier: Classifier) -> Axes:
    n_rows = len(plane.points)
    n_shown = min(n_rows, MOST_POINTS)
    look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "alpha": 0.85, "zorder": 3}
    look["s"] = float(np.clip(400 / np.sqrt(n_shown + 1), 9, 80))
    keys = [
        ax.scatter([], [], color=style.colour(k), marker=style.marker(k), **look)
        for k in range(len(classifier.classes))
    ]
    for key, label in zip(keys, classifier.classes, strict=True):
        key.set_label(style.text(label))
    if n_rows:
        labels = np.zeros(n_rows, int) if plane.labels is None else plane.labels
        shown = drawing_order(labels, MOST_POINTS)
        points = nudged(plane.points[shown], labels[shown], np.ptp(plane.grid, axis=1))
        dots = ax.scatter(*points.T, color=GREY, **look)
        if plane.labels is not None:  # One collection, since a second would lie wholly above it.
            dots.set_facecolor([style.colour(k) for k in labels[shown]])
            dots.set_paths([keys[k].get_paths()[0] for k in labels[shown]])
    across, up = plane.grid
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    ax.set(xlabel=style.text(plane.names[0]), ylabel=style.text(plane.names[1]))
    ax.set_title(style.text(held_note(plane.held)), loc="left", **style.NOTE)
    style.legend(ax, f"{n_shown:,} of {n_rows:,} rows" if n_shown < n_rows else None)
    return ax
