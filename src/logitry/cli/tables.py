"""The tables of one model. Each has a flag with the name of its method, as do its options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from logitry.cli import options
from logitry.errors import InputError, listing

if TYPE_CHECKING:
    import polars as pl

    from logitry.data.files import Files
    from logitry.model import Model


class Kind(NamedTuple):
    title: str
    needs_rows: bool
    takes: tuple[str, ...] = ()


KINDS = {
    "odds_ratios": Kind("Odds ratios", False, ("level", "per")),
    "contrast": Kind("Contrasts", False, ("level", "joint")),
    "wald_tests": Kind("Wald tests", False),
    "covariance": Kind("Covariance of the estimates", False),
    "vif": Kind("Variance inflation", False),
    "profile_intervals": Kind("Profile-likelihood intervals", True, ("level",)),
    "lr_tests": Kind("Likelihood-ratio tests", True),
    "margins": Kind("Average probabilities", True, ("level", "at", "by")),
    "marginal_effects": Kind("Average marginal effects", True, ("level", "at", "by", "scale")),
    "goodness_of_fit": Kind("Goodness of fit", True),
    "diagnostics": Kind("Diagnostics", True),
    "contributions": Kind("Contributions to the activation", True),
}
_SETTINGS = ("per", "joint", "at", "by", "scale")
_WEIGHT = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

from_model = options.group(
    "More tables",
    {
        "--odds-ratios": options.flag("Odds ratios with their intervals."),
        "--per": options.PER,
        "--contrast": options.option(
            "A sum of terms, such as 'job[a] - job[b] + 10 * age'. Repeatable.",
            "SUM",
            multiple=True,
        ),
        "--joint": options.flag("Test that all the contrasts are zero."),
        "--wald-tests": options.flag("A Wald test of each variable."),
        "--covariance": options.flag("The covariance of the estimates."),
        "--vif": options.flag("The variance inflation of each variable."),
    },
)
from_rows = options.group(
    "Tables that need rows",
    {
        "--profile-intervals": options.flag("Profile-likelihood intervals."),
        "--lr-tests": options.flag("A likelihood-ratio test of each variable."),
        "--margins": options.flag("Average predicted probabilities."),
        "--marginal-effects": options.flag("Average marginal effects."),
        "--at": options.option(
            "Set a column for those two. Repeatable.",
            "COLUMN VALUE",
            type=(str, str),
            multiple=True,
        ),
        "--by": options.option("Average within its groups. Repeatable.", "COLUMN", multiple=True),
        "--scale": options.choice(
            "Of marginal effects (default difference).", "difference", "ratio"
        ),
        "--goodness-of-fit": options.flag("The tests of fit that apply."),
        "--diagnostics": options.flag("Residuals, leverage and Cook's distance of each row."),
        "--contributions": options.flag("What each variable adds to each row's activation."),
    },
)


@dataclass(frozen=True)
class Tables:
    """Those that were asked for, and the `settings` that were given for them."""

    names: list[str]
    contrasts: Sequence[str]
    settings: dict[str, Any]

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Tables":
        contrasts = given["contrast"]
        names = [name for name in KINDS if given.pop(name)]
        settings = {name: value for name in _SETTINGS if (value := given.pop(name))}
        for setting in settings:
            served = [name for name, kind in KINDS.items() if setting in kind.takes]
            if not set(served).intersection(names):
                raise click.UsageError(f"--{setting} is for {' or '.join(map(as_flag, served))}.")
        if "per" in settings:
            settings["per"] = options.as_dict("--per", settings["per"])
        if "at" in settings:
            settings["at"] = options.as_lists(settings["at"])
        return cls(names, contrasts, settings)

    @property
    def needing_rows(self) -> list[str]:
        return [name for name in self.names if KINDS[name].needs_rows]

    def title(self, name: str) -> str:
        if name == "odds_ratios" and (steps := self.settings.get("per")):
            return "Odds ratios, per " + " and ".join(f"{v:,.10g} of {k}" for k, v in steps.items())
        is_ratio = name == "marginal_effects" and self.settings.get("scale") == "ratio"
        return "Risk ratios" if is_ratio else KINDS[name].title

    def of(self, model: "Model", files: "Files | None", level: float) -> dict[str, "pl.DataFrame"]:
        return {name: self._one(name, model, files, level) for name in self.names}

    def _one(self, name: str, model: "Model", files: Any, level: float) -> "pl.DataFrame":
        import polars as pl

        kind, settings = KINDS[name], self.settings | {"level": level}
        keywords: dict[str, Any] = {
            key: value for key, value in settings.items() if key in kind.takes
        }
        if name == "covariance":
            return _covariance(model)
        if name != "contrast":
            return getattr(model, name)(*[files] * kind.needs_rows, **keywords)
        found = model.contrast([read_sum(text, model) for text in self.contrasts], **keywords)
        texts = ["; ".join(self.contrasts)] if "joint" in settings else self.contrasts
        return found.insert_column(0, pl.Series("contrast", texts))


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read_sum(text: str, model: "Model") -> dict[Any, float]:
    """Read `2 * a - b`, or `CLASS: a - CLASS: a` if each class has coefficients of its own.

    A name may hold any sign, so the model's own are tried first. Any other is left for
    `Model.contrast` to refuse.
    """
    is_multiple, terms = model.schema.family.width > 1, [*model._intercept_names, *model.terms]
    classes = _any_of([*map(str, model.classes)] * is_multiple, text)
    part = re.compile(
        rf"(?:\A|\s*([-+]))\s*(?:({_WEIGHT})\s*\*\s*)??(?:({classes}):\s*)?"
        rf"({_any_of(terms, text)}|[^-+*\s][^*]*?)\s*(?=[-+]|\Z)"
    )
    weights: dict[Any, float] = {}
    place = 0
    while place < len(text) or not weights:
        if not (match := part.match(text, place)):
            raise InputError(
                f"Cannot read the contrast {text!r}. Write a sum of terms, each with any weight "
                "in front, such as 'job[a] - job[b] + 10 * age'."
            )
        sign, weight, label, term = match.groups()
        if is_multiple and label is None:
            raise InputError(
                f"In a contrast, {term!r} needs its class in front, as in "
                f"'{model.classes[1]}: {term}'. The classes are {listing(model.classes)}."
            )
        key, place = (label, term) if is_multiple else term, match.end()
        weights[key] = weights.get(key, 0) + float((sign or "") + (weight or "1"))
    return weights


def _any_of(names: Sequence[str], text: str) -> str:
    """A pattern for the longest of the names."""
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    return "|".join(map(re.escape, present)) or "(?!)"


def _covariance(model: "Model") -> "pl.DataFrame":
    import polars as pl

    values, rows = model.covariance(), model.coefficients()["class", "term"].rows()
    names = [f"{label}: " * (model.schema.family.width > 1) + term for label, term in rows]
    first = "term"
    while first in names:
        first += "_"
    return pl.DataFrame({first: names, **dict(zip(names, values, strict=True))}, nan_to_null=True)
