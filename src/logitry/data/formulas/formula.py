"""R's formula algebra. A term is a set of variables, and each operator combines sets of terms.

    a + b    both            a:b    the product       a * b    a + b + a:b
    a - b    a without b     a / b  a + a:b           (a + b)^2    (a + b) * (a + b)

The empty term is the intercept.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from logitry.caching import cached_property
from logitry.data.formulas import foreign
from logitry.data.formulas.calls import Mention, read_mention
from logitry.data.formulas.expressions import COMPARISONS, Expression
from logitry.data.formulas.tokens import Tokens, read_number
from logitry.data.tables.table import require
from logitry.errors import InputError

MAX_INTERACTIONS = 20_000
MAX_ORDER = 10
# Terms handled in all, so that a long formula cannot take long by adding and removing them.
_MAX_WORK = 2_000_000

# Terms in order of appearance, each as the numbers of its variables. A dict is an ordered set.
_Terms = dict[frozenset[int], None]
_INTERCEPT: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Formula:
    """Main effects come first, then pairs, and so on, each group in the order written.

    `written` are the columns that the user named, rather than left to a dot or to `target=`.
    """

    outcome: Mention
    terms: tuple[tuple[Mention, ...], ...]
    intercept: bool = True
    written: frozenset[str] = frozenset()

    @cached_property
    def mentions(self) -> list[Mention]:
        return list(dict.fromkeys(mention for term in self.terms for mention in term))

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that the terms use."""
        names = (name for mention in self.mentions for name in mention.expression.columns)
        return list(dict.fromkeys(names))


def main_effects(outcome: str, predictors: Iterable[str]) -> Formula:
    """The formula in which each of some columns is a term."""
    terms = tuple((Mention.of_column(name),) for name in predictors)
    return Formula(Mention.of_column(outcome), terms)


def parse_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = ()) -> Formula:
    """Parse `outcome ~ terms`. A dot is every column but the outcome and the `reserved` ones."""
    return _parsed(text, tuple(columns), frozenset(reserved))


@lru_cache(maxsize=8)  # A bootstrap, or a fit for each group, repeats one formula on small data.
def _parsed(text: str, columns: tuple[str, ...], reserved: frozenset[str]) -> Formula:
    tokens = Tokens(text)
    if "~" not in text or tokens.at("~"):
        raise InputError(
            f"A formula needs the form 'outcome ~ predictors', unlike {text[:60]!r}. "
            "To predict one column from all the others, name it with target=."
        )
    outcome = _read_outcome(tokens)
    require([outcome.name], columns)
    tokens.expect("~")

    not_in_dot = {outcome.name, *reserved}
    parser = _Parser(tokens, [name for name in columns if name not in not_in_dot])
    terms = parser.sum({_INTERCEPT: None})
    tokens.expect_end()
    mentions = list(parser.numbers)
    require((name for mention in mentions for name in mention.expression.columns), columns)

    # `. + C(race)` asks for race as a category, not for race twice.
    categorical = {mention.name for mention in mentions if mention.function == "C"}
    for name in categorical & set(parser.dot):
        number = parser.numbers.get(Mention.of_column(name))
        if number is not None and number not in parser.written:
            mentions[number] = Mention.of_column(name, categorical=True)

    ordered = sorted((sorted(term) for term in terms if term), key=len)
    spelled = tuple(tuple(mentions[number] for number in term) for term in ordered)
    written = (name for number in parser.written for name in mentions[number].expression.columns)
    formula = Formula(outcome, spelled, _INTERCEPT in terms, frozenset(written))
    if outcome.name in formula.predictors:
        raise InputError(f"The outcome {outcome.name!r} cannot also be a predictor.")
    return formula


def _read_outcome(tokens: Tokens) -> Mention:
    computed = "To fit a comparison or other arithmetic, add it to the data as a new column."
    if tokens.at("("):
        raise tokens.error(f"The outcome must be a column. {computed}")
    outcome = read_mention(tokens)
    is_column = outcome.function in ("", "C") and outcome.expression.column is not None
    if outcome.function == "C" and outcome.options:
        advice = "Choose its reference with reference=."
    elif tokens.at("/") or tokens.peek()[:2] == ("stray", "|"):
        advice = foreign.TRIALS
    elif tokens.at("+"):
        advice = f"Fit one outcome at a time. {foreign.TRIALS}"
    elif not is_column or tokens.at(*COMPARISONS, "[", "*"):
        advice = computed
    else:
        return outcome
    raise tokens.error(f"The outcome must be a column. {advice}")


class _Parser:
    """Recursive descent, with one method per level of precedence."""

    def __init__(self, tokens: Tokens, dot: list[str]) -> None:
        self.tokens = tokens
        self.dot = dot
        self.numbers: dict[Mention, int] = {}
        self.written: set[int] = set()
        self._dot_terms: _Terms | None = None
        self._work = 0

    def sum(self, terms: _Terms) -> _Terms:
        sign = self.tokens.accept("+", "-") or "+"
        while sign:
            if self.tokens.peek().kind == "number" and float(self.tokens.peek().text) == 0:
                self.tokens.next()
                sign, operand = "-" if sign == "+" else "+", {_INTERCEPT: None}
            else:
                operand = self._product()
            self._spend(len(operand))
            for term in operand:
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            sign = self.tokens.accept("+", "-") or ""
        return self._checked(terms)

    def _bracketed(self) -> _Terms:
        with self.tokens.nested():
            terms = self.sum({_INTERCEPT: None})
        # Left alone, `(a - 1)` would lose its meaning when the brackets close.
        if _INTERCEPT not in terms:
            raise self.tokens.error("Remove the intercept outside the brackets.")
        del terms[_INTERCEPT]
        self.tokens.expect(")")
        return terms

    def _product(self) -> _Terms:
        left = self._interaction()
        while symbol := self.tokens.accept("*", "/"):
            right = self._interaction()
            if symbol == "*":
                left = left | right | self._cross(left, right)
            else:
                left = left | self._cross({_INTERCEPT.union(*left): None}, right)
            self._spend(len(left))
        return left

    def _interaction(self) -> _Terms:
        left = self._power()
        while self.tokens.accept(":"):
            left = self._cross(left, self._power())
        return left

    def _power(self) -> _Terms:
        if self.tokens.accept("("):
            base = self._bracketed()
        elif self.tokens.accept("."):
            base = self._dot()
        elif self.tokens.peek().kind == "number":
            if float(self.tokens.peek().text) != 1:
                raise self.tokens.unexpected("a term (arithmetic goes inside I(...))")
            self.tokens.next()
            return {_INTERCEPT: None}
        else:
            return self._variable()
        if not self.tokens.accept("^"):
            return base
        order = read_number(self.tokens)
        if order not in range(1, MAX_ORDER + 1):
            raise self.tokens.error(f"A group can be raised to a whole power up to {MAX_ORDER}.")
        terms = base
        for _ in range(int(order) - 1):
            terms = terms | self._cross(terms, base)
        return terms

    def _variable(self) -> _Terms:
        mention = read_mention(self.tokens)
        # R reads `x^2` as `x` crossed with itself, which is `x`. Nobody means that.
        if self.tokens.accept("^"):
            is_negative, power = self.tokens.at("-"), read_number(self.tokens)
            if mention.function or is_negative:
                raise self.tokens.error("Write this power inside I(...).")
            self.tokens.check_nesting(2 * (mention.expression.depth + 2))
            raised = Expression("^", (mention.expression, Expression("number", value=power)))
            mention = Mention(Expression("I", (raised,)))
        number = self._number(mention)
        self.written.add(number)
        return {frozenset([number]): None}

    def _dot(self) -> _Terms:
        if self._dot_terms is None:
            numbers = (self._number(Mention.of_column(name)) for name in self.dot)
            self._dot_terms = {frozenset([number]): None for number in numbers}
        return self._dot_terms

    def _number(self, mention: Mention) -> int:
        return self.numbers.setdefault(mention, len(self.numbers))

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        return self._checked(dict.fromkeys(one | other for one in left for other in right))

    def _checked(self, terms: _Terms) -> _Terms:
        orders = [len(term) for term in terms if len(term) > 1]
        if len(orders) > MAX_INTERACTIONS:
            raise self.tokens.error(
                f"It expands past the limit of {MAX_INTERACTIONS:,} interactions."
            )
        if max(orders, default=0) > MAX_ORDER:
            raise self.tokens.error(f"An interaction can have at most {MAX_ORDER} variables.")
        return terms

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise self.tokens.error(f"Expanding it passes the limit of {_MAX_WORK:,} steps.")
