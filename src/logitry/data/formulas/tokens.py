"""The words of a formula, and the arithmetic that may appear inside its function calls."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from logitry.data.formulas import foreign
from logitry.data.formulas.expressions import (
    COMPARISONS,
    FUNCTIONS,
    LOGIC,
    NAME,
    PRECEDENCE,
    Expression,
)
from logitry.errors import InputError, suggestion

MAX_LENGTH = 1_000_000
MAX_NESTING = 100

_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
       | (?P<name>{NAME})
       | (?P<quoted>`(?:[^`]|``)*+`)
       | (?P<text>"(?:[^"]|"")*+"|'(?:[^']|'')*+')
       | (?P<symbol>\*\*|[<>=!]=|&&|\|\||[-+*/:^~(),=.<>\[\]&|])
       | (?P<stray>\S)""",
    re.VERBOSE,
)
_SAME_SYMBOL = {"**": "^", "&&": "&", "||": "|"}
_INFINITY = [("name", text) for text in ("Inf", "inf", "np.inf")]
_QUOTE_IT = "Put a column name with unusual characters in backticks, as in `blood pressure`."


class Token(NamedTuple):
    kind: str
    text: str
    position: int


class Tokens:
    """A cursor over the tokens of a formula."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
        self._text = text
        end = Token("end", "", len(text))  # Twice, for a look ahead from the end.
        self._tokens = [*map(_token, _TOKEN.finditer(text)), end, end]
        self._symbols = [text if kind == "symbol" else None for kind, text, _ in self._tokens]
        self._index = 0
        self._nesting = 0
        self.in_outcome = False  # Only there can a column be compared with text.

    def peek(self) -> Token:
        return self._tokens[self._index]

    def next(self) -> Token:
        self._index += 1
        return self._tokens[self._index - 1]

    def at(self, *symbols: str, ahead: int = 0) -> bool:
        return self._symbols[self._index + ahead] in symbols

    def accept(self, *symbols: str) -> str | None:
        """Consume the next token if it is one of these symbols."""
        return self.next().text if self._symbols[self._index] in symbols else None

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(repr(symbol))

    def expect_end(self) -> None:
        if self.peek().kind != "end":
            raise self.unexpected("an operator")

    def function(self) -> str | None:
        """The name of the function that is called next, if one is."""
        is_call = self.at("(", ahead=1) and self.peek().kind == "name"
        return self.peek().text.removeprefix("np.") if is_call else None

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._nesting += 1
        self.check_nesting(self._nesting)
        yield
        self._nesting -= 1

    def check_nesting(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.error(
                f"It is nested deeper than the limit of {MAX_NESTING} brackets, or of "
                f"{MAX_NESTING // 2} operations inside a function."
            )

    def unexpected(self, wanted: str) -> InputError:
        token = self.peek()
        found = "the end" if token.kind == "end" else repr(token.text[:40])
        hint = f" {_QUOTE_IT}" if token.kind in ("name", "number", "stray") else ""
        if self.at(*COMPARISONS):
            hint = " A comparison goes inside I(...), as in I(age >= 65)."
        elif token.kind in ("stray", "symbol", "name") and token.text in foreign.SYMBOLS:
            hint = f" {foreign.SYMBOLS[token.text]} {_QUOTE_IT}"  # It may be part of a name.
        return self.error(f"Expected {wanted} but found {found}.{hint}")

    def error(self, problem: str) -> InputError:
        position = self.peek().position
        nearby = self._text[max(0, position - 30) : position + 30]
        return InputError(f"Bad formula at character {position + 1}, near {nearby!r}. {problem}")


def _token(match: re.Match[str]) -> Token:
    kind, text = match.lastgroup or "", match.group()
    if kind in ("quoted", "text"):
        text = text[1:-1].replace(text[0] * 2, text[0])
    elif kind == "symbol":
        text = _SAME_SYMBOL.get(text, text)
    return Token(kind, text, match.start())


def read_expression(tokens: Tokens, level: int = 1) -> Expression:
    """Read operands while the operators between them bind at least as tightly as `level`."""
    with tokens.nested():
        _refuse_compared_text(tokens)
        left = _read_operand(tokens)
        while tokens.peek().kind == "symbol" and PRECEDENCE.get(tokens.peek().text, 0) >= level:
            symbol = tokens.next().text
            takes_text = tokens.in_outcome and symbol in ("==", "!=") and left.column is not None
            if takes_text and tokens.peek().kind == "text":
                right = Expression("text", value=tokens.next().text)
            else:
                right = read_expression(tokens, PRECEDENCE[symbol] + (symbol != "^"))
            if symbol in LOGIC and not (left.columns and right.columns):
                raise tokens.error(
                    f"Each side of {symbol} must be a condition, as in x == 1 {symbol} z == 2."
                )
            left = Expression(symbol, (left, right))
            # Spelling may add a bracket per level, and the spelling must parse again.
            tokens.check_nesting(2 * left.depth)
        return left


def read_call(tokens: Tokens, other_functions: tuple[str, ...] = ()) -> Expression:
    """Read a call such as `log(x + 1)`."""
    name = tokens.function() or ""
    if name == "Q":
        tokens.next()
        tokens.expect("(")
        expression = Expression.of_column(read_name(tokens))
    elif name in (*FUNCTIONS, "clip", "scale"):
        tokens.next()
        tokens.expect("(")
        inner = read_expression(tokens)
        expression = Expression(name, (inner, *(_read_bounds(tokens) if name == "clip" else ())))
        tokens.check_nesting(2 * expression.depth)
        if name == "scale":
            _check_scale(tokens, inner)
    else:
        known = [*FUNCTIONS, "clip", "scale", *other_functions]
        if name in foreign.OUTERMOST:
            raise tokens.error(foreign.OUTERMOST[name])
        raise tokens.error(f"There is no function {name[:40]!r}.{_in_place_of(name, known)}")
    tokens.expect(")")
    return expression


def _read_bounds(tokens: Tokens) -> list[Expression]:
    """Read the rest of `clip(x, 0, 10)`, `clip(x, None, 10)` or `clip(x, high=10)`."""
    bounds, free = {"low": -math.inf, "high": math.inf}, ["low", "high"]
    usage = "Write clip(x, low, high) with low below high, or None for a side without a bound."
    while tokens.accept(","):
        name = read_keyword(tokens) or next(iter(free), "")
        if name not in free:
            raise tokens.error(usage)
        free.remove(name)
        if tokens.peek()[:2] in (("name", "None"), ("name", "NULL")):
            tokens.next()
        else:
            bounds[name] = read_number(tokens, or_infinity=True)
    if not bounds["low"] < bounds["high"] or all(map(math.isinf, bounds.values())):
        raise tokens.error(usage)
    return [Expression("number", value=bound) for bound in bounds.values()]


def _check_scale(tokens: Tokens, inner: Expression) -> None:
    if tokens.at(","):
        raise tokens.error("scale() takes no options. For a centre of your own, write I(x - 50).")
    if not inner.columns:
        raise tokens.error(f"scale({inner}) uses no column.")
    refuse_scale(tokens, inner, "scale()")


def refuse_scale(tokens: Tokens, expression: Expression, place: str) -> None:
    """One pass over the rows cannot learn a scale, and also what depends on that scale."""
    if scaled := next((each for each in expression.unlearned if each.operation == "scale"), None):
        raise tokens.error(
            f"scale() cannot be used in {place}. Use {scaled.arguments[0]} in its own units."
        )


def read_keyword(tokens: Tokens) -> str:
    if tokens.peek().kind not in ("name", "quoted", "text") or not tokens.at("=", ahead=1):
        return ""
    keyword = tokens.next().text
    tokens.expect("=")
    return keyword


def _in_place_of(function: str, known: list[str]) -> str:
    if advice := foreign.FUNCTIONS.get(function):
        return f" {advice}"
    # Short names all resemble each other, so only a likely slip of the finger is suggested.
    near = [name for name in known if name[0].casefold() == function[:1].casefold()]
    return suggestion(function, near) or f" The functions allowed here are {', '.join(known)}."


def read_name(tokens: Tokens) -> str:
    if tokens.function() == "Q":
        with tokens.nested():
            return read_call(tokens).value
    if tokens.peek().kind not in ("name", "quoted", "text"):
        raise tokens.unexpected("a column name")
    return tokens.next().text


def read_number(tokens: Tokens, or_infinity: bool = False) -> float:
    sign = -1 if tokens.accept("-") else 1
    if or_infinity and tokens.peek()[:2] in _INFINITY:
        tokens.next()
        return sign * math.inf
    if tokens.peek().kind != "number" or not math.isfinite(float(tokens.peek().text)):
        raise tokens.unexpected("a finite number")
    return sign * float(tokens.next().text)


def _refuse_compared_text(tokens: Tokens) -> None:
    """Elsewhere quotes name a column. In `job == "nurse"` they would be taken for one too."""
    token = tokens.peek()
    if token.kind == "text" and any(tokens.at(*COMPARISONS, ahead=side) for side in (-1, 1)):
        raise tokens.error(
            f"Only numbers can be compared, not the text {token.text[:40]!r}. Use the column of "
            "labels itself, which gives each level a term, or add a true/false column to the data. "
            "Only an outcome can test a label, as in I(status == 'dead') ~ age. "
            "To compare with a column of this name, put it in backticks."
        )


def _read_operand(tokens: Tokens) -> Expression:
    if tokens.accept("-"):
        return Expression("negate", (read_expression(tokens, PRECEDENCE["negate"]),))
    if tokens.accept("("):
        inner = read_expression(tokens)
        tokens.expect(")")
        return inner
    if tokens.function():
        return read_call(tokens)
    if tokens.peek().kind == "number":
        return Expression("number", value=read_number(tokens))
    return Expression.of_column(read_name(tokens))
