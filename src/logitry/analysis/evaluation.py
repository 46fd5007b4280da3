"""How good a model's predictions are on labelled rows. Every figure is weighted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.scores import Scores, log_odds
from logitry.data.encoding.predictors import Unknown
from logitry.data.source import Located
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.families import log_probabilities
from logitry.fitted.estimable import Caveats
from logitry.fitted.fitted import Fitted
from logitry.fitted.prediction import Rule, refuse_overflow
from logitry.fitted.rows import open_rows

#: Across all classes. Up to half as many different scores, AUC and KS are exact.
_MAX_SCORES = 4_000_000
#: A memory limit lowers that number, but not below this. Sorting takes so many bytes for each.
_MIN_SCORES, _SCORE_BYTES = 250_000, 200
#: The squares of activations must add up.
_LARGEST_ACTIVATION = 1e100
_OVERFLOW = "An activation overflows. Look for an enormous value in the rows."


@dataclass(frozen=True)
class Totals:
    """What an evaluation needs from some rows. Totals add up, so rows can come in any blocks."""

    n_rows: int
    n_dropped: int
    confusion: np.ndarray
    cross_entropy: float
    squared_error: float
    scores: tuple[Scores, ...]
    most_scores: int = _MAX_SCORES

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        log_proba: np.ndarray,
        weights: np.ndarray | None,
        rule: Rule,
        n_rows: int,
        n_dropped: int = 0,
    ) -> "Totals":
        """`labels` are positions of classes, and `weights` are positive."""
        size, rows = log_proba.shape[1], np.arange(len(labels))
        weights = np.ones(len(labels)) if weights is None else weights
        cells = labels.astype(np.intp) * size + rule.decide(log_proba)
        confusion = np.bincount(cells, weights, minlength=size * size).reshape(size, size)
        own = log_proba[rows, labels]
        if size == 2:
            squared = np.expm1(own) ** 2
            odds = {1: log_proba[:, 1] - log_proba[:, 0]}
        else:
            errors = np.exp(log_proba)
            errors[rows, labels] -= 1
            squared = np.einsum("nk,nk->n", errors, errors)
            odds = dict(enumerate(log_odds(log_proba).T))
        scores = tuple(
            Scores(each, weights * (labels == k), weights * (labels != k))
            for k, each in odds.items()
        )
        return cls(n_rows, n_dropped, confusion, -weights @ own, weights @ squared, scores)

    def __add__(self, other: "Totals") -> "Totals":
        limit = max(self.most_scores // len(self.scores), 2000)
        return Totals(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            self.confusion + other.confusion,
            self.cross_entropy + other.cross_entropy,
            self.squared_error + other.squared_error,
            tuple(a.merge(b, limit) for a, b in zip(self.scores, other.scores, strict=True)),
            self.most_scores,
        )

    @property
    def total_weight(self) -> float:
        return float(self.confusion.sum())

    @property
    def error_rate(self) -> float:
        mistakes = self.confusion[~np.eye(len(self.confusion), dtype=bool)]
        return float(mistakes.sum()) / self.total_weight

    @property
    def baseline_error_rate(self) -> float:
        return float(np.sort(self.confusion.sum(axis=1))[:-1].sum()) / self.total_weight

    def figures(self, classes: tuple[Any, ...], rule: Rule) -> dict[str, Any]:
        """The fields of an evaluation."""
        total, confusion = self.total_weight, self.confusion
        if total == 0:
            raise InputError("There are no complete rows to evaluate.")
        ordered = [scores.in_order() for scores in self.scores]
        scored = dict(zip(classes[-len(ordered) :], ordered, strict=True))
        per_class = _per_class(classes, confusion, ordered)
        auc, ks, slope = (_mean(per_class[name]) for name in ("auc", "ks", "calibration_slope"))
        predicted = {f"predicted_{label}": confusion[:, k] for k, label in enumerate(classes)}
        cost = None if rule.costs is None else float((confusion * rule.costs).sum()) / total
        return dict(  # noqa: C408
            classes=classes,
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            total_weight=total,
            threshold=rule.threshold,
            error_rate=self.error_rate,
            accuracy=1 - self.error_rate,
            baseline_error_rate=self.baseline_error_rate,
            log_loss=float(self.cross_entropy) / total,
            brier=float(self.squared_error) / total,
            auc=auc,
            ks=ks,
            calibration_slope=slope,
            expected_cost=cost,
            confusion=pl.DataFrame({"actual": list(classes), **predicted}),
            per_class=per_class,
            calibration=_curves(
                {label: scores.calibration_curve() for label, scores in scored.items()},
                ["predicted", "observed", "weight"],
            ),
            roc=_curves(
                {label: s.roc_outline() for label, s in scored.items() if s.has_both},
                ["threshold", "false_positive_rate", "true_positive_rate"],
            ),
        )


def add_up(model: Fitted, rows: Located, rule: Rule, unknown: Unknown) -> tuple[Totals, Caveats]:
    source, most = open_rows(model.schema, rows), _MAX_SCORES
    if limit := source.resources.memory_limit:
        most = min(max(limit // _SCORE_BYTES, _MIN_SCORES), most)
    return source.reduce(partial(_totals_of_table, model, rule, unknown, most))


def _totals_of_table(
    model: Fitted, rule: Rule, unknown: Unknown, most_scores: int, table: Table
) -> tuple[Totals, Caveats]:
    caveats = Caveats.of(model.schema, (), unknown, table)
    complete = table.complete(table.columns)
    n_dropped = 0 if complete is None else int((~complete).sum())
    table = model.schema.rows(table).table
    block = model.schema.encode(table, unknown=unknown)
    with np.errstate(over="ignore", invalid="ignore"):
        activations = block.activations(model._parameters)
    refuse_overflow(activations, lambda _: _OVERFLOW, _LARGEST_ACTIVATION)
    log_proba = log_probabilities(activations)
    totals = Totals.of(block.labels, log_proba, block.weights, rule, table.n_rows, n_dropped)
    return replace(totals, most_scores=most_scores), caveats


def _per_class(
    classes: tuple[Any, ...], confusion: np.ndarray, scores: list[Scores]
) -> pl.DataFrame:
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    ranking = [(*each.auc_and_ks(), each.calibration_slope()) for each in scores]
    # Two classes mirror each other, and so share these figures.
    auc, ks, slope = np.array(ranking * (len(classes) // len(scores)), dtype=float).T
    with np.errstate(invalid="ignore"):
        figures = {
            "weight": actual,
            "precision": right / predicted,
            "recall": right / actual,
            "f1": 2 * right / (actual + predicted),
            "auc": auc,
            "ks": ks,
            "calibration_slope": slope,
        }
    return pl.DataFrame({"class": list(classes), **figures}, nan_to_null=True)


def _mean(column: pl.Series) -> float | None:
    known = [value for value in column.to_list() if value is not None]
    return sum(known) / len(known) if known else None


def _curves(points: dict[Any, tuple[np.ndarray, ...]], names: list[str]) -> pl.DataFrame:
    labels = [label for label, curve in points.items() for _ in curve[0]]
    columns = {
        name: np.concatenate([[], *(curve[k] for curve in points.values())])
        for k, name in enumerate(names)
    }
    return pl.DataFrame({"class": labels, **columns})
