"""A fit that is probably not the one meant says so, and ordinary data draws no remark."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitry
from logitry import DataWarning, InputError
from logitry.cli.console import as_flags
from logitry.data.learning.extents import Extent
from logitry.data.tables.columns import Numbers

N = 400


def table(**columns):
    rng = np.random.default_rng(0)
    return {"y": rng.integers(0, 2, N), "x": rng.normal(size=N).round(3)} | columns


def whole(low, high):
    return np.random.default_rng(1).integers(low, high + 1, N)


def spoiled(values, *strays):
    """Some values, with the strays spread among them."""
    values = list(np.asarray(values).tolist())
    for place, stray in enumerate(strays):
        values[7 + 13 * place] = stray
    return values


def notices(data, formula=None, **options):
    """What a fit says about its data."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        logitry.fit(data, formula, **({} if formula else {"target": "y"}), **options)
    return [str(each.message) for each in caught if each.category is DataWarning]


ANSWERS = np.array(["no", "yes"])[whole(0, 1)]
SUCCESSES = np.random.default_rng(2).binomial(6, 0.5, N)
TICKETS = [f"PC {k % 300}" for k in range(N)]
DECKS = [None if k % 4 else "ABC"[k % 3] for k in range(N)]

DOUBTFUL = {
    "abbreviated class": (table(y=spoiled(ANSWERS, *"Y" * 9)), {}, "'Y' in 9 rows"),
    "rare class": (table(y=spoiled(ANSWERS, "maybe")), {}, "'maybe' in 1 row, which may be"),
    "rare number": (table(y=spoiled(whole(0, 1), 2)), {}, "2 in 1 row, which may be stray"),
    "coded class": (table(y=spoiled(whole(0, 1), *[9] * 20)), {}, "na=9"),
    "few events": (table(y=spoiled([0] * N, 1, 1)), {}, "only 2 of 400 cases"),
    "ages": (table(y=whole(30, 60)), {}, "a quantity, from 30 to 60"),
    "counts": (table(y=np.random.default_rng(3).poisson(2, N)), {}, "a quantity"),
    "trials as weights": (table(y=SUCCESSES, k=[6] * N), {"weights": "k"}, "trials in 'k'"),
    "trials as a predictor": (table(y=SUCCESSES, total=whole(6, 8)), {}, "trials in 'total'"),
    "fractions": (table(y=[f"{k}/6" for k in SUCCESSES]), {}, "trials, such as '6/6'"),
    "999": (table(age=spoiled(whole(18, 99), 999)), {}, "999 in 1 row (else 18 to 99)"),
    "two codes": (table(k=spoiled(whole(1, 5), 98, 99, 99)), {}, "98 in 1 row, 99 in 2 rows"),
    "negative code": (table(pay=spoiled(whole(0, 10**5), -99)), {}, "na=-99"),
    "decimal code": (table(t=spoiled(whole(-90, 90) / 4, -999.9)), {}, "na=-999.9"),
    "phone": (table(contact=whole(2 * 10**9, 9 * 10**9)), {}, "exclude='contact'"),
    "repeated id": (table(clinic_id=whole(1, 40)), {}, "exclude='clinic_id'"),
    "tickets": (table(ticket=TICKETS), {"alpha": 0.1}, "300 different labels in 400 rows"),
    "mostly empty": (table(deck=DECKS), {}, "'deck' (mostly empty)"),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubt_is_the_same_from_every_source(case, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    data, options, words = DOUBTFUL[case]
    (notice,) = notices(data, **options)
    assert words in notice
    frame, path = pd.DataFrame(data).sort_values("y"), tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    assert notices(path, **options) == [notice]
    assert notices(path, memory_limit="20KB", **options) == [notice]
    assert notices(dd.from_pandas(frame, npartitions=5, sort=False), **options) == [notice]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (table(y=whole(1, 5)), {}),
        (table(y=whole(0, 10)), {}),
        (table(y=np.arange(N) % 26), {}),
        (table(y=whole(-1, 1)), {}),
        (table(y=whole(1, 4), people=spoiled(whole(100, 900), 9)), {"weights": "people"}),
        (table(y=spoiled(whole(0, 1), 2), n=spoiled([1] * N, 50)), {"weights": "n"}),
        (table(y=spoiled([0] * N, 1, 1)), {"firth": True}),
        (table(age=whole(18, 99), score=whole(0, 999), sign=whole(-1, 1), digit=whole(0, 9)), {}),
        (table(change=whole(-9, 9), flag=99 * whole(0, 1)), {}),
        (table(income=whole(10**5, 10**9), paid=whole(0, 900), year=whole(1950, 2020)), {}),
        (table(pair=[f"p{k // 2}" for k in range(N)]), {"alpha": 0.1}),
    ],
)
def test_ordinary_data_draws_no_notice(data, options):
    assert notices(data, **options) == []


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("rare class", {"categorical": "y"}),
        ("ages", {"formula": "C(y) ~ x"}),
        ("two codes", {"categorical": "k"}),
        ("phone", {"exclude": "contact"}),
        ("phone", {"formula": "y ~ contact"}),
        ("tickets", {"categorical": "ticket"}),
        ("tickets", {"formula": "y ~ ticket"}),
        ("mostly empty", {"exclude": "deck"}),
    ],
)
def test_an_option_settles_it(case, options):
    assert notices(DOUBTFUL[case][0], alpha=0.1, **options) == []


def test_the_advice_on_a_code_works(tmp_path):
    pl.DataFrame(DOUBTFUL["999"][0]).write_csv(path := tmp_path / "rows.csv")
    assert "--na 999" in as_flags(*notices(path, "y ~ log(age)"))
    (notice,) = notices(path, "y ~ log(age)", na=999)
    assert notice.startswith("Dropped 1 of 400 rows")


def test_a_dot_does_not_vouch_for_an_identifier():
    assert "exclude='contact'" in notices(DOUBTFUL["phone"][0], "y ~ .")[0]


@pytest.mark.parametrize("case", ["999", "phone"])
def test_a_wide_frame_is_looked_at_too(case):
    data = DOUBTFUL[case][0]
    others = {f"c{j}": np.random.default_rng(j).normal(size=N) for j in range(300)}
    assert notices(pd.DataFrame(data | others), alpha=1) == notices(data)


def test_a_quantity_is_pointed_out_before_the_fit(monkeypatch):
    monkeypatch.delattr("logitry.data.source.MemorySource.dataset")
    with pytest.raises(DataWarning, match="quantity"):
        logitry.fit(DOUBTFUL["ages"][0], "y ~ x")


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("size", [1, 7, N])
def test_codes_do_not_depend_on_the_chunks(dtype, size):
    values = np.array(spoiled(whole(0, 99), 999.9, np.nan, -9999, 999.9), dtype)
    first, *rest = (Extent.of("k", Numbers(values[i : i + size])) for i in range(0, N, size))
    assert sum(rest, first).codes() == ({999.9: 2, -9999: 1}, 0, 99)


def test_a_mostly_empty_column_costs_rows_only_if_asked_for():
    data = table(deck=DECKS)
    with pytest.warns(DataWarning):
        assert logitry.fit(data, target="y").n_rows == N
    assert "'deck' alone costs most of the rows" in notices(data, "y ~ x + deck")[0]
    assert "out of the formula" in notices(data, "y ~ x + deck")[0]
    assert "exclude='deck'" in notices(data, "y ~ .")[0]
    with pytest.raises(InputError, match="'deck' is missing"):
        logitry.fit(data, target="y", missing="error")


def test_a_mostly_empty_column_stays_where_leaving_it_out_gains_nothing():
    data = table(deck=DECKS)
    unlabelled = [
        None if deck is None else int(y) for y, deck in zip(data["y"], DECKS, strict=True)
    ]
    for rows in (data | {"y": unlabelled}, {"y": data["y"], "deck": DECKS}):
        with pytest.warns(DataWarning, match="Dropped 300"):
            assert logitry.fit(rows, target="y").left_out == {}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("debut ~ placing", {}),
        ("y ~ placing + C(debut, ref='Y')", {}),
        ("y ~ placing + poly(starts, 2)", {}),
        ("y ~ placing", {"cluster": "debut"}),
    ],
)
def test_a_refusal_names_the_column_whose_gaps_caused_it(formula, options):
    debut = np.arange(N) < 50
    data = table(
        debut=np.where(debut, "Y", "N"),
        starts=np.where(debut, 0, whole(1, 2)),
        placing=np.where(debut, np.nan, whole(1, 10)),
    )
    with pytest.raises(InputError, match="50 in 'placing'"):
        logitry.fit(data, formula, **options)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ rcs(x, 4)", "ns(x"),
        ("y ~ s(x)", "ns(x"),
        ("y ~ log(ln(x))", "log(x)"),
        ("y ~ x + strata(g)", "C(g)"),
        ("y ~ x + cluster(g)", "cluster="),
        ("y ~ x + (1|g)", "cluster="),
        ("y ~ x + (1 + x || g)", "cluster="),
        ("y ~ x | g", "C(g)"),
        ("y ~ x & g", "I(a > 0 & b > 0)"),
        ("y ~ x##g", "a * b"),
        ("y ~ x %in% g", "a / b"),
        ("y ~ zscore(x)", "scale(x)"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'?"),
        ("y ~ acos(x)", "The functions allowed here"),
        ("y | g ~ x", "cbind(k, n - k)"),
        ("y / g ~ x", "weights="),
        ("y | trials(g) ~ x", "weights="),
        ("Surv(x, y) ~ g", "Survival"),
        ("y + g ~ x", "one outcome at a time"),
    ],
)
def test_the_notation_of_other_packages_gets_advice_that_fits(formula, advice):
    with pytest.raises(InputError) as refusal:
        logitry.fit(table(g=whole(1, 5)), formula)
    assert advice in str(refusal.value)
    assert ("Did you mean" in str(refusal.value)) == ("Did you mean" in advice)


@pytest.mark.parametrize("function", [logitry.fit, logitry.fit_path])
@pytest.mark.parametrize("data", [table(), pd.DataFrame(table()), "rows.csv", "~/rows.csv", None])
def test_swapped_arguments(function, data):
    with pytest.raises(InputError, match=r"data comes first.*'y ~ x'"):
        function("y ~ x", data)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"family": "ordinal"}])
def test_an_offset_or_a_limit_in_the_wrong_units_is_named(options):
    data = table(days=whole(1, 365), log_days=np.log(whole(1, 365)))
    (notice,) = notices(data, "y ~ x", offset="days", **options)
    assert "far worse than guessing" in notice and "the offset 'days'" in notice
    (notice,) = notices(data, "y ~ x + days", limits={"x": (0, 1), "days": (1, 2)}, **options)
    assert "the limits on 'days' are in log-odds" in notice
    assert not notices(data, "y ~ x", offset="log_days", **options)
    assert not notices(data, "y ~ x + days", limits={"days": (1 / 365, 2 / 365)}, **options)
