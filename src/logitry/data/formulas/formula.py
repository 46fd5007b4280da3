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
from logitry.data.formulas.calls import Mention, is_call_with_options, read_mention
from logitry.data.formulas.expressions import Expression
from logitry.data.formulas.tokens import (
    Tokens,
    read_expression,
    read_keyword,
    read_number,
    refuse_scale,
)
from logitry.data.tables.columns import Label
from logitry.data.tables.table import require
from logitry.errors import InputError, listing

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
    tokens.in_outcome = True
    outcome, tokens.in_outcome = _read_outcome(tokens), False
    tokens.expect("~")
    require(outcome.expression.columns, columns)

    not_in_dot = {*outcome.expression.columns, *reserved}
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
    # Some of its columns may predict, as in `I(after > before) ~ before`.
    if set(outcome.expression.columns).issubset(formula.predictors):
        names = listing(outcome.expression.columns)
        raise InputError(f"The outcome {names} cannot also be a predictor.")
    return formula


def _read_outcome(tokens: Tokens) -> Mention:
    if tokens.function() == "cbind":
        outcome = Mention(_read_counts(tokens))
    else:
        is_call = is_call_with_options(tokens)
        outcome = read_mention(tokens) if is_call else Mention(read_expression(tokens))
    expression = outcome.expression
    refuse_scale(tokens, expression, "the outcome")
    is_trials = expression.operation == "|" and not any(p.is_logical for p in expression.arguments)
    if outcome.function not in ("", "C") or not expression.columns:
        problem = "The outcome must be a column, arithmetic on columns, or cbind() of counts."
    elif "min_count" in dict(outcome.options):
        problem = "min_count pools the levels of a predictor, and not the classes of the outcome."
    elif outcome.options:
        problem = "Choose the outcome's reference with reference=."
    elif expression.unlearned:
        problem = "The bins of an outcome need their edges, as in cut(score, [40, 70])."
    elif not outcome.function and (is_trials or expression.operation in ("+", "-", "*")):
        problem = f"Fit one outcome at a time, and put arithmetic inside I(...). {foreign.TRIALS}"
    else:
        return outcome
    raise tokens.error(problem)


def _read_counts(tokens: Tokens) -> Expression:
    """Read `cbind(k, n - k)`, or `cbind(low=a, middle=b + c, high=d)`."""
    tokens.next()
    tokens.expect("(")
    names, parts = [read_keyword(tokens)], [read_expression(tokens)]
    while tokens.accept(","):
        names.append(read_keyword(tokens))
        parts.append(read_expression(tokens))
    counts = Expression("cbind", tuple(parts), tuple(names))
    if len(parts) < 2 or not all(part.columns for part in parts):
        raise tokens.error(f"cbind() needs a column of counts for each class. {foreign.TRIALS}")
    if len(set(parts)) < len(parts) or len(counts_by_class(counts)) < len(parts):
        raise tokens.error("cbind() lists one class twice.")
    tokens.expect(")")
    return counts


def counts_by_class(counts: Expression) -> dict[Label, Expression]:
    """The arguments of `cbind`, reference first. Of two, the first is the success, as in R."""
    pairs = zip(counts.value, counts.arguments, strict=True)
    names: Sequence[Label] = [name or part.column or str(part) for name, part in pairs]
    if len(names) > 2:
        return dict(zip(names, counts.arguments, strict=True))
    names = names[::-1] if any(counts.value) else (0, 1)
    return dict(zip(names, counts.arguments[::-1], strict=True))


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
