"""The report's diagnostics: tests of fit, collinearity, and the rows that the fit leans on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from logitry.cli.page.charts import ticks
from logitry.cli.page.notices import quietly
from logitry.data.files import Files
from logitry.model import Model
from logitry.plot.outliers import N_NAMED, most_influential
from logitry.plot.style import padded

_MOST_POINTS = 1000
_MOST_VARIABLES = 30
# The diagnostics of every row are held at once, at about 50 bytes a row.
_MOST_ROWS = 5_000_000
_TESTS = {"hosmer_lemeshow": "Hosmer–Lemeshow"}


@dataclass(frozen=True)
class Influence:
    ticks: list[list[tuple[float, str]]]
    circles: list[list[float]]
    worst: list[dict[str, Any]]
    sampled: bool


@dataclass
class Checks:
    tests: list[dict[str, Any]] = field(default_factory=list)
    inflation: list[dict[str, Any]] = field(default_factory=list)
    n_variables: int = 0
    influence: Influence | None = None
    notices: list[str] = field(default_factory=list)


def run_checks(model: Model, files: Files, training: bool) -> Checks:
    checks = Checks(n_variables=len(model.schema.design.variables))
    if model.inference is None:
        checks.notices.append("Diagnostics need a model that was fitted without a penalty.")
        return checks
    if checks.n_variables > 1:
        with quietly(checks.notices):
            largest = model.vif().sort("gvif", descending=True, maintain_order=True)
            checks.inflation = largest.head(_MOST_VARIABLES).to_dicts()
    if not training:
        checks.notices.append("Tests of fit and influence are shown for the training rows only.")
        return checks
    with quietly(checks.notices):
        checks.tests = [
            row | {"test": _TESTS.get(row["test"], row["test"].replace("_", " ").capitalize())}
            for row in model.goodness_of_fit(files).to_dicts()
        ]
    if model.n_rows > _MOST_ROWS:
        checks.notices.append(f"Influence is drawn for up to {_MOST_ROWS:,} rows.")
        return checks
    with quietly(checks.notices):
        checks.influence = _influence(model.diagnostics(files))
    return checks


def _influence(diagnostics: pl.DataFrame) -> Influence | None:
    rows = most_influential(diagnostics, _MOST_POINTS)
    if not rows.height:
        return None
    x, y, distance = rows["leverage", "residual", "cooks_distance"].to_numpy().T
    right, (low, high) = 1.08 * x.max() or 1, padded(y)
    radii = np.sqrt(0.4 + 14 * distance / (distance[0] or 1))
    circles = np.column_stack([100 * x / right, 100 * (high - y) / (high - low), radii])
    axes = [ticks(0, right, 5), ticks(low, high)]
    is_sampled = diagnostics.height > _MOST_POINTS
    return Influence(axes, circles.round(1).tolist(), rows.head(N_NAMED).to_dicts(), is_sampled)
