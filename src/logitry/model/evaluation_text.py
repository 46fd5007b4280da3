"""An evaluation in words and tables, for the terminal and the report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from logitry.model.layout import Grid, one_line

if TYPE_CHECKING:
    from logitry.model.evaluation import Evaluation

_MOST_CLASSES_IN_CONFUSION = 12


def headline_figures(evaluation: "Evaluation") -> list[tuple[str, str, str]]:
    """Each figure's name, its value, and what to compare it with."""
    e = evaluation
    mean = "" if len(e.classes) == 2 else "; mean over classes"
    figures = [
        ("Error rate", f"{e.error_rate:.1%}", f"majority baseline {e.baseline_error_rate:.1%}"),
        ("Cross-entropy", decimal(e.log_loss, 4), "lower is better"),
        ("Brier score", decimal(e.brier, 4), "lower is better"),
        ("AUC", decimal(e.auc), f"0.5 is guessing{mean}"),
        ("KS", decimal(e.ks), f"0 is guessing{mean}"),
        ("Calibration slope", decimal(e.calibration_slope), f"1 is ideal{mean}"),
    ]
    if e.expected_cost is not None:
        figures.append(("Expected cost", f"{e.expected_cost:.4g}", "per row"))
    return figures


def figures_as_text(evaluation: "Evaluation") -> str:
    figures = headline_figures(evaluation)
    names, values = (max(len(figure[k]) for figure in figures) for k in (0, 1))
    return "\n".join(f"{name:{names}}  {value:>{values}}  ({why})" for name, value, why in figures)


def as_text(evaluation: "Evaluation") -> str:
    e = evaluation
    weighted = e.total_weight != e.n_rows
    heading = f"Evaluation on {e.n_rows:,} rows"
    heading += f" with a total weight of {amount(e.total_weight)}" * weighted
    if e.threshold is not None:
        heading += f", predicting {e.classes[1]} above a probability of {e.threshold:g}"
    elif e.expected_cost is not None:
        heading += ", deciding for the least expected cost"
    by_class = [
        (str(label), amount(weight), *map(decimal, figures))
        for label, weight, *figures in e.per_class[:, :6].rows()
    ]
    titles = ("Class", "Weight" if weighted else "Rows", "Precision", "Recall", "F1", "AUC")
    parts = [one_line(heading), figures_as_text(e), _table([titles, *by_class])]
    if len(e.classes) <= _MOST_CLASSES_IN_CONFUSION:
        confusion = [(str(label), *map(amount, row)) for label, *row in e.confusion.rows()]
        parts.append(_table([("Actual \\ predicted", *map(str, e.classes)), *confusion]))
    if len(e.classes) == 2:
        curve = [(decimal(p), decimal(o), amount(w)) for _, p, o, w in e.calibration.rows()]
        parts.append(_table([(f"Mean P({e.classes[1]})", "Observed", titles[1]), *curve]))
    return "\n\n".join(parts)


def _table(rows: Sequence[tuple[str, ...]]) -> str:
    return Grid(rows[0], tuple(rows[1:]), n_labels=1).text()


def decimal(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def amount(weight: float) -> str:
    """A count of rows, or a weight that need not be whole."""
    return f"{weight:,.0f}" if weight == round(weight) or weight >= 1000 else f"{weight:.4g}"
