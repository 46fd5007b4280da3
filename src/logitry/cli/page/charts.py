"""Positions for the report's charts, as percentages of their width and height."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from logitry.plot.style import PALETTE

COLOURS = PALETTE

# One wild interval must not squeeze all the others into a dot.
_MOST_DECADES = 4
# The width of a digit, in a small chart.
_CHARACTER = 3.1


@dataclass(frozen=True)
class Forest:
    """Odds ratios on a logarithmic axis, with 1 in the middle."""

    rows: list[dict[str, Any]]
    ticks: list[tuple[float, str]]
    has_intervals: bool


def forest(terms: pl.DataFrame) -> Forest:
    ends = terms.select("estimate", "ci_low", "ci_high").to_numpy().astype(float)
    reach = np.abs(ends[np.isfinite(ends)]).max(initial=0)
    steps = (1.1, 1.5, 2, 5, *(10**k for k in range(1, _MOST_DECADES + 1)))
    edge = next((step for step in steps if math.log(step) >= reach), steps[-1])
    with np.errstate(over="ignore"):
        ratios, places = np.exp(ends), 50 + 42 * np.clip(ends / math.log(edge), -1.15, 1.15)
    rows = [
        row
        | {"low": low, "high": high}
        | {"x": [None if math.isnan(x) else round(x, 1) for x in place]}
        | {"beyond": abs(place[0] - 50) > 48}
        for row, (_, low, high), place in zip(terms.to_dicts(), ratios, places, strict=True)
    ]
    ticks = [(8.0, f"{1 / edge:.2g}"), (50.0, "1"), (92.0, f"{edge:g}")]
    return Forest(rows, ticks, terms["ci_low"].is_not_null().any())


def lines(
    curves: pl.DataFrame, x: str, y: str, top: float = 1
) -> dict[Any, list[tuple[float, float]]]:
    """The points of each class on axes up to `top`, for as many classes as have a colour."""
    groups = curves.partition_by("class", maintain_order=True)[: len(COLOURS)]
    return {
        group[0, "class"]: [
            (round(100 * a / top, 2), round(100 - 100 * b / top, 2))
            for a, b in group.select(x, y).rows()
        ]
        for group in groups
    }


def ticks(low: float, high: float, most: int = 7) -> list[tuple[float, str]]:
    """A few round values between two ends, each with its position. Long ones come in fewer."""
    rough = (high - low) / most
    magnitude = 10.0 ** math.floor(math.log10(rough))
    step = next(magnitude * k for k in (1, 2, 5, 10) if magnitude * k >= rough)
    values = (k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1))
    found = [(round(100 * (value - low) / (high - low), 2), f"{value:.6g}") for value in values]
    widest = max((len(text) for _, text in found), default=0)
    is_crowded = _CHARACTER * (widest + 1) > 100 * step / (high - low)
    return ticks(low, high, most - 1) if is_crowded and len(found) > 3 else found
