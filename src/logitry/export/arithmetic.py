"""NumPy's arithmetic on engines that raise an error where it would give 0, infinity or NaN.

One such row must not fail a whole query. Nor can an infinity simply become a gap, because
`clip(debt / income, 0, 10)` is 10 where there is no income.
"""

from math import inf, sqrt

from logitry.export.graph import Node, apply, case

TINY, HUGE = 5e-324, 1e308


class Arithmetic:
    """For an engine that follows IEEE 754, as ONNX does."""

    def function(self, name: str, x: Node) -> Node:
        if name == "cos":  # ONNX Runtime 1.23 has none for doubles.
            half = apply("sin", x / 2)
            return apply("-", 1, half * half * 2)
        return apply(name, x)

    def add(self, x: Node, y: Node, operation: str = "+") -> Node:
        return apply(operation, x, y)

    def multiply(self, x: Node, y: Node, tiny: float = TINY, huge: float = HUGE) -> Node:
        """The product, `confined`."""
        return x * y

    def divide(self, x: Node, y: Node) -> Node:
        return x / y

    def power(self, x: Node, y: Node) -> Node:
        return apply("power", x, y)

    def confined(self, x: Node, tiny: float, huge: float) -> Node:
        """A value that is 0, infinite or of a size between these, where the engine needs that."""
        return x


class WithinDomains(Arithmetic):
    """For an engine that refuses the logarithm of 0 or a division by it, or makes it NULL."""

    def function(self, name: str, x: Node) -> Node:
        result = apply(name, x)
        if name == "ln":
            return case(x > 0, result, x.equals(0), -inf)
        if name == "sqrt":
            return case(apply(">=", x, 0), result)
        return case(abs(x) < inf, result) if name in ("sin", "cos") else result

    def divide(self, x: Node, y: Node) -> Node:
        if y.is_constant and y.value:
            return self.confined(x, TINY * abs(y.value), HUGE * abs(y.value)) / y
        # Only ATAN2 tells the sign of a zero.
        return case(y.equals(0), x * inf * apply("atan2", y, -1), *self._quotient(x, y))

    def _quotient(self, x: Node, y: Node) -> tuple[Node, ...]:
        return (x / y,)


class WithinRange(WithinDomains):
    """For PostgreSQL, which also refuses a result that is too large or too small for a double.

    It does compute with infinities, so a value saturates before it can overflow.
    """

    def function(self, name: str, x: Node) -> Node:
        if name == "exp":
            return case(x < -745, 0, x < 709.78, apply(name, x), x * inf)
        return super().function(name, x)

    def add(self, x: Node, y: Node, operation: str = "+") -> Node:
        if any(each.is_constant and abs(each.value) < 1e290 for each in (x, y)):
            return apply(operation, x, y)  # Beside the largest double, this is rounded away.
        return apply(operation, self.confined(x, 0, HUGE / 2), self.confined(y, 0, HUGE / 2))

    def multiply(self, x: Node, y: Node, tiny: float = TINY, huge: float = HUGE) -> Node:
        if x.is_constant or y.is_constant:
            factor, other = (x, y) if x.is_constant else (y, x)
            size = abs(factor.value) or 1
            return factor * self.confined(other, tiny / size, huge / size)

        def root() -> Node:  # Of the product's size, which is always in range.
            return apply("sqrt", abs(x)) * apply("sqrt", abs(y))

        return case(root() < sqrt(tiny), x * 0 * y, root() < sqrt(huge), x * y, x * inf * y)

    def _quotient(self, x: Node, y: Node) -> tuple[Node, ...]:
        orders = abs(apply("ln", abs(x)) - apply("ln", abs(y)))
        beyond = case(abs(x) < abs(y), 0, inf) * apply("sign", x) * apply("sign", y)
        return x.equals(0), x / y, orders < 709, x / y, beyond

    def power(self, x: Node, y: Node) -> Node:
        if y.is_constant and y.value >= 1 and y.value % 1 == 0:
            return apply(
                "power", self.confined(x, 1e-320 ** (1 / y.value), 1e307 ** (1 / y.value)), y
            )
        is_complex = apply("all", x < 0, apply("<>", y, apply("floor", y)))
        is_in_range = abs(y) < apply("/", 709, abs(apply("ln", abs(x))) + 1e-300)
        grows = apply("=", abs(x) > 1, y > 0)
        return case(
            *(is_complex, None),
            *(y.equals(0), 1),
            *(x.equals(0), case(y > 0, 0, inf)),
            *(apply("any", abs(x).equals(1), is_in_range), apply("power", x, y)),
            case(grows, inf, 0) * case(abs(y) < inf, apply("power", apply("sign", x), y), 1),
        )

    def confined(self, x: Node, tiny: float, huge: float) -> Node:
        if x.is_constant and (x.value == 0 or tiny <= abs(x.value) < huge):
            return x
        if x.operation == "flag" and tiny <= 1 < huge:
            return x
        small = (abs(x) < tiny, x * 0) if tiny else ()
        result = case(*small, abs(x) < huge, x, x * inf)
        return result if x.name is None else result.named(f"{x.name}, in range")
