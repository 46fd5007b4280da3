"""An evaluation, and its words and tables for the terminal and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.delong import auc_interval_of
from logitry.analysis.evaluation import add_up
from logitry.analysis.reference import quantile
from logitry.data.encoding.predictors import Unknown
from logitry.data.source import Located
from logitry.errors import DataWarning, warn
from logitry.fitted.fitted import Fitted
from logitry.fitted.prediction import Rule
from logitry.fitted.rows import open_rows
from logitry.report.layout import Grid, one_line

_MOST_CLASSES_IN_CONFUSION = 12
_NAMES = {
    "error_rate": "Error rate",
    "log_loss": "Cross-entropy",
    "brier": "Brier score",
    "auc": "AUC",
    "ks": "KS",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "expected_cost": "Expected cost",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Figures for one model on one set of rows. What is not defined for them is None.

    With two classes, `auc`, `ks`, `calibration_slope` and the curves are those of the second class.
    With more, each class is set against the rest, and the single figures are means over classes.

    baseline_error_rate: of always predicting the commonest class in these rows.
    log_loss: the mean cross-entropy, in nats.
    brier: the mean squared error of the probability; summed over the classes if there are three.
    auc_interval: DeLong's, as (low, high) at the confidence `level`.
    is_clustered: whether that interval allows for the model's clusters or survey design.
    calibration_intercept: 0 if probabilities are right on average, less if they are too high.
        With more than two classes, it is only in `per_class`.
    calibration_slope: 1 if probabilities are as extreme as they should be, less if overconfident.
    expected_cost: the mean cost of the decisions, if costs were given.
    confusion: `actual`, then a column `predicted_<class>` for each class.
    per_class: `class, weight, precision, recall, f1, auc, ks, calibration_slope,
        calibration_intercept`.
    calibration: `class, predicted, observed, weight`, in up to ten groups for each class.
    roc: `class, threshold, false_positive_rate, true_positive_rate`.
    net_benefit: `class, threshold, net_benefit, treat_all`, for thresholds from 0.01 to 0.99.
    method: how `validate` kept the figures honest, in words.
    optimism: after a bootstrap, `figure, apparent, training, test, optimism, corrected, n_samples`.
        Everything else is then corrected. What cannot be is left empty: `confusion`, `roc` and
        `auc_interval`.
    set_weight: for a conditional model, the sets whose outcome varies. `log_loss` is a mean over
        those, and so without a threshold or costs are the error rates.
    """

    classes: tuple[Any, ...]
    n_rows: int
    n_dropped: int
    total_weight: float
    threshold: float | None
    error_rate: float
    accuracy: float
    baseline_error_rate: float
    log_loss: float
    brier: float
    auc: float | None
    ks: float | None
    calibration_slope: float | None
    expected_cost: float | None
    confusion: pl.DataFrame
    per_class: pl.DataFrame
    calibration: pl.DataFrame
    roc: pl.DataFrame
    calibration_intercept: float | None
    net_benefit: pl.DataFrame
    auc_interval: tuple[float, float] | None = None
    level: float = 0.95
    is_clustered: bool = False
    method: str | None = None
    optimism: pl.DataFrame | None = None
    set_weight: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Every field, with tables as lists of rows."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v.to_dicts() if isinstance(v, pl.DataFrame) else v for k, v in values.items()}

    def __repr__(self) -> str:
        return as_text(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of release 0.1.0 lacks these two."""
        vars(self).update({"calibration_intercept": None, "net_benefit": pl.DataFrame()} | state)


def evaluate(
    model: Fitted,
    rows: Located,
    threshold: float | None,
    costs: Any,
    unknown: Unknown,
    level: float,
) -> Evaluation:
    rule = Rule.of(model.classes, threshold, costs)
    quantile(level)
    source = open_rows(model.schema, rows)
    totals, caveats = add_up(model, source, rule, unknown)
    caveats.warn(model.schema)
    if totals.n_dropped and totals.n_rows:
        warn(
            f"Evaluated {totals.n_rows:,} rows, without {totals.n_dropped:,} that miss a value.",
            DataWarning,
        )
    figures = totals.figures(model.classes, rule)
    interval = auc_interval_of(model, source, unknown, totals.ordered, level)
    return Evaluation(**figures, **interval, level=level)


def is_of_training_rows(evaluation: Evaluation, model: Fitted) -> bool:
    """Other rows would not have both the same weight and the same likelihood."""
    total = evaluation.total_weight if model.n_sets is None else model.total_weight
    found = (total, -evaluation.log_loss * (evaluation.set_weight or total))
    return model._maximum is not None and np.allclose(
        found, (model.total_weight, model._maximum), rtol=1e-7, atol=1e-5
    )


def headline_figures(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    """Each figure's name, its value, and what to compare it with."""
    e = evaluation
    mean = "" if len(e.classes) == 2 else "; mean over classes"
    auc = "0.5 is guessing"
    if e.auc_interval:
        auc = f"{100 * e.level:g}% CI {' to '.join(map(decimal, e.auc_interval))}; {auc}"
    is_by_set = e.set_weight and e.threshold is None and e.expected_cost is None
    baseline = "of sets; guessing" if is_by_set else "majority baseline"
    figures = {
        "error_rate": (f"{e.error_rate:.1%}", f"{baseline} {e.baseline_error_rate:.1%}"),
        "log_loss": (decimal(e.log_loss, 4), "per set; " * bool(e.set_weight) + "lower is better"),
        "brier": (decimal(e.brier, 4), "lower is better"),
        "auc": (decimal(e.auc), auc + mean),
        "ks": (decimal(e.ks), f"0 is guessing{mean}"),
        "calibration_slope": (decimal(e.calibration_slope), f"1 is ideal{mean}"),
    }
    if len(e.classes) == 2:
        figures["calibration_intercept"] = decimal(e.calibration_intercept), "0 is ideal"
    if e.expected_cost is not None:
        figures["expected_cost"] = f"{e.expected_cost:.4g}", "per row"
    return [(_NAMES[name], *words) for name, words in figures.items()]


def figures_as_text(evaluation: Evaluation) -> str:
    if evaluation.optimism is not None:
        return _optimism_as_text(evaluation.optimism)
    figures = headline_figures(evaluation)
    names, values = (max(len(figure[k]) for figure in figures) for k in (0, 1))
    return "\n".join(f"{name:{names}}  {value:>{values}}  ({why})" for name, value, why in figures)


def _optimism_as_text(optimism: pl.DataFrame) -> str:
    rows = [
        (_NAMES[name], *(decimal(each, 4) for each in values))
        for name, *values, _ in optimism.rows()
    ]
    return _table([("", *map(str.capitalize, optimism.columns[1:-1])), *rows])


def as_text(evaluation: Evaluation) -> str:
    e = evaluation
    # Sampling weights average one, so only the classes show them.
    weighted = e.total_weight != e.n_rows or bool((e.per_class["weight"].to_numpy() % 1).any())
    heading = f"Evaluation on {e.n_rows:,} rows"
    heading += f" with a total weight of {amount(e.total_weight)}" * weighted
    heading += f" in {amount(e.set_weight)} sets" if e.set_weight else ""
    if e.threshold is not None:
        heading += f", predicting {e.classes[1]} above a probability of {e.threshold:g}"
    elif e.expected_cost is not None:
        heading += ", deciding for the least expected cost"
    if e.method:
        heading += f", from {e.method}"
    by_class = [
        (str(label), amount(weight), *map(decimal, figures))
        for label, weight, *figures in e.per_class[:, :6].rows()
    ]
    titles = ("Class", "Weight" if weighted else "Rows", "Precision", "Recall", "F1", "AUC")
    parts = [one_line(heading), figures_as_text(e), _table([titles, *by_class])]
    if 0 < len(e.confusion) <= _MOST_CLASSES_IN_CONFUSION:
        confusion = [(str(label), *map(amount, row)) for label, *row in e.confusion.rows()]
        parts.append(_table([("Actual \\ predicted", *map(str, e.classes)), *confusion]))
    if len(e.classes) == 2:
        curve = [(decimal(p), decimal(o), amount(w)) for _, p, o, w in e.calibration.rows()]
        parts.append(_table([(f"Mean P({e.classes[1]})", "Observed", titles[1]), *curve]))
    return "\n\n".join(parts)


def _table(rows: Sequence[tuple[str, ...]]) -> str:
    return Grid(rows[0], tuple(rows[1:]), n_labels=1).text()


def decimal(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:z.{places}f}"


def amount(weight: float) -> str:
    """A count of rows, or a weight that need not be whole."""
    return f"{weight:,.0f}" if weight == round(weight) or weight >= 1000 else f"{weight:.4g}"
