"""Pictures along a penalty: the path of each coefficient, and the held-out loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitry.errors import InputError, listing
from logitry.geometry.classifier import Classifier
from logitry.matrices import Array
from logitry.model import Model
from logitry.plot import style
from logitry.plot.fits import model_of, places_of
from logitry.plot.style import GREY, INK, Axes

MOST_NAMED = 8
MOST_LINES = 1000


def coefficient_path(
    path: Sequence[Model], *, label: Any = None, terms: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each coefficient of a `fit_path` as the penalty weakens from left to right.

    label: the class to draw, which must be given if there are more than two.
    terms: those to colour and name. By default, the first eight to leave zero, or the largest.
    """
    if not (isinstance(path, Sequence) and path and all(isinstance(m, Model) for m in path)):
        raise InputError("coefficient_path takes the result of fit_path.")
    alphas, names = np.array([model.alpha for model in path]), path[0].terms
    if len({model.coef.shape for model in path}) > 1 or not (alphas > 0).all():
        raise InputError("The models of a path have the same terms, and each has an alpha above 0.")
    row, sign = _class_row(path[0], label)
    order = np.argsort(-alphas)
    alphas, values = alphas[order], np.array([sign * path[i].coef[row] for i in order])
    ranked = np.lexsort((-np.abs(values[-1]), (values != 0).argmax(axis=0)))
    ranked = ranked[values[:, ranked].any(axis=0)]
    named = ranked[:MOST_NAMED] if terms is None else places_of(terms, names)

    ax = style.axes(ax, (7.0, 4.4))
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(alphas, values[:, np.setdiff1d(ranked[:MOST_LINES], named)], "#c8c8c8", linewidth=0.7)
    for k, j in enumerate(named):
        ax.plot(alphas, values[:, j], label=style.text(names[j]), **style.line(k))
    modelled = "a higher class" if path[0].schema.ordered else path[0].classes[1]
    modelled = modelled if label is None else label
    ax.set_ylabel(f"coefficient for {style.text(modelled)}")
    _alpha_axis(ax, alphas)
    if path[0].l1_ratio:
        places = np.unique(np.linspace(0, len(alphas) - 1, 8).astype(int))
        top = ax.secondary_xaxis("top")
        top.set_xticks(alphas[places], np.count_nonzero(values[places], axis=1))
        top.minorticks_off()
        top.spines["top"].set_visible(False)
        top.tick_params(length=0, labelsize="small", labelcolor=GREY)
        top.set_xlabel("coefficients that are not zero", fontsize="small", color=GREY)
    if len(named):
        ax.legend(**style.BESIDE, frameon=False, fontsize="small")
    return ax


def _class_row(model: Model, label: Any) -> tuple[int, int]:
    if model.family != "auto":
        if label is not None:
            raise InputError(f"With family={model.family!r} there is one path. Drop label=.")
        return 0, 1
    if label is None and len(model.classes) > 2:
        raise InputError(
            f"Each class has its own path. Pass label=, one of {listing(model.classes)}."
        )
    k = 1 if label is None else Classifier.of(model).position(label)
    return (k, 1) if len(model.classes) > 2 else (0, 1 if k else -1)


def _alpha_axis(ax: Axes, alphas: Array) -> None:
    ax.set(xscale="log", xlabel="alpha (the penalty weakens to the right)")
    ax.set_xlim(alphas.max() * 1.1, alphas.min() / 1.1)


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss of a model fitted with `alpha="cv"`, within one standard error.

    For a `LogisticRegressionCV`, draw its score against C, with a curve for each `l1_ratio`.
    """
    if hasattr(model, "Cs_") and hasattr(model, "scores_"):
        return _draw_scores(style.axes(ax), model)
    curve = model_of(model).validation
    if curve is None:
        raise InputError('This model has no validation curve. Fit it with alpha="cv".')
    ax = style.axes(ax)
    _draw_band(ax, curve.alphas, curve.mean_loss, curve.std_error, "mean ± standard error", 0)
    for k, (name, alpha) in enumerate({"cv": curve.best, "cv-1se": curve.one_se}.items(), 1):
        ax.axvline(alpha, label=f'"{name}": {alpha:.3g}', **style.line(k, linewidth=1.3))
    ax.set_ylabel("held-out cross-entropy")
    _alpha_axis(ax, curve.alphas)
    style.legend(ax)
    return ax


def _draw_scores(ax: Axes, estimator: Any) -> Axes:
    scores, order = estimator.scores_, np.argsort(estimator.Cs_)
    # No penalty is an infinite C, which is drawn a decade past the rest.
    Cs, C = estimator.Cs_[order], np.ravel(estimator.C_)[0]
    end = 10 * Cs[np.isfinite(Cs)].max() if np.isfinite(Cs[0]) else 1.0
    if isinstance(scores, dict):  # The legacy layout is by class, and has the ratios last.
        scores = np.atleast_3d(next(iter(scores.values()))).transpose(0, 2, 1)
    for k, ratio in enumerate(estimator.l1_ratios_):
        folds = np.ma.masked_invalid(scores[:, k, order])
        error = folds.std(axis=0, ddof=1) / np.sqrt(folds.count(axis=0))
        label = f"l1_ratio {ratio:g}" if scores.shape[1] > 1 else "mean ± standard error"
        _draw_band(ax, np.minimum(Cs, end), folds.mean(axis=0), error, label, k)
    ax.axvline(min(C, end), color=INK, linewidth=1, label=f"chosen: {C:.3g}")
    score = estimator.scoring or "accuracy"
    ax.set(xscale="log", xlabel="C (the penalty weakens to the right)")
    if np.isinf(Cs[-1]):
        ax.set_xticks([*(t for t in ax.get_xticks() if Cs[0] <= t <= end / 5), end])
        ax.xaxis.set_major_formatter(lambda tick, _: "∞" if tick == end else f"{tick:g}")
    ax.set_ylabel(f"held-out {score if isinstance(score, str) else 'score'}")
    style.legend(ax)
    return ax


def _draw_band(ax: Axes, x: Array, mean: Array, error: Array, label: str, k: int) -> None:
    ax.plot(x, mean, label=label, **style.line(k))
    ax.fill_between(x, mean - error, mean + error, color=style.colour(k), alpha=0.15, linewidth=0)
