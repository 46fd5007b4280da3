"""The interval of the AUC, from the influence of each row on it.

A row's placement is the share of the other side that it outranks, and the AUC is the mean placement
of either side: DeLong, DeLong and Clarke-Pearson (1988). The influences of a row add up over the
classes of a mean AUC, and over the rows of a cluster, much as in Obuchowski (1997).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from logitry.analysis.evaluation import log_proba_of
from logitry.analysis.scores import Scores, log_odds
from logitry.data.encoding.predictors import Unknown
from logitry.data.source import Source
from logitry.data.tables.table import Table
from logitry.datasets import Block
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

    def of_two_classes(self) -> Spread:
        """The scores alone tell all, so this takes no pass over the rows."""
        squares = 0.0
        for k, scores in self.scores.items():
            hit, miss = self.sides[k]
            squares += self._bessel[k] @ [scores.hits @ hit**2, scores.misses @ miss**2]
        return Spread(squares)

    def of_rows(self, block: Block, log_proba: np.ndarray, names: Sequence[Any] = ()) -> Spread:
        """`names` are those of the block's clusters, if its codes hold only within it."""
        odds, total = log_odds(log_proba), np.zeros(len(block))
        for k, scores in self.scores.items():
            factors = np.sqrt(self._bessel[k]) if block.clusters is None else (1, 1)
            is_hit = block.labels == k
            for rows, side, factor in zip((is_hit, ~is_hit), self.sides[k], factors, strict=True):
                # Where scores were pooled, a row falls between two of them.
                total[rows] += factor * np.interp(odds[k][rows], scores.log_odds, side)
        total /= max(len(self.scores), 1)
        if block.clusters is None:
            return Spread(float(block.frequencies @ total**2))
        codes, places = np.unique(block.clusters, return_inverse=True)
        keys = [names[code] if names else code for code in codes.tolist()]
        return Spread(
            0, dict(zip(keys, np.bincount(places, block.frequencies * total), strict=True))
        )


def auc_interval_of(
    model: Fitted, source: Source, unknown: Unknown, scores: Sequence[Scores], z: float
) -> dict[str, Any]:
    influences = Influences(scores)
    if len(scores) == 1 and model.schema.cluster is None:
        return influences.interval(influences.of_two_classes(), z)
    return influences.interval(source.reduce(partial(_spread, model, unknown, influences)), z)


def _spread(model: Fitted, unknown: Unknown, influences: Influences, table: Table) -> Spread:
    name, table = model.schema.cluster, model.schema.rows(table).table
    labels = table[name].labels if name is not None and name in table.columns else None
    block = model.schema.encode(
        table.starting_at(0), lambda rows: np.asarray(rows.positions), unknown
    )
    block = replace(block, clusters=labels.codes[block.clusters] if labels else None)
    log_proba = log_proba_of(block, model._parameters)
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
