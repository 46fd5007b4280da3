"""Correct the figures of a model on its own rows by how much a bootstrap finds them to flatter it.

A refit does better on its own sample than on the rows from which that was drawn. The mean
difference is the optimism: Efron (1983), and Harrell, Lee and Mark (1996).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.evaluation import Measures, Totals, single_figures
from logitry.fitted.prediction import Rule


class Optimism:
    def __init__(self, apparent: Totals, rule: Rule) -> None:
        self.apparent, self.rule = apparent, rule
        self.groups = [scores.calibration_curve()[0] for scores in apparent.ordered]

    def measures(self, totals: Totals) -> Measures:
        """With how far the calibration curve lies above the diagonal, at the apparent groups."""
        curves = (scores.calibration_curve() for scores in totals.ordered)
        gaps = [
            np.interp(groups, predicted, observed - predicted)
            for groups, (predicted, observed, _) in zip(self.groups, curves, strict=True)
        ]
        return totals.measures(self.rule) | {"calibration": np.concatenate(gaps)}

    def figures(
        self, classes: tuple[Any, ...], samples: Sequence[tuple[Measures, Measures]]
    ) -> dict[str, Any]:
        """The fields of an evaluation, given each refit's measures on its sample and on all."""
        apparent = self.measures(self.apparent)
        means = {
            name: _paired_means(np.array([[side[name] for side in pair] for pair in samples]))
            for name in apparent
        }
        training, test, counts = ({name: each[k] for name, each in means.items()} for k in range(3))
        optimism = {name: training[name] - test[name] for name in apparent}
        corrected = {name: apparent[name] - optimism[name] for name in apparent}
        figures = self.apparent.figures(classes, self.rule, corrected)
        observed = (np.concatenate(self.groups) + corrected["calibration"]).clip(0, 1)
        columns = [single_figures(each) for each in (apparent, training, test, optimism, corrected)]
        rows = [
            (name, *(column[name] for column in columns), int(np.min(counts[name])))
            for name in columns[0]
            if any(column[name] is not None for column in columns)
        ]
        numbers = dict.fromkeys(("apparent", "training", "test", "optimism", "corrected"), float)
        return figures | {
            "calibration": figures["calibration"].with_columns(observed=observed),
            "confusion": figures["confusion"].clear(),
            "roc": figures["roc"].clear(),
            "optimism": pl.DataFrame(
                rows, {"figure": str, **numbers, "n_samples": int}, orient="row"
            ),
        }


def _paired_means(pairs: np.ndarray) -> tuple[np.ndarray, ...]:
    """From (samples, 2, ...): each side's mean where both are defined, and how often that is."""
    is_known = ~np.isnan(pairs.sum(axis=1, keepdims=True))
    counts = is_known.sum(axis=(0, 1))
    with np.errstate(invalid="ignore"):
        return *pairs.sum(axis=0, where=is_known) / counts, counts
