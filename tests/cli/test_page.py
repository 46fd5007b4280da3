"""The effect curves and diagnostics of the HTML report."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import logitry
from logitry.cli.page.charts import ticks
from logitry.cli.page.effects import _path


def sections(run, model, rows="penguins.csv"):
    parts = run(f"report {model} {rows} -o -").stdout.split("<h2>")
    return dict(part.split("</h2>") for part in parts[1:])


def test_a_curve_is_drawn_for_each_level_that_it_interacts_with(run):
    run("fit penguins.csv -f 'sex ~ ns(body_mass_g, 2) + bill_depth_mm * species' -o model.json")
    page = sections(run, "model.json")
    assert "ns(body_mass_g, 2)[1]" not in page["Odds ratios"]
    mass, depth, species = page["Effects"].split("<figure>")[1:]
    assert depth.count('class="line"') == 3 and "species = Gentoo" in depth
    assert species.count("<circle") == 3
    points = re.findall(r"([\d.]+),([\d.]+)", re.search(r'class="line" d="(.*?)"', mass)[1])
    x, y = np.array(points, float)[::20].T
    rows = pl.read_csv("penguins.csv", null_values="NA").drop_nulls()
    model, grams = logitry.load("model.json"), 2700 + 36 * x
    means = [model.predict_proba(rows.with_columns(body_mass_g=g))[:, 1].mean() for g in grams]
    assert_allclose(1 - y / 100, means, atol=1e-4)


def test_a_model_that_keeps_its_gaps_is_drawn_from_all_rows(run):
    rows = pl.read_csv("penguins.csv", null_values="NA")
    noise = np.random.default_rng(0).normal(size=(len(rows), 2))
    rows.with_columns(e=noise).write_parquet("all.parquet")
    for lists in ("", "+ e"):
        terms = f"sex + C(island, min_count=130) + bill_depth_mm + year {lists}"
        run(f"fit all.parquet -f 'species ~ {terms}' --missing indicator --alpha 0.01 -o m.json")
        page = sections(run, "m.json", "all.parquet")
        sex, island, depth, _ = page["Effects"].split("<figure>")[1:]
        assert "(missing)" in sex and "(other)" in island and 'class="line"' in depth
    assert ",," not in run("predict m.json all.parquet").stdout


def test_diagnostics_are_those_of_the_training_rows(run, model):
    found = sections(run, model)["Diagnostics"]
    worst = logitry.load(model).diagnostics("penguins.csv").sort("cooks_distance")[-1]
    assert f"<tr><th>{worst[0, 'row']}</th><td>{worst[0, 'residual']:.2f}</td>" in found
    assert found.count("<circle") == 333 and "Hosmer–Lemeshow" in found
    pl.read_csv("penguins.csv").head(200).write_csv("some.csv")
    other = sections(run, model, "some.csv")["Diagnostics"]
    assert "training rows only" in other and "GVIF" in other and "<circle" not in other


def test_a_penalised_model_of_counts_has_curves_and_says_what_it_lacks(run):
    Path("t.csv").write_text("x,z,k,n\n1,5,1,9\n2,3,3,9\n3,4,6,9\n4,1,8,9\n")
    run("fit t.csv -f 'cbind(k, n - k) ~ x + z' --alpha 0.1 -o model.json")
    page = sections(run, "model.json", "t.csv")
    assert page["Effects"].count('class="line"') == 2 and "intervals" not in page["Effects"]
    assert "without a penalty" in page["Diagnostics"]
    assert page["Decision regions"].count("<circle") == 4


def test_curves_are_averaged_over_the_rows_of_known_levels(run):
    pl.read_csv("penguins.csv").filter(pl.col("island") != "Dream").write_csv("two.csv")
    run("fit two.csv -f 'sex ~ island + body_mass_g' --alpha 0.1 -o model.json")
    every = sections(run, "model.json", "penguins.csv --unknown ignore")["Effects"]
    assert every == sections(run, "model.json", "two.csv")["Effects"] and 'class="line"' in every


def test_an_effect_that_is_nowhere_estimable_gets_no_empty_chart(run):
    Path("t.csv").write_text("a,b,z,y\n1,2,1,0\n2,4,3,1\n3,6,2,0\n4,8,1,1\n5,10,4,0\n6,12,2,1\n")
    run("fit t.csv -f 'y ~ a + b + z' -o model.json")
    found = sections(run, "model.json", "t.csv")["Effects"]
    assert "Not drawn: a." in found and found.count('class="line"') == 1


def test_a_line_breaks_where_it_has_no_value():
    heights = np.array([[10], [20], [np.nan], [40]])
    assert _path(np.arange(4), heights) == "M0,90.00 1,80.00M3,60.00"


def test_long_numbers_get_fewer_ticks():
    assert [text for _, text in ticks(0, 12, 6)] == ["0", "2", "4", "6", "8", "10", "12"]
    assert [text for _, text in ticks(0, 120_000, 6)] == ["0", "50000", "100000"]
