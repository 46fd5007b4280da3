"""Pictures of fitted models: coefficient paths, the choice of a penalty, and odds ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitry.data.tables.table import listing
from logitry.errors import InputError, suggestion
from logitry.geometry.classifier import Classifier
from logitry.matrices import Array
from logitry.model import Model
from logitry.plot import style
from logitry.plot.style import FAINT, GREY, INK, Axes

MOST_NAMED = len(style.COLOURS)
MOST_LINES = 1000
MOST_INTERVALS = 150
# One wild interval must not squeeze all the others into a dot.
WIDEST_LOG_ODDS = np.log(1e4)
_LIMITS = {0.0: "0", np.inf: "∞"}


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
    named = ranked[:MOST_NAMED] if terms is None else _places(terms, names)

    ax = style.axes(ax, (7.0, 4.4))
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(alphas, values[:, np.setdiff1d(ranked[:MOST_LINES], named)], "#c8c8c8", linewidth=0.7)
    for k, j in enumerate(named):
        ax.plot(alphas, values[:, j], label=style.text(names[j]), **style.line(k))
    modelled = path[0].classes[1] if label is None else label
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
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return ax


def _class_row(model: Model, label: Any) -> tuple[int, int]:
    if label is None and len(model.classes) > 2:
        raise InputError(
            f"Each class has its own path. Pass label=, one of {listing(model.classes)}."
        )
    k = 1 if label is None else Classifier.of(model).position(label)
    return (k, 1) if len(model.classes) > 2 else (0, 1 if k else -1)


def _places(terms: Any, known: Sequence[str]) -> Any:
    wanted = [terms] if isinstance(terms, str) else list(terms)
    for term in wanted:
        if term not in known:
            raise InputError(f"There is no term {term!r}.{suggestion(str(term), known)}")
    return [known.index(term) for term in wanted]


def _alpha_axis(ax: Axes, alphas: Array) -> None:
    ax.set(xscale="log", xlabel="alpha (the penalty weakens to the right)")
    ax.set_xlim(alphas.max() * 1.1, alphas.min() / 1.1)


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss of a model fitted with `alpha="cv"`, within one standard error.

    For a `LogisticRegressionCV`, draw its score against C, with a curve for each `l1_ratio`.
    """
    if hasattr(model, "Cs_") and hasattr(model, "scores_"):
        return _draw_scores(style.axes(ax), model)
    curve = _model(model).validation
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
    if isinstance(scores, dict):  # The legacy layout is by class, and has the ratios last.
        scores = np.atleast_3d(next(iter(scores.values()))).transpose(0, 2, 1)
    for k, ratio in enumerate(estimator.l1_ratios_):
        folds = np.ma.masked_invalid(scores[:, k, order])
        error = folds.std(axis=0, ddof=1) / np.sqrt(folds.count(axis=0))
        label = f"l1_ratio {ratio:g}" if scores.shape[1] > 1 else "mean ± standard error"
        _draw_band(ax, estimator.Cs_[order], folds.mean(axis=0), error, label, k)
    C = np.ravel(estimator.C_)[0]
    ax.axvline(C, color=INK, linewidth=1, label=f"chosen: {C:.3g}")
    score = estimator.scoring or "accuracy"
    ax.set(xscale="log", xlabel="C (the penalty weakens to the right)")
    ax.set_ylabel(f"held-out {score if isinstance(score, str) else 'score'}")
    style.legend(ax)
    return ax


def _draw_band(ax: Axes, x: Array, mean: Array, error: Array, label: str, k: int) -> None:
    ax.plot(x, mean, label=label, **style.line(k))
    ax.fill_between(x, mean - error, mean + error, color=style.colour(k), alpha=0.15, linewidth=0)


def odds_ratios(
    model: Any, level: float = 0.95, *, terms: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a forest plot: each term's odds ratio and Wald interval, on a logarithmic axis.

    An arrow stands for what runs off the axis, such as an infinite estimate. A penalised model
    has no intervals. `terms` picks the rows, which by default are all but the intercept.
    """
    model = _model(model)
    shown = list(
        model.terms if terms is None else np.take(model.terms, _places(terms, model.terms))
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
    with np.errstate(over="ignore"):
        low, estimate, high = (_LIMITS.get(v, f"{v:#.3g}".rstrip(".")) for v in np.exp(interval))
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


def _model(fitted: Any) -> Model:
    model = fitted if isinstance(fitted, Model) else getattr(fitted, "model_", None)
    if not isinstance(model, Model):
        raise InputError(
            f"This needs a Model or a fitted estimator that has one as model_, not this "
            f"{type(fitted).__name__}. A reduction has several: pass one of them."
        )
    return model
