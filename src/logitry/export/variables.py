"""The predictors of a formula as nodes, and the conditions under which a row has a prediction."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import factorial, inf, log

import numpy as np

from logitry.data.encoding.bases import Polynomial, Spline
from logitry.data.encoding.predictors import Factor, Features, Numeric, Predictor, Unknown, Vector
from logitry.data.encoding.schema import Schema
from logitry.data.formulas.bins import spell_number
from logitry.data.formulas.expressions import COMPARISONS, LOGIC, Expression
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.export.arithmetic import Arithmetic
from logitry.export.graph import Cells, Level, Node, apply, case, clip, constant

# Libraries differ in the last digits of these. A value that lay on an edge in training must stay on
# its side, so the edge gives way by this share.
_INEXACT = {"log", "log2", "log10", "log1p", "exp", "sin", "cos", "^"}
_SLACK = 1e-13
# The orders of magnitude that the powers within a basis may span.
_ORDERS = 250

# A node, with what it must be: "finite", "defined" (not NaN), "known", "binary" or "true".
Needs = dict[tuple[Node, str], None]


class Variables:
    def __init__(self, schema: Schema, unknown: Unknown, arithmetic: Arithmetic) -> None:
        self._schema, self._unknown, self._arithmetic = schema, unknown, arithmetic
        self._kinds, self._markers = schema.kinds(), schema.markers
        self._needs: Needs = {}
        self._column, self._entries = cache(self._read), cache(self._read_entries)

    def complete(self) -> list[Node]:
        """What a row must meet, for all that has been asked for."""
        return [_condition(*need) for need in self._needs]

    def number(self, name: str) -> Node:
        return self._must_be("finite", self._column(name))

    def key(self, name: str) -> Node:
        """A column of any type, as it stands. So its gaps are known by their spelling."""
        markers = ["NaN", "nan", *map(str, self._markers), *map(spell_number, self._markers)]
        self._must_be("known", _without(Node("text", value=name), markers).named(f"{name} as text"))
        return Node("copy", value=name, name=name)

    def of(self, predictor: Predictor) -> list[Node]:
        """The level of a factor, or else a number for each of the predictor's terms."""
        if isinstance(predictor, Features):
            raise InputError(
                f"Cannot export {predictor.name!r}: a column of sparse features has no form in SQL "
                "or ONNX. Fit on ordinary columns, or on a column of lists."
            )
        if isinstance(predictor, Factor):
            return [self._factor(predictor).named(f"level of {predictor.name}")]
        if isinstance(predictor, Vector):
            return self._vector(predictor)
        x = self._numeric(predictor)
        if isinstance(predictor.basis, Spline):
            curves = _spline(predictor.basis, x, predictor.name, self._arithmetic)
        elif predictor.basis:
            curves = _polynomial(predictor.basis, x, predictor.names, self._arithmetic)
        else:
            curves = [x]
        return list(map(Node.named, curves, predictor.names))

    def _must_be(self, what: str, x: Node) -> Node:
        if not x.is_constant:
            self._needs[x, what] = None
        return x

    def _read(self, name: str) -> Node:
        if self._kinds[name] == "boolean":
            return Node("boolean", value=name, name=name)
        return _without(Node("number", value=name), self._markers).named(name)

    def _read_entries(self, name: str) -> list[Node]:
        vector = self._schema.design.vectors[name]
        length = Node("length", value=(name, vector.width, 0), name=f"length of {name}")
        self._must_be("true", apply("any", apply("missing", length), length.equals(vector.width)))
        places = enumerate(vector.names)
        return [Node("entry", value=(name, vector.width, k), name=entry) for k, entry in places]

    def _vector(self, vector: Vector) -> list[Node]:
        entries = self._entries(vector.name)
        if vector.fill is not None:
            pairs = zip(entries, vector.fill, strict=True)
            entries = [case(apply("missing", x), c, x).named(f"{x.name}, filled") for x, c in pairs]
        return [self._must_be("finite", x) for x in entries]

    def _gap(self, names: Sequence[str]) -> Node:
        lists = self._schema.design.vectors
        cells = [x for n in names for x in (self._entries(n) if n in lists else [self._column(n)])]
        return apply("any", *(apply("missing", x) for x in cells))

    def _numeric(self, numeric: Numeric) -> Node:
        expression = numeric.expression
        if numeric.is_flag:
            return apply("flag", self._gap(expression.columns))
        return self._computed(expression, numeric.fill)

    def _computed(self, expression: Expression, fill: float | None) -> Node:
        """A finite number. With a `fill`, a row that misses a column needs nothing else."""
        if fill is None:
            return self._must_be("finite", self._value(expression).named(str(expression)))
        needs, self._needs = self._needs, {}
        x = self._value(expression)
        own, self._needs = self.complete(), needs
        if expression.column is None:
            self._must_be("true", apply("any", self._gap(expression.columns), apply("all", *own)))
        filled = case(self._gap(expression.columns), fill, x).named(f"{expression}, filled")
        return self._must_be("finite", filled)

    def _factor(self, factor: Factor) -> Node:
        levels = [Level(code, str(label)) for code, label in enumerate(factor.labels)]
        known = dict(zip(factor.levels, levels, strict=False))
        other = None if factor.unseen is None else levels[factor.unseen]
        expression = factor.expression or Expression.of_column(factor.column)
        if factor.expression is None and self._kinds[factor.column] not in ("number", "boolean"):
            x = self._text(factor)
            words = {str(label): level for label, level in known.items()}
            typed = {_as_typed(word): level for word, level in words.items()}
            level = Node("match", (x, constant(other)), typed | words)
            gap = apply("missing", x)
            if factor.missing is None and (other or self._unknown == "ignore"):
                self._must_be("known", x)
        else:
            inner = expression.arguments[0] if expression.operation == "cut" else expression
            x = self._computed(inner, None if factor.missing is None else 0.0)
            gap, slack = self._gap(expression.columns), _slack(inner)
            if expression.operation == "cut":
                bins = expression.value
                found = [known.get(name, other) for name in bins.of(np.empty(0)).levels]
                tests = [_compare("<=" if bins.right else "<", x, e, slack) for e in bins.breaks]
                level = _first(tests, found)
            elif slack and not expression.is_logical:
                tests = [_compare("==", x, float(label), slack) for label in known]
                level = _first(tests, [*known.values(), other])
            else:
                level = Node("match", (x, constant(other)), {float(k): v for k, v in known.items()})
        if factor.missing is not None:
            level = case(gap, levels[factor.missing], level)
        level = level.named(f"level of {factor.name}")
        return self._must_be("known", level) if not other and self._unknown == "error" else level

    def _text(self, factor: Factor) -> Node:
        markers = []
        if factor.unseen is not None or factor.takes_gaps or self._unknown == "ignore":
            labels = set(map(str, factor.levels + factor.rare))
            markers = sorted(self._schema.text_markers - labels)
        return _without(Node("text", value=factor.column), markers).named(factor.column)

    def _value(self, expression: Expression) -> Node:
        operation, parts, do = expression.operation, expression.arguments, self._arithmetic
        if expression.column is not None:
            return self.number(expression.column)
        if not expression.columns:
            with np.errstate(all="ignore"):
                return constant(expression._value(Table({}, range(1))))
        if operation == "I":
            return self._value(parts[0])
        if expression.is_logical:
            return apply("flag", self._truth(expression))
        if operation == "clip":
            return clip(self._defined(parts[0]), *(self._value(part).value for part in parts[1:]))
        if operation == "^":
            return do.power(*map(self._defined, parts))
        x, *others = map(self._value, parts)
        if operation in ("+", "-"):
            return do.add(x, others[0], operation)
        if operation in ("*", "/"):
            return (do.multiply if operation == "*" else do.divide)(x, others[0])
        if operation == "negate":
            return -x
        if operation == "log1p":  # Kahan's correction for the rounding of 1 + x.
            u = x + 1
            rounded = do.function("ln", u)
            return case(u.equals(1), x, abs(x) < 1, rounded * (x / (u - 1)), rounded)
        if operation in ("log2", "log10"):
            return do.function("ln", x) / log(int(operation.removeprefix("log")))
        return do.function("ln" if operation == "log" else operation, x)

    def _defined(self, expression: Expression) -> Node:
        """For the operations that would hide a NaN."""
        x = self._value(expression)
        return x if expression.column is not None else self._must_be("defined", x)

    def _truth(self, expression: Expression) -> Node:
        operation, parts = expression.operation, expression.arguments
        if operation in LOGIC:
            return apply("all" if operation == "&" else "any", *map(self._truth, parts))
        if operation == "I":
            return self._truth(parts[0])
        if operation not in COMPARISONS:
            return self._must_be("binary", self._value(expression)).equals(1)
        x, y = map(self._defined, parts)
        if x.is_constant:
            x, y, operation = y, x, operation.translate(str.maketrans("<>", "><"))
        return _compare(operation, x, y.value if y.is_constant else y, _slack(expression))


def _condition(x: Node, what: str) -> Node:
    if what == "binary":
        return apply("any", x.equals(0), x.equals(1))
    if what in ("finite", "defined"):  # To a database, NaN is greater than infinity.
        return abs(x) < inf if what == "finite" else abs(x) <= inf
    return x if what == "true" else apply(what, x)


def _as_typed(label: str) -> str:
    """How an engine spells a label that it holds as a timestamp, or, as DuckDB may, a boolean."""
    if found := re.fullmatch(r"(\d{4}-\d\d-\d\d)(?:T([\d:]{8}(?:\.\d+?)?)0*)?", label):
        return f"{found[1]} {found[2] or '00:00:00'}"
    return {"yes": "true", "no": "false"}.get(label.lower(), label)


def _without(x: Node, markers: Sequence[str | float]) -> Node:
    return Node("without", (x,), markers) if markers else x


def _first(tests: list[Node], levels: list[Level | None]) -> Node:
    """The level of the first test that holds, or else the last level."""
    return case(*(each for pair in zip(tests, levels, strict=False) for each in pair), levels[-1])


def _slack(expression: Expression) -> float:
    own = _SLACK if expression.operation in _INEXACT else 0.0
    return max([own, *map(_slack, expression.arguments)])


def _compare(operation: str, x: Node, y: Node | float, slack: float) -> Node:
    if isinstance(y, Node) or not slack or abs(y) in (0, inf):
        return apply({"==": "=", "!=": "<>"}.get(operation, operation), x, y)
    low, high = y - slack * abs(y), y + slack * abs(y)
    if operation == "==":
        return apply("all", apply(">=", x, low), x <= high)
    if operation == "!=":
        return apply("any", x < low, x > high)
    return apply(operation, x, low if operation in ("<", ">=") else high)


def _polynomial(basis: Polynomial, x: Node, names: list[str], do: Arithmetic) -> list[Node]:
    if not basis.norms:
        return [x, *(do.power(x, constant(k)) for k in range(2, basis.degree + 1))]
    spread = min(basis.norms[1:])
    reach = max(map(abs, basis.centres)) + spread * 10 ** (_ORDERS / basis.degree)
    x = do.confined(x, 1e-20 * spread, min(reach, 1e300))
    curves = [constant(1 / basis.norms[0])]
    for name, centre, (before, after) in zip(
        names, basis.centres, pairwise(basis.norms), strict=True
    ):
        curve = (x - centre) / after * curves[-1]
        curves.append((curve - curves[-2] * (before / after) if curves[1:] else curve).named(name))
    return curves[1:]


def _spline(basis: Spline, x: Node, name: str, do: Arithmetic) -> list[Node]:
    """Each curve is a polynomial in t, the distance from the nearest knot in half-intervals."""
    knots = np.unique([*basis.boundary, *basis.knots])
    halves = np.diff(knots) / 2
    edges = np.sort([*knots[1:-1], *(knots[:-1] + halves)])
    origins, steps = knots.repeat(2)[1:-1], np.outer(halves, [1, -1]).ravel()
    codes, labels = np.arange(len(steps)), [f"{k + 1}" for k in range(len(steps))]
    levels: list[Level | None] = list(map(Level, codes.tolist(), labels))
    piece = _first([x < edge for edge in edges], levels).named(f"piece of {name}")

    def by_piece(numbers: list[Node], coefficients: np.ndarray) -> Node:
        return Node("effect", (piece, *numbers), Cells([labels], codes[:, None], coefficients))

    one, span, least = constant(1), 10 ** (_ORDERS / basis.degree), float(halves.min())
    sizes = 1e-30 * least, min(1e280 * least, 1e300)
    inside = clip(x, *basis.boundary).named(f"inside of {name}") if basis.natural else x
    origin = by_piece([one], origins[:, None]).named(f"knot of {name}")
    step = by_piece([one], steps[:, None]).named(f"step of {name}")
    t = (do.confined(inside - origin, *sizes) / step).named(f"t of {name}")
    t = do.confined(t, 1 / span, span)
    numbers = [one, t, *(apply("power", t, k) for k in range(2, basis.degree + 1))]
    series = np.zeros((basis.degree + 1 + 2 * basis.natural, len(steps), basis.width))
    for side, sign in enumerate((1, -1)):
        series[: len(numbers), side::2] = _taylor(basis, origins[side::2], halves, sign)
    if basis.natural:  # Straight beyond its boundary.
        beyond = do.confined((x - inside).named(f"beyond {name}"), *sizes)
        numbers += [clip(beyond, -inf, 0), clip(beyond, 0, inf)]
        series[-2, 0], series[-1, -1] = basis.curves(basis.boundary, nu=1)
    return [by_piece(numbers, each) for each in series.T]


def _taylor(basis: Spline, knots: np.ndarray, steps: np.ndarray, sign: int) -> list[np.ndarray]:
    """The series of the curves to one side of some knots, in those steps.

    About any other point, a curve that starts from zero at a knot would lose its small values.
    """
    # SciPy differentiates from the right, so the other side takes a mirror image. A power of two
    # scales exactly, and keeps the derivatives in range.
    curves, scale = basis.curves, 2 ** np.floor(np.log2(np.ptp(basis.boundary)))
    unit = curves.construct_fast(sign * curves.t[::sign] / scale, curves.c[::sign].copy(), curves.k)
    return [
        unit(sign * knots / scale, nu=k) * (steps[:, None] / scale) ** k / factorial(k)
        for k in range(basis.degree + 1)
    ]
