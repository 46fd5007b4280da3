"""From the variables of a row to its class and probabilities, for each family."""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from logitry.data.encoding.design import Design
from logitry.data.encoding.predictors import Unknown, checked
from logitry.export.arithmetic import Arithmetic
from logitry.export.graph import Cells, Level, Node, apply, case, clip, constant
from logitry.export.variables import Variables
from logitry.fitted.fitted import Fitted

# Log-odds are held within this, where no product of chances can yet underflow.
_CERTAIN = 650


class Scoring(NamedTuple):
    """All are gaps in a row that the model would leave without a prediction, or would refuse."""

    prediction: Node
    probabilities: list[Node]


def describe(model: Fitted, unknown: Unknown, arithmetic: Arithmetic) -> Scoring:
    schema = model.schema
    variables = Variables(schema, checked(unknown), arithmetic)
    scores = _Scores(model, variables, arithmetic).all()
    within = None if schema.within is None else variables.key(schema.within)
    sound = [abs(score) < inf for score in scores]
    if complete := variables.complete():
        sound.insert(0, apply("all", *complete).named("is complete"))
    is_sound = apply("all", *sound)
    scores = [case(is_sound, score).named(f"checked {score.name}") for score in scores]
    classes = list(map(Level, range(len(model.classes)), model.classes))
    if within:
        return _conditional(scores[0], within, classes)
    if len(classes) == 2:
        return _binary(scores[0], classes)
    if schema.ordered:
        return _ordinal(scores[0], model.intercept, classes)
    return _softmax(scores, classes)


def _binary(score: Node, classes: list[Level]) -> Scoring:
    odds = clip(score, -_CERTAIN, _CERTAIN).named("log-odds")
    prediction = case(odds <= 0, classes[0], odds > 0, classes[1])
    return Scoring(prediction, [_against(odds), _against(-odds)])


def _softmax(scores: list[Node], classes: list[Level]) -> Scoring:
    top = apply("greatest", *scores).named("top score")
    pairs = zip(scores, classes, strict=True)
    shares = [_share(score, top).named(f"share of {each.label}") for score, each in pairs]
    total = apply("sum", *shares).named("total")
    return Scoring(_likeliest(scores, top, classes), [share / total for share in shares])


def _ordinal(score: Node, intercepts: np.ndarray, classes: list[Level]) -> Scoring:
    """The chance of passing one cut but not the next, as a product in which nothing cancels."""
    odds = [
        clip(score + intercept, -_CERTAIN, _CERTAIN).named(f"log-odds above {each.label}")
        for intercept, each in zip(intercepts, classes, strict=False)
    ]
    widths = -np.expm1(np.diff(intercepts))
    between = [
        _against(-passed) * _against(ahead) * width
        for passed, ahead, width in zip(odds, odds[1:], widths, strict=False)
    ]
    chances = [_against(odds[0]), *between, _against(-odds[-1])]
    chances = [x.named(f"chance of {each.label}") for x, each in zip(chances, classes, strict=True)]
    top = apply("greatest", *chances).named("top chance")
    return Scoring(_likeliest(chances, top, classes), chances)


def _conditional(score: Node, within: Node, classes: list[Level]) -> Scoring:
    top = apply("set max", score, within).named("top score of the set")
    share = _share(score, top).named("share")
    total = apply("set sum", share, within).named("total of the set")
    prediction = case(score < top, classes[0], score.equals(top), classes[1])
    return Scoring(prediction, [(total - share) / total, share / total])


def _against(odds: Node) -> Node:
    """The chance that an event of these log-odds does not happen."""
    return apply("/", 1, apply("+", 1, apply("exp", odds)))


def _share(score: Node, top: Node) -> Node:
    return case(score - top < -_CERTAIN, 0, apply("exp", score - top))


def _likeliest(values: list[Node], top: Node, classes: list[Level]) -> Node:
    pairs = zip(values, classes, strict=True)
    return case(*(part for value, each in pairs for part in (value.equals(top), each)))


class _Factors(NamedTuple):
    """The factors of an effect, and their codes in each combination of levels that has terms."""

    levels: list[Node]
    labels: list[list[str]]
    codes: np.ndarray

    def effect(self, numbers: list[Node], table: np.ndarray) -> Node:
        return Node("effect", (*self.levels, *numbers), Cells(self.labels, self.codes, table))


# The curves of each number in an effect, its coefficients in each score, and its factors.
_Effect = tuple[list[list[Node]], np.ndarray, _Factors | None]


class _Scores:
    """The activations. An ordinal model of several cuts has one, without an intercept."""

    def __init__(self, model: Fitted, variables: Variables, arithmetic: Arithmetic) -> None:
        self._model, self._variables, self._do = model, variables, arithmetic
        self._confined = cache(arithmetic.confined)

    def all(self) -> list[Node]:
        model = self._model
        has_cuts = model.schema.ordered and len(model.classes) > 2
        # The terms without a factor are one effect, after the intercept.
        numbers, columns = [constant(1)], [np.zeros(1) if has_cuts else model.intercept]
        effects: list[list[Node]] = []
        for members, coef, factors in (*self._effects(), *self._offsets()):
            curves = self._products(members, coef)
            if factors:
                tables = coef.reshape(len(coef), len(curves), -1).transpose(0, 2, 1)
                effects.append([factors.effect(curves, table) for table in tables])
            else:
                numbers += curves
                columns += list(coef.T)
        plain = _Factors([], [], np.zeros((1, 0), int))
        effects.insert(0, [plain.effect(numbers, row[None]) for row in np.transpose(columns)])
        names = [f"score of {label}" for label in model.classes]
        scores = zip(names if len(model.coef) > 1 else ["score"], *effects, strict=True)
        return [Node("sum", tuple(parts), name=name) for name, *parts in scores]

    def _effects(self) -> Iterator[_Effect]:
        design, coef = self._model.schema.design, self._model.coef
        if not isinstance(design, Design):
            for k, name in enumerate(design.terms):
                yield [[self._variables.number(name)]], coef[:, k : k + 1], None
            return
        nodes = {id(each): self._variables.of(each) for each in design.predictors}
        for each, span in zip(design.products, design.variables.values(), strict=True):
            levels = [nodes[id(factor)][0] for factor, _ in each.factors]
            labels = [list(map(str, factor.labels)) for factor, _ in each.factors]
            yield (
                [nodes[id(member)] for member in each.numbers],
                coef[:, span.start : span.stop],
                _Factors(levels, labels, each.codes()) if levels else None,
            )

    def _offsets(self) -> Iterator[_Effect]:
        names, n_classes = self._model.schema.offset, len(self._model.classes)
        shares = np.eye(n_classes) if len(names) > 1 else np.sign([range(n_classes)])
        if len(self._model.coef) == 1:
            shares = shares[:, 1:2] - shares[:, :1]
        for name, share in zip(names, shares, strict=False):
            yield [[self._variables.number(name)]], share[:, None], None

    def _products(self, members: list[list[Node]], coef: np.ndarray) -> list[Node]:
        """Each product of one curve from every member, the first varying fastest."""
        # No product with a coefficient may underflow, nor the sum of them all overflow.
        sizes, n_terms = np.abs(coef[coef != 0]).tolist(), self._model.coef.shape[1] + 3
        tiny = max(1e-290, 1e-320 / min(sizes, default=1))
        huge = min(1e301, 1e307 / n_terms / max(sizes, default=1))
        if len(members) < 2:
            return [self._confined(x, tiny, huge) for x in members[0]] if members else [constant(1)]
        return [
            self._do.multiply(reduce(self._do.multiply, others[::-1]), last, tiny, huge)
            for last, *others in product(*members[::-1])
        ]
