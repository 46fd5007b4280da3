"""Decision regions, where a flat picture tells the whole truth.

That is so when the model has exactly two numeric inputs. Factors beside them get a panel for each
combination of their levels. With more inputs, the rows would not lie in the plane that is drawn.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from logitry.cli.page.charts import COLOURS, ticks
from logitry.data.files import Files
from logitry.errors import InputError
from logitry.fitted.prediction import Rule
from logitry.model import Model

_CELLS = 200
_MOST_PANELS = 6
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Panel:
    title: str
    areas: list[str]  # An SVG path for each class.
    points: list[tuple[float, float, int]]


@dataclass(frozen=True)
class Regions:
    names: list[str]
    ticks: list[list[tuple[float, str]]]
    panels: list[Panel]
    sampled: bool


def draw_regions(model: Model, files: Files, threshold: float | None, costs: Any) -> Regions | None:
    inputs = model.schema.design.inputs
    names = [name for name, levels in inputs.items() if levels is None]
    factors = {name: levels for name, levels in inputs.items() if levels is not None}
    too_many = math.prod(map(len, factors.values())) > _MOST_PANELS
    if len(names) != 2 or too_many or len(model.classes) > len(COLOURS) or model.schema.offset:
        return None
    rows, n_rows = _sample(model, files)
    if not all(rows[name].dtype.is_numeric() and rows[name].n_unique() > 1 for name in names):
        return None
    ends = [(rows[name].to_numpy().min(), rows[name].to_numpy().max()) for name in names]
    across, up = (np.linspace(low, high, _CELLS) for low, high in ends)
    grid = {names[0]: np.tile(across, _CELLS), names[1]: np.repeat(up[::-1], _CELLS)}
    rule, panels = Rule.of(model.classes, threshold, costs), []
    for combination in itertools.product(*factors.values()):
        levels = dict(zip(factors, combination, strict=True))
        fixed = {name: np.full(_CELLS**2, level) for name, level in levels.items()}
        try:
            winners = rule.decide(model.predict_log_proba(grid | fixed))
        except InputError:  # A transform is not defined everywhere between the rows.
            return None
        title = ", ".join(f"{name} = {level}" for name, level in levels.items())
        areas = _areas(winners.reshape(_CELLS, _CELLS), len(model.classes))
        panels.append(Panel(title, areas, _points(model, rows, levels, names, ends)))
    return Regions(names, [ticks(low, high) for low, high in ends], panels, n_rows > rows.height)


def _sample(model: Model, files: Files) -> tuple[pl.DataFrame, int]:
    """A uniform sample of the complete rows: those that draw the lowest random numbers."""
    kinds = model.schema.kinds()
    kinds[model.schema.outcome] = model.schema.kinds(labelled=True)[model.schema.outcome]
    random, sample, draws, n_rows = np.random.default_rng(0), None, np.empty(0), 0
    for chunk in files.chunks(list(kinds), kinds):
        chunk = chunk.drop_nulls()
        sample = chunk if sample is None else pl.concat([sample, chunk])
        draws = np.concatenate([draws, random.random(chunk.height)])
        lowest = np.argsort(draws)[:_MOST_POINTS]
        sample, draws, n_rows = sample[lowest], draws[lowest], n_rows + chunk.height
    assert sample is not None
    return sample, n_rows


def _areas(winners: np.ndarray, n_classes: int) -> list[str]:
    """Each run of cells that one class wins in a line of the grid becomes a thin rectangle."""
    paths, side = [""] * n_classes, 100 / _CELLS
    for y, line in enumerate(winners):
        starts = np.flatnonzero(np.diff(line, prepend=-1))
        for x, length in zip(starts, np.diff(starts, append=_CELLS) * side, strict=True):
            paths[line[x]] += f"M{x * side:g} {y * side:g}h{length:g}v{side:g}h-{length:g}z"
    return paths


def _points(
    model: Model,
    rows: pl.DataFrame,
    levels: dict[str, Any],
    names: list[str],
    ends: list[tuple[float, float]],
) -> list[tuple[float, float, int]]:
    points = []
    for row in rows.iter_rows(named=True):
        outcome = row[model.schema.outcome]
        if outcome in model.classes and all(row[name] == level for name, level in levels.items()):
            x, y = (
                100 * (row[n] - low) / (high - low)
                for n, (low, high) in zip(names, ends, strict=True)
            )
            points.append((round(x, 1), round(100 - y, 1), model.classes.index(outcome)))
    return points
