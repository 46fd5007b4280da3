"""The variables that a formula can mention: a column, arithmetic, `C()`, `poly`, `bs` or `ns`."""

from typing import Any, NamedTuple

from logitry.data.formulas.expressions import Expression, spell_number
from logitry.data.formulas.tokens import Tokens, read_call, read_expression, read_name, read_number
from logitry.data.tables.columns import as_label
from logitry.errors import suggestion

# The options of each function, in the order in which they may be given without names.
_OPTIONS = {
    "C": ("ref",),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "boundary"),
    "ns": ("df", "knots", "boundary"),
}
# What R and patsy call the same things.
_ALIASES = {
    "factor": "C",
    "as.factor": "C",
    "reference": "ref",
    "Boundary.knots": "boundary",
}
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}


class Mention(NamedTuple):
    """A variable as a formula asks for it, before any data has been seen."""

    expression: Expression
    function: str = ""
    options: tuple[tuple[str, Any], ...] = ()
    spelled_options: str = ""

    @staticmethod
    def of_column(name: str, *, categorical: bool = False) -> "Mention":
        return Mention(Expression.of_column(name), "C" if categorical else "")

    @property
    def name(self) -> str:
        if self.function in ("", "C"):
            column = self.expression.column
            return str(self.expression) if column is None else column
        return f"{self.function}({self.expression}{self.spelled_options})"


def read_mention(tokens: Tokens) -> Mention:
    function = tokens.function()
    if function is None:
        return Mention.of_column(read_name(tokens))
    function = _ALIASES.get(function, function)
    if function in _OPTIONS:
        mention = _read_with_options(tokens, function)
    else:
        mention = Mention(read_call(tokens, tuple(_OPTIONS)))
    if not mention.expression.columns:
        raise tokens.error(f"{mention.name} uses no column.")
    return mention


def _read_with_options(tokens: Tokens, function: str) -> Mention:
    tokens.next()
    tokens.expect("(")
    is_factor = function == "C"
    expression = Expression.of_column(read_name(tokens)) if is_factor else read_expression(tokens)
    options: dict[str, Any] = {}
    spelled = ""
    while tokens.accept(","):
        keyword = _read_keyword(tokens)
        free = [name for name in _OPTIONS[function] if name not in options]
        name = _ALIASES.get(keyword, keyword) if keyword else next(iter(free), "")
        if name not in free:
            raise tokens.error(
                f"{function}() takes only {', '.join(_OPTIONS[function])}, once each."
                + suggestion(name, free)
            )
        options[name] = _read_value(tokens)
        spelled += f", {name + '=' if keyword else ''}{_spell(options[name])}"
    tokens.expect(")")
    return Mention(expression, function, tuple(sorted(options.items())), spelled)


def _read_keyword(tokens: Tokens) -> str:
    if tokens.peek().kind != "name" or not tokens.at("=", ahead=1):
        return ""
    keyword = tokens.next().text
    tokens.expect("=")
    return keyword


def _read_value(tokens: Tokens) -> Any:
    """Read a number, a truth value, a level, or a list of numbers."""
    function = tokens.function()
    if function == "Treatment":
        tokens.next()
        tokens.expect("(")
        if _read_keyword(tokens) not in ("", "reference"):
            raise tokens.error("Treatment() takes only a reference level.")
        level = _read_scalar(tokens)
        tokens.expect(")")
        return level
    if function == "c":
        tokens.next()
    if opening := tokens.accept("(", "["):
        numbers = [read_number(tokens)]
        while tokens.accept(","):
            numbers.append(read_number(tokens))
        tokens.expect(")" if opening == "(" else "]")
        return tuple(numbers)
    return _read_scalar(tokens)


def _read_scalar(tokens: Tokens) -> Any:
    token = tokens.peek()
    if token.kind == "name":
        return _TRUTH.get(tokens.next().text, token.text)
    return tokens.next().text if token.kind in ("quoted", "text") else as_label(read_number(tokens))


def _spell(value: Any) -> str:
    return f"[{', '.join(map(spell_number, value))}]" if isinstance(value, tuple) else repr(value)
