"""Formulas give R's columns, and nothing else."""

from itertools import product

import numpy as np
import pytest

import logitry
from logitry.data.encoding.bases import MAX_DISTINCT, Distribution
from logitry.data.formulas.calls import parse_expression
from logitry.data.formulas.formula import parse_formula
from logitry.data.learning.census import Census
from logitry.data.learning.learn import learn_schema
from logitry.data.learning.request import Request
from logitry.data.tables.table import as_table

# predict(basis, c(-1, 2, 7.25, 11)) in R 4.2, with the basis built on KNOWN_X.
KNOWN_X = [0.3, 1.2, 1.9, 2.4, 2.4, 3.8, 4.1, 5.7, 6.6, 8.0, 9.5]
R_BASES = {
    "poly(x, 3)": [
        [-0.555591477336, 1.08862386961, -1.88715759412],
        [-0.23336794918, -0.00865851472713, 0.236278224589],
        [0.330523225094, -0.10897312695, -0.420206139962],
        [0.733302635289, 1.23750050876, 2.17517682868],
    ],
    "bs(x, df=5)": [
        [-3.88665925195, 0.66599150491, -0.0233663745427, 0, 0],
        [0.472447846909, 0.468388835949, 0.0522526163533, 0, 0],
        [0, 0.0402419744218, 0.315811574348, 0.532821906396, 0.111124544834],
        [0, -0.0119235479768, 0.272081671482, -1.6995641317, 2.43940600819],
    ],
    "bs(x, knots=c(2, 6), degree=2)": [
        [-2.28859345596, 0.174406604747, 0, 0],
        [0.701754385965, 0.298245614035, 0, 0],
        [0, 0.192857142857, 0.679591836735, 0.127551020408],
        [0, 0.0857142857143, -1.12653061224, 2.04081632653],
    ],
    "bs(x, df=3, degree=1)": [
        [-0.619047619048, 0, 0],
        [0.809523809524, 0, 0],
        [0, 0.519230769231, 0.480769230769],
        [0, -0.346153846154, 1.34615384615],
    ],
    "ns(x, df=4)": [
        [0, 0.205924739262, -0.556304146366, 0.350379407103],
        [0.129703329703, -0.192583071157, 0.520261729543, -0.327678658386],
        [0.0811597223336, 0.496634224141, 0.27595248515, 0.146253568375],
        [0, -0.680412371134, 0.494845360825, 1.18556701031],
    ],
    "ns(x, 1)": [[-0.113295526463], [0.148155688451], [0.605695314552], [0.932509333194]],
    "ns(x, 2)": [
        [-0.240344958419, 0.148400913923],
        [0.300086838299, -0.175048407557],
        [0.505635490863, 0.249353423669],
        [0.171392613668, 1.19618711102],
    ],
    "ns(x, df=3, Boundary.knots=c(1, 8))": [
        [0.348492193148, -0.928162375809, 0.579670182661],
        [-0.129118535277, 0.418689614008, -0.261486450384],
        [0.106611589415, 0.369210675514, 0.520981066552],
        [-1.21818641345, 0.571209358583, 1.64697705486],
    ],
}
# colnames(model.matrix(...)) in R 4.2, in our spelling.
R_TERMS = {
    "a*b": ("a[q] b[s] b[t] a[q]:b[s] a[q]:b[t]"),
    "a:b": ("a[p]:b[r] a[q]:b[r] a[p]:b[s] a[q]:b[s] a[p]:b[t] a[q]:b[t]"),
    "a:b - 1": ("a[p]:b[r] a[q]:b[r] a[p]:b[s] a[q]:b[s] a[p]:b[t] a[q]:b[t]"),
    "a + a:b": ("a[q] a[p]:b[s] a[q]:b[s] a[p]:b[t] a[q]:b[t]"),
    "a/b": ("a[q] a[p]:b[s] a[q]:b[s] a[p]:b[t] a[q]:b[t]"),
    "x:a": ("x:a[p] x:a[q]"),
    "x + x:a": ("x x:a[q]"),
    "x*a + b": ("x a[q] b[s] b[t] x:a[q]"),
    "0 + a + b": ("a[p] a[q] b[s] b[t]"),
    "x + a - 1": ("x a[p] a[q]"),
    "(a + b + x)^2 - a:b": ("a[q] b[s] b[t] x a[q]:x b[s]:x b[t]:x"),
    "a*b*c": (
        "a[q] b[s] b[t] c[v] a[q]:b[s] a[q]:b[t] a[q]:c[v] b[s]:c[v] b[t]:c[v] "
        "a[q]:b[s]:c[v] a[q]:b[t]:c[v]"
    ),
    "b:a + a": ("a[q] b[s]:a[p] b[t]:a[p] b[s]:a[q] b[t]:a[q]"),
    "x:a + x:b": ("x:a[p] x:a[q] x:b[s] x:b[t]"),
    "a + x:z:b": ("a[q] x:z:b[r] x:z:b[s] x:z:b[t]"),
    "(a + b)/x": (
        "a[q] b[s] b[t] a[p]:b[r]:x a[q]:b[r]:x a[p]:b[s]:x a[q]:b[s]:x a[p]:b[t]:x a[q]:b[t]:x"
    ),
}


def grid():
    c, b, a = zip(*product("uv", "rst", "pq"), strict=True)
    x = np.arange(1.0, 13)
    return {"y": [0, 1] * 6, "a": a, "b": b, "c": c, "x": x, "z": np.sqrt(x)}


def design_of(terms, data, weights=None, penalised=False):
    request = Request(parse_formula(f"y ~ {terms}", list(data), [weights]), weights)
    census = Census.of(as_table(data), request)
    return learn_schema(census, request, lambda name, columns: penalised).design


def dense(design, data):
    return design.matrix(as_table(data)).to_dense()


@pytest.mark.parametrize("terms", R_TERMS)
def test_terms_are_coded_as_in_r(terms):
    data = grid()
    design = design_of(terms, data)
    assert design.terms == tuple(R_TERMS[terms].split())
    for name, column in zip(design.terms, dense(design, data).T, strict=True):
        parts = [
            np.equal(data[part[0]], part[2]) if "[" in part else data[part]
            for part in name.split(":")
        ]
        np.testing.assert_allclose(column, np.prod(parts, axis=0))


@pytest.mark.parametrize("call", R_BASES)
def test_bases_match_r_inside_and_outside_the_training_range(call):
    design = design_of(call, {"x": KNOWN_X, "y": [0, 1] * 5 + [0]})
    np.testing.assert_allclose(dense(design, {"x": [-1, 2, 7.25, 11]}), R_BASES[call], atol=1e-10)


@pytest.mark.parametrize("call", ["poly(x, 3)", "bs(x, df=6)", "ns(x, df=4)"])
def test_bases_treat_weights_as_repeats(call):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=40), "y": np.arange(40) % 2, "w": rng.integers(0, 4, 40)}
    repeated = {name: values.repeat(data["w"]) for name, values in data.items()}
    np.testing.assert_allclose(
        dense(design_of(call, data, "w"), data), dense(design_of(call, repeated), data), atol=1e-12
    )


def test_a_coarsened_distribution_does_not_depend_on_the_chunks():
    x = np.random.default_rng(0).normal(size=MAX_DISTINCT + 50_000)
    whole = Distribution.of(x, None)
    merged = Distribution.of(x[:1000], None) + Distribution.of(x[1000:], None)
    assert len(whole.values) <= MAX_DISTINCT
    np.testing.assert_array_equal(whole.values, merged.values)
    np.testing.assert_array_equal(whole.weights, merged.weights)
    shares = np.array([0.1, 0.6])
    np.testing.assert_allclose(
        whole.quantiles(shares, whole.low, whole.high), np.quantile(x, shares), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (". - a - b", ["c[v]", "x", "z"]),
        ("log(x) + np.sqrt(z+1)", ["log(x)", "sqrt(z + 1)"]),
        ("x + x^2 + I(x**3)", ["x", "I(x^2)", "I(x^3)"]),
        ("I((x+z)*2/z) + I(x > 3)", ["I((x + z) * 2/z)", "I(x > 3)"]),
        ("C(b, ref='t') + b:x", ["b[r]", "b[s]", "b[t]:x", "b[r]:x", "b[s]:x"]),
        ('C(b, Treatment(reference="s"))', ["b[r]", "b[t]"]),
        ("a + C(a) + a:a", ["a[q]"]),
        ("poly(x,2,raw=TRUE)", ["poly(x, 2, raw=True)[1]", "poly(x, 2, raw=True)[2]"]),
        ("1", []),
        ("-1 + a + 1", ["a[q]"]),
        ("x:z + x:a", ["x:z", "x:a[p]", "x:a[q]"]),
    ],
)
def test_spellings(terms, expected):
    assert list(design_of(terms, grid()).terms) == expected


def test_a_penalised_design_keeps_every_level():
    terms = design_of("a * c", grid(), penalised=True).terms
    assert " ".join(terms) == "a[p] a[q] c[u] c[v] a[p]:c[u] a[q]:c[u] a[p]:c[v] a[q]:c[v]"


def test_a_column_can_be_both_a_factor_and_a_number():
    data = {"y": [0, 1] * 3, "year": [1, 1, 2, 2, 3, 3], "t": [0, 1, 1, 0, 1, 1]}
    assert design_of(". + C(year)", data).terms == ("year[2]", "year[3]", "t")
    design = design_of("C(year) + year + year:t", data)
    assert list(design.variables) == ["C(year)", "year", "year:t"]


def test_quoted_names():
    data = {
        "y": [0, 1],
        "a b": [1, 2],
        "it`s": [3, 4],
        "x.1": [5, 6],
        "größe": [7, 9],
        "2+2": [1, 3],
    }
    design = design_of("`a b` + log(`it``s`) + x.1 + größe + Q('2+2')", data)
    assert design.terms == ("a b", "log(`it``s`)", "x.1", "größe", "2+2")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-x^2", -9), ("2^x^2", 512), ("x - 1 - 1", 1), ("x/2/3", 0.5), ("x^-1*6", 2), ("(-x)^2", 9)],
)
def test_arithmetic_has_the_usual_precedence_and_survives_spelling(text, expected):
    expression = parse_expression(text)
    assert expression.evaluate(as_table({"x": [3]})) == pytest.approx(expected)
    assert parse_expression(str(expression)) == expression


@pytest.mark.parametrize(
    "terms",
    [
        "x * a + z",
        "log(x) * z + sqrt(x):b + exp(x/9) + I(z^x/(1 + x)) + I(-abs(x - 20))",
        "log2(x) + log10(x) + log1p(x) + sin(x) + cos(x * z)",
        "poly(log(x), 3):a + poly(x, 2, raw=True) + x:ns(x, 3) + bs(x, 5):poly(z, 2)",
    ],
)
def test_derivatives_match_differences(terms):
    data, step = grid(), 1e-6
    design = design_of(terms, data)
    up, down = (dense(design, data | {"x": data["x"] + shift}) for shift in (step, -step))
    exact = design.derivative(as_table(data), "x").to_dense()
    np.testing.assert_allclose(exact, (up - down) / (2 * step), rtol=1e-6, atol=1e-7)


def test_names_follow_the_columns_of_a_basis_by_a_factor():
    data = grid()
    design = design_of("poly(x, 2, raw=True):a", data)
    column = dense(design, data)[:, design.terms.index("poly(x, 2, raw=True)[2]:a[p]")]
    np.testing.assert_allclose(column, data["x"] ** 2 * np.equal(data["a"], "p"))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("xx", "no column named 'xx'. Did you mean 'x'"),
        (". - nope", "no column named 'nope'"),
        ("x +", "found the end"),
        ("x z", "backticks"),
        ("2 * x", r"I\(\.\.\.\)"),
        ("lg(x)", "Did you mean 'log'"),
        ("__import__('os').system('true')", "no function '__import__'"),
        ("I(x.__class__)", "no column"),
        ("x + y", "cannot also be a predictor"),
        ("offset(x)", "offset="),
        ("log(a)", "must hold numbers, but holds text such as 'p'"),
        ("poly(x, 12)", "less than the number of distinct values"),
        ("poly(x, 2.5)", "whole number"),
        ("bs(x, df=2)", "df must be"),
        ("bs(x, knots=[50])", "strictly between 1 and 12"),
        ("bs(x, dff=4)", "Did you mean 'df'"),
        ("C(a, ref='z')", "has no level 'z'"),
        ("0", "nothing to fit"),
        ("(x - 1)", "outside the brackets"),
        ("(" * 500 + "x" + ")" * 500, "nested deeper"),
        ("I(" + "x+" * 5000 + "x)", "nested deeper"),
        ("I(" + "-" * 5000 + "x)", "nested deeper"),
        ("x+" * 600_000 + "x", "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_formulas_are_refused_with_the_cause(terms, message):
    with pytest.raises(logitry.InputError, match=message):
        dense(design_of(terms, grid()), grid())


@pytest.mark.parametrize("terms", [".^4", ".*.*.*.*.", "*".join(f"x{j}" for j in range(40))])
def test_expansion_is_limited(terms):
    with pytest.raises(logitry.InputError, match=r"limit|at most"):
        parse_formula(f"y ~ {terms}", ["y", *(f"x{j}" for j in range(100))])


def test_an_undefined_transform_names_the_row_and_value():
    data = {"y": [0, 1, 0], "x": [1.0, -2.0, 0.0]}
    with pytest.raises(logitry.InputError, match=r"log\(x\) .* row 2 .* 1 more, where x is -2"):
        dense(design_of("log(x)", data), data)


@pytest.mark.parametrize("term", ["I(log(x)^0)", "I(1^log(x))"])
def test_a_power_does_not_hide_an_undefined_value(term):
    rows = {"x": [2.0, -1.0, 3.0], "y": [0, 1, 0]}
    with pytest.raises(logitry.InputError, match=r"not a finite number.*x is -1"):
        dense(design_of(term, rows), rows)


def test_a_design_too_large_to_build_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    data = {name: rng.permutation(6000) for name in "xz"} | {"y": np.arange(6000) % 2}
    with pytest.raises(logitry.InputError, match="limit of 20,000,000 terms"):
        design_of("C(x):C(z)", data)
    with pytest.raises(logitry.InputError, match="limit of 10,000 curves"):
        design_of("bs(x, 200):bs(z, 200)", data)
    monkeypatch.setattr("logitry.data.encoding.products.free_memory", lambda: 10**8)
    with pytest.raises(logitry.InputError, match="do not fit in memory"):
        dense(design_of("bs(x, 90):bs(z, 90)", data), data)


@pytest.mark.parametrize(
    "term", ['I(a == "p")', "I('p' != a)", 'I(x * (a == "x"))', 'I(a > "2020-01-01")']
)
def test_a_comparison_with_text_is_refused_as_such(term):
    with pytest.raises(logitry.InputError, match="Only numbers can be compared, not the text"):
        parse_formula(f"y ~ {term}", ["y", "x", "a"])


def test_comparisons_take_columns_in_backticks_and_go_inside_a_call():
    assert parse_formula("y ~ I(x > `a b`)", ["y", "x", "a b"]).predictors == ["x", "a b"]
    with pytest.raises(logitry.InputError, match=r"comparison goes inside I\("):
        parse_formula("y ~ x > 3", ["y", "x"])


@pytest.mark.parametrize("power", ["-1", "-0"])
def test_a_negative_power_goes_inside_a_call(power):
    with pytest.raises(logitry.InputError, match="Write this power inside"):
        parse_formula(f"y ~ x^{power}", ["y", "x"])


def test_an_outcome_with_an_unusual_name_is_told_to_take_backticks():
    with pytest.raises(logitry.InputError, match="backticks"):
        parse_formula("Churned? ~ x", ["Churned?", "x"])
