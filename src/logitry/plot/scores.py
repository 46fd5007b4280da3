"""Pictures of how well probabilities rank and calibrate."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitry.analysis.reference import quantile
from logitry.errors import InputError, listing
from logitry.plot import style
from logitry.plot.fits import model_of
from logitry.plot.style import GREY, Axes

if TYPE_CHECKING:
    from logitry.report.evaluation import Evaluation

_SIZE = (4.8, 4.8)


def roc(
    model: Any, data: Any = None, *, label: Any = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the ROC curve, with its area.

    model: a model to evaluate on `data`; or the result of `evaluate` or `validate`; or a dict of
        either, by name, to compare them.
    label: the class to draw. By default the second of two, or each of more against the rest.
    options: those of `Model.evaluate`.
    """
    curves = list(_curves(model, data, label, options, "roc"))
    ax = _square(ax, 1)
    for k, (name, evaluation, figures, points) in enumerate(curves):
        area = f"AUC {figures['auc']:.3f}"
        if evaluation.auc_interval and len(evaluation.classes) == 2:
            low, high = evaluation.auc_interval
            area += f" ({100 * evaluation.level:g}% CI {low:.3f} to {high:.3f})"
        rates = points["false_positive_rate"], points["true_positive_rate"]
        ax.plot(*rates, label=name + area, **style.line(k))
    ax.set_xlabel("false positive rate (1 − specificity)")
    ax.set_ylabel("true positive rate (sensitivity)")
    style.legend(ax, loc="lower right")
    return ax


def calibration(
    model: Any, data: Any = None, *, label: Any = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the observed share against the mean probability, in up to ten groups of rows.

    The arguments are those of `roc`. A single curve gets intervals at the evaluation's `level`, if
    its cases are independent. After a bootstrap, the shares are corrected for optimism.
    """
    curves = list(_curves(model, data, label, options, "calibration"))
    highest = max(each[-1]["predicted", "observed"].to_numpy().max() for each in curves)
    bars = None
    if len(curves) == 1 and (only := curves[0][1]).optimism is None and not only.is_clustered:
        bars = _wilson(only.level, *curves[0][-1]["observed", "weight"].to_numpy().T)
        highest = max(highest, bars.max())
    ax = _square(ax, style.top_probability(highest))
    for k, (name, _, figures, points) in enumerate(curves):
        line = {key: figures[f"calibration_{key}"] for key in ("slope", "intercept")}
        words = ", ".join(f"{key} {x:z.2f}" for key, x in line.items() if x is not None)
        look = style.line(k, marker=style.marker(k), markersize=5, linewidth=1.2)
        ax.plot(points["predicted"], points["observed"], label=name + words, **look)
        if bars is not None:
            ax.vlines(points["predicted"], *bars, color=style.colour(k), linewidth=1, alpha=0.5)
    drawn = {figures["class"] for _, _, figures, _ in curves}
    of = f" of class {style.text(drawn.pop())}" if len(drawn) == 1 else ""
    ax.set_xlabel(f"predicted probability{of}")
    is_corrected = all(evaluation.optimism is not None for _, evaluation, _, _ in curves)
    ax.set_ylabel("observed share" + ", corrected for optimism" * is_corrected)
    style.legend(ax, loc="upper left")
    return ax


def _curves(
    given: Any, data: Any, label: Any, options: dict[str, Any], field: str
) -> Iterator[tuple[str, "Evaluation", dict[str, Any], Any]]:
    """For each line: the start of its legend, its evaluation, its class's figures, its points."""
    for name, evaluation in _evaluations(given, data, options).items():
        table = getattr(evaluation, field)
        if table.is_empty():
            raise InputError(
                "There is no ROC curve for rows of one class."
                if evaluation.optimism is None
                else "A bootstrap corrects the AUC, but has no ROC curve. Validate with folds=."
            )
        by_class = {part[0, "class"]: part for part in table.partition_by("class")}
        if label is not None and label not in by_class:
            raise InputError(f"There is no curve for {label!r}, only for {listing(by_class)}.")
        if label is None and len(by_class) > len(style.COLOURS):
            raise InputError(f"{len(by_class):,} classes are too many to draw. Pick one as label=.")
        for figures in evaluation.per_class.to_dicts():
            if (own := figures["class"]) in by_class and label in (None, own):
                parts = [name] * (name is not None) + [own] * (len(evaluation.classes) > 2)
                start = ", ".join(map(style.text, parts)) + ": " * bool(parts)
                yield start, evaluation, figures, by_class[own]


def _evaluations(given: Any, data: Any, options: dict[str, Any]) -> dict[Any, "Evaluation"]:
    from logitry.report.evaluation import Evaluation  # It loads Polars.

    named = dict(given) if isinstance(given, Mapping) and given else {None: given}
    models = {k: model_of(each) for k, each in named.items() if not isinstance(each, Evaluation)}
    if models and data is None:
        raise InputError("A model holds no rows. Give the data too, with its outcomes.")
    if not models and (data is not None or options):
        raise InputError("An evaluation has its figures already. Give it alone, without data.")
    return named | {name: model.evaluate(data, **options) for name, model in models.items()}


def _square(ax: Axes | None, top: float) -> Axes:
    ax, ends = style.axes(ax, _SIZE), (-0.02 * top, 1.02 * top)
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8, zorder=1)
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    return ax


def _wilson(level: float, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Wilson's (1927) interval for a proportion."""
    pull = quantile(level) ** 2 / sizes
    margin = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return (shares + pull / 2 + np.array([-margin, margin])) / (1 + pull)
