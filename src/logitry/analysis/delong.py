"""The interval of the AUC, from the influence of each row on it.

A row's placement is the share of the other side that it outranks, and the AUC is the mean placement
of either side: DeLong, DeLong and Clarke-Pearson (1988). The influences of a row add up over the
classes of a mean AUC, and over the rows of a cluster, much as in Obuchowski (1997). Under a
survey design, the AUC has the variance of their weighted total.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from logitry.analysis.evaluation import log_proba_of
from logitry.analysis.reference import quantile
from logitry.analysis.scores import Scores, log_odds
from logitry.data.encoding.predictors import Unknown
from logitry.data.encoding.schema import row_numbers
from logitry.data.encoding.survey import Survey
from logitry.data.learning.units import Units
from logitry.data.source import Source
from logitry.data.tables.table import Table
from logitry.datasets import Block
from logitry.errors import DataWarning, warn
from logitry.fitted.fitted import Fitted

_ROUNDING = 1e-30  # Of a variance.


@dataclass(frozen=True)
class Spread:
    """The squared influences of rows that stand alone, and the summed ones of each cluster."""

    squares: float = 0.0
    by_cluster: dict[Any, float] = field(default_factory=dict)

    def __add__(self, other: "Spread") -> "Spread":
        both = {
            name: self.by_cluster.get(name, 0) + part for name, part in other.by_cluster.items()
        }
        return Spread(self.squares + other.squares, self.by_cluster | both)

    @property
    def variance(self) -> float:
        if not self.by_cluster:
            return self.squares
        sums = np.array(list(self.by_cluster.values()))
        return sums @ sums * len(sums) / (len(sums) - 1) if len(sums) > 1 else np.nan


class Influences:
    """Of a row with any score, given the ordered scores of all rows, for each class."""

    def __init__(self, scores: Sequence[Scores]) -> None:
        self.scores = {k + (len(scores) == 1): s for k, s in enumerate(scores) if s.has_both}
        self.sides = {k: _sides(each) for k, each in self.scores.items()}
        self._bessel = {k: _bessel(each) for k, each in self.scores.items()}

    def interval(self, spread: Spread, z: float) -> dict[str, Any]:
        """The fields of an evaluation. Classes that do not overlap have no spread to measure."""
        ends = None
        if spread.variance > _ROUNDING:
            auc = np.mean([scores.auc_and_ks()[0] or 0 for scores in self.scores.values()])
            ends = tuple((auc + np.array([-z, z]) * np.sqrt(spread.variance)).clip(0, 1).tolist())
        return {"auc_interval": ends, "is_clustered": bool(spread.by_cluster)}

    def survey_interval(self, units: Units, level: float) -> dict[str, Any]:
        """The same from `survey_sums`. Each row is at least a cluster of its own."""
        if obstacle := units.obstacle():
            warn(f"The AUC has no interval. {obstacle}", DataWarning)
            return {"auc_interval": None, "is_clustered": True}
        (sums, squares), n = units.sums.T, units.sizes
        squares = squares if units.survey.cluster is None else sums**2
        squares, totals = (np.bincount(units.stratum_of_key, each) for each in (squares, sums))
        spread = Spread(n / (n - 1) @ (squares - totals**2 / n))
        return self.interval(spread, quantile(level, units.df)) | {"is_clustered": True}

    def of_two_classes(self) -> Spread:
        """The scores alone tell all, so this takes no pass over the rows."""
        squares = 0.0
        for k, scores in self.scores.items():
            hit, miss = self.sides[k]
            squares += self._bessel[k] @ [scores.hits @ hit**2, scores.misses @ miss**2]
        return Spread(squares)

    def by_row(self, block: Block, log_proba: np.ndarray, is_alone: bool = False) -> np.ndarray:
        """The influence of one case in each row, with Bessel's factor if it stands alone."""
        odds, total = log_odds(log_proba), np.zeros(len(block))
        for k, scores in self.scores.items():
            factors = np.sqrt(self._bessel[k]) if is_alone else (1, 1)
            is_hit = block.labels == k
            for rows, side, factor in zip((is_hit, ~is_hit), self.sides[k], factors, strict=True):
                # Where scores were pooled, a row falls between two of them.
                total[rows] += factor * np.interp(odds[k][rows], scores.log_odds, side)
        return total / max(len(self.scores), 1)

    def of_rows(self, block: Block, log_proba: np.ndarray, names: Sequence[Any] = ()) -> Spread:
        """`names` are those of the block's clusters, if its codes hold only within it."""
        total = self.by_row(block, log_proba, is_alone=block.clusters is None)
        if block.clusters is None:
            return Spread(float(block.frequencies @ total**2))
        codes, places = np.unique(block.clusters, return_inverse=True)
        keys = [names[code] if names else code for code in codes.tolist()]
        return Spread(
            0, dict(zip(keys, np.bincount(places, block.frequencies * total), strict=True))
        )


def auc_interval_of(
    model: Fitted, source: Source, unknown: Unknown, scores: Sequence[Scores], level: float
) -> dict[str, Any]:
    if model.schema.within is not None:  # The rows of a set are not independent draws.
        return {}
    influences, z = Influences(scores), quantile(level)
    if survey := model.schema.survey:
        units = source.reduce(partial(_by_unit, model, survey, unknown, influences))
        return influences.survey_interval(units, level)
    if len(scores) == 1 and model.schema.cluster is None:
        return influences.interval(influences.of_two_classes(), z)
    return influences.interval(source.reduce(partial(_spread, model, unknown, influences)), z)


def survey_sums(
    survey: Survey, whole: Table, table: Table, rows: np.ndarray, parts: np.ndarray
) -> Units:
    """Add up the weighted influences, and their squares. They belong to these `rows` of `table`."""
    rows, places = np.unique(rows, return_inverse=True)
    sums = np.bincount(places, parts)
    return Units.of(survey, whole, table.take(rows), sums, sums**2)


def _by_unit(
    model: Fitted, survey: Survey, unknown: Unknown, influences: Influences, whole: Table
) -> Units:
    table = model.schema.rows(whole).table
    block = _numbered(model, unknown, table)
    parts = block.frequencies * influences.by_row(block, log_proba_of(model, block))
    return survey_sums(
        survey.within(whole.columns), whole, table, np.asarray(block.clusters), parts
    )


def _numbered(model: Fitted, unknown: Unknown, table: Table) -> Block:
    """Encode the rows, with their places in the table as the clusters."""
    return model.schema.encode(table.starting_at(0), row_numbers, unknown)


def _spread(model: Fitted, unknown: Unknown, influences: Influences, table: Table) -> Spread:
    name, table = model.schema.cluster, model.schema.rows(table).table
    labels = table[name].labels if name is not None and name in table.columns else None
    block = _numbered(model, unknown, table)
    block = replace(block, clusters=labels.codes[block.clusters] if labels else None)
    log_proba = log_proba_of(model, block)
    return influences.of_rows(block, log_proba, labels.levels if labels else ())


def _sides(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """The influence of a hit, and of a miss, at each score."""
    false, true = ((rate[:0:-1] + rate[-2::-1]) / 2 for rate in scores.roc)
    auc = scores.auc_and_ks()[0]
    return (1 - false - auc) / scores.hits.sum(), (true - auc) / scores.misses.sum()


def _bessel(scores: Scores) -> np.ndarray:
    """n / (n - 1) for the hits and the misses. One case alone has no variance."""
    sizes = np.array([scores.hits.sum(), scores.misses.sum()])
    return sizes / np.where(sizes > 1, sizes - 1, np.nan)
