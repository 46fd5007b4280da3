"""The rows that a reader expects of a model: its variables, each with its levels, in their words.

The table of odds ratios and the forest plot both follow this outline.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from logitry.data.encoding.design import Design, Effect
from logitry.data.encoding.predictors import Numeric, Predictor, columns_used
from logitry.data.tables.table import OUTCOME
from logitry.errors import DataWarning, InputError, listing, suggestion, warn
from logitry.fitted.fitted import Fitted

Labels = Mapping[str, str]
Steps = Mapping[str, float]

_NO_AND_YES = (("0", "1"), ("False", "True"))
_ALIKE = 0.75  # Short names such as "low" and "lwt" are 0.67 alike by chance.


@dataclass(frozen=True)
class Row:
    """`column` is the term's place in the model. A reference level has none."""

    term: str
    label: str
    column: int | None


@dataclass(frozen=True)
class Variable:
    """A number is its own row, with no label. A curve, such as a spline, has no rows.

    A curve has the name of its column, so that it lines up with another model's straight line.
    """

    name: str
    label: str
    rows: tuple[Row, ...]
    columns: range
    is_interaction: bool = False

    @property
    def is_one_row(self) -> bool:
        return len(self.rows) == 1 and not self.rows[0].label


def outline(model: Fitted, labels: Labels, per: Steps) -> list[Variable]:
    design, words = model.schema.design, _Words(labels, per)
    if not isinstance(design, Design):
        return [
            Variable(name, words.number(name), (Row(name, "", span.start),), span)
            for name, span in design.variables.items()
        ]
    pairs = zip(design.variables, design.effects, strict=True)
    return [_variable(design, name, effect, words) for name, effect in pairs]


def curves(model: Fitted) -> dict[str, range]:
    """The variables whose columns mean nothing one by one: splines, polynomials, their products."""
    design = model.schema.design
    if not isinstance(design, Design):
        return {}
    pairs = zip(design.variables.items(), design.effects, strict=True)
    return dict(
        variable
        for variable, effect in pairs
        if any(_is_curve(design.predictors[i]) for i in effect.predictors)
    )


def divided(model: Fitted, variables: Iterable[Variable]) -> list[str]:
    """The inputs that several of these variables share, where one of them shows odds ratios."""
    design = model.schema.design
    sources = dict(zip(design.variables.values(), design.sources, strict=True))
    flags = {p.name for p in getattr(design, "predictors", ()) if getattr(p, "is_flag", False)}
    variables = [each for each in variables if each.name not in flags]  # They concern other rows.
    uses = [(name, each) for each in variables for name in sorted(sources[each.columns])]
    counts = Counter(name for name, _ in uses)
    return [*dict.fromkeys(name for name, each in uses if each.rows and counts[name] > 1)]


def without_odds_ratio(model: Fitted) -> list[str]:
    """Neither the intercept nor one column of a curve compares the odds of two rows."""
    columns = (model.terms[j] for span in curves(model).values() for j in span)
    return [*model._intercept_names, *columns]


def checked_labels(labels: Any, known: Collection[str]) -> dict[str, str]:
    """One dict may serve a whole paper, so only keys that look like mistakes are pointed out."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(isinstance(v, str) for v in labels.values()):
        raise InputError(
            "labels is a dict from names to the text to show, such as "
            "{'lwt': 'Weight (lb)', 'race[2]': 'Black'}."
        )
    labels = {str(name): text for name, text in labels.items()}
    unused = [name for name in labels if name not in known]
    bare = [name for name in known if name not in labels][:1000] if unused else []
    factors = {name.partition("[")[0] for name in known if "[" in name}
    # The values of a number may have labels too, for the pictures that show them.
    for name in (name for name in unused if "[" not in name or name.partition("[")[0] in factors):
        spelled = re.sub(r"^C\((.*)\)", r"\1", name).casefold()  # A factor goes by its column.
        if near := get_close_matches(spelled, map(str.casefold, bare), 1, _ALIKE):
            hint = suggestion(near[0], bare)
            warn(f"The label of {name!r} was not used: nothing has that name.{hint}", DataWarning)
            return labels
    if unused and len(unused) == len(labels):
        warn(f"No label was used. The names are {listing(bare)}.", DataWarning)
    return labels


def names_in(models: Iterable[Fitted]) -> dict[str, None]:
    """All that a label can name: columns, variables, terms, levels, outcomes and classes."""
    names: list[str] = []
    for model in models:
        design, outcome = model.schema.design, model.schema.outcome
        names += [*design.inputs, *design.variables, *design.terms, outcome]
        names += model.schema.outcome_columns
        names += [name for each in getattr(design, "predictors", ()) for name in each.names]
        names += [f"{outcome}[{label}]" for label in model.classes]
    return dict.fromkeys(names)


def level_name(column: str, value: Any, labels: Labels) -> str:
    if isinstance(value, float):  # A column of numbers holds the level 1 as 1.0.
        value = int(value) if value.is_integer() else f"{value:.6g}"
    return labels.get(f"{column}[{value}]", "missing" if value is None else str(value))


def class_name(model: Fitted, k: int, labels: Labels) -> str:
    label = model.classes[k]
    return labels.get(f"{model.schema.outcome}[{label}]", str(label))


def outcome_name(model: Fitted, labels: Labels) -> str:
    outcome, counts = model.schema.outcome, model.schema.response
    if len(counts) == 2 and outcome not in labels:
        outcome = str(counts[1])  # The successes of cbind(k, n - k).
    return labels.get(outcome, "" if outcome == OUTCOME else outcome)


def kind(model: Fitted) -> str:
    """The words that go before "regression"."""
    if model.family != "auto":
        return f"{model.family.capitalize()} logistic"
    return "Logistic" if len(model.classes) == 2 else "Softmax"


def event(model: Fitted, labels: Labels) -> str:
    """Say whose odds these are, as in "low" or "sex: male against female"."""
    outcome = outcome_name(model, labels)
    first, last = (class_name(model, k, labels) for k in (0, -1))
    if model.schema.ordered and len(model.classes) > 2:
        classes = f"a higher class, from {first} to {last}"
    elif len(model.classes) > 2 and model.inference is None:  # No class is the reference.
        classes = "each class, up to a factor that all share"
    elif len(model.classes) > 2:
        classes = f"each class against {first}"
    elif outcome and (first, last) in _NO_AND_YES:
        return outcome
    else:
        classes = f"{last} against {first}"
    return f"{outcome}: {classes}" if outcome else classes


def subject(model: Fitted, k: int, labels: Labels) -> str:
    """Say what happens in a class, as in "low" or "sex = male"."""
    outcome, name = outcome_name(model, labels), class_name(model, k, labels)
    if k == 1 and event(model, labels) == outcome:
        return outcome
    return f"{outcome} = {name}" if outcome else name


def probability(model: Fitted, classes: Sequence[int], labels: Labels) -> str:
    """Name an axis of the probabilities of these classes."""
    return "probability" + f" of {subject(model, classes[0], labels)}" * (len(classes) == 1)


@dataclass(frozen=True)
class _Words:
    labels: Labels
    per: Steps

    def number(self, name: str) -> str:
        unit = self.per.get(name, 1)
        return self.labels.get(name, name) + f", per {unit:,.10g}" * (unit != 1)

    def predictor(self, predictor: Predictor) -> str:
        name = predictor.name
        expression = getattr(predictor, "expression", None)
        if name not in self.labels and expression:  # Curves and bins go by their column's name.
            if expression.operation == "cut":
                name = expression.arguments[0].column or name
            elif _is_curve(predictor):
                name = expression.column or name
        return self.number(name) if name == predictor.name else self.labels.get(name, name)

    def level(self, predictor: Predictor, term: str) -> str:
        return self.labels.get(term, term[len(predictor.name) + 1 : -1] or '""')


def _variable(design: Design, name: str, effect: Effect, words: _Words) -> Variable:
    members, span = [design.predictors[i] for i in effect.predictors], design.variables[name]
    is_interaction = len(members) > 1
    label = " × ".join(map(words.predictor, members))
    if is_interaction:
        label = words.labels.get(name, label)
    if any(map(_is_curve, members)):
        used = set(columns_used(members[0]))
        n_uses = sum(set(columns_used(each)) == used for each in design.predictors)
        is_alone = not is_interaction and len(used) == n_uses == 1
        return Variable(used.pop() if is_alone else name, label, (), span, is_interaction)
    # Names may hold colons themselves, so a term is split by the names that it can be made of.
    choices = ("|".join(map(re.escape, member.names)) for member in members)
    pattern = re.compile(f"({'):('.join(choices)})") if is_interaction else None

    def row(term: str, column: int | None) -> Row:
        match = pattern.fullmatch(term) if pattern else None
        parts = zip(members, match.groups() if match else [term], strict=True)
        levels = " × ".join(words.level(p, part) for p, part in parts if part != p.name)
        return Row(term, levels and words.labels.get(term, levels), column)

    rows = [row(design.terms[j], j) for j in span]
    if effect.contrasts and not is_interaction:
        rows.insert(0, row(members[0].names[0], None))
    return Variable(name, label, tuple(rows), span, is_interaction)


def _is_curve(predictor: Predictor) -> bool:
    return isinstance(predictor, Numeric) and predictor.basis is not None
