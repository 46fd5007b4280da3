"""A survey design from the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import logitry

FORMULA = "sex ~ species + bill_depth_mm"
DESIGN = {"sampling_weights": "w", "strata": "island", "cluster": "plot", "subset": "is_late"}
FLAGS = "--sampling-weights w --strata island --cluster plot --subset is_late"
FIT = f"fit survey.csv -f '{FORMULA}' {FLAGS}"

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")


@pytest.fixture
def wanted(run):
    row = pl.int_range(pl.len())
    rows = pl.read_csv("penguins.csv", null_values="NA")
    rows = rows.with_columns(w=100 + 37 * (row % 11), plot=row % 5, is_late=pl.col("year") > 2007)
    rows.write_csv("survey.csv")
    return logitry.fit(rows, FORMULA, **DESIGN)


def test_the_flags_are_the_options(run, wanted):
    found = json.loads(run(f"{FIT} --wald-tests --margins --folds 3 --json").stdout)
    assert [row["p_value"] for row in found["coefficients"]] == approx(
        wanted.coefficients()["p_value"].to_list()
    )
    assert found["wald_tests"][0]["denominator_df"] == 12
    assert (found["log_likelihood"], found["aic"]) == (None, None)
    assert found["margins"][0]["ci_low"] == approx(wanted.margins("survey.csv")["ci_low"][0])
    tested = logitry.validate("survey.csv", FORMULA, folds=3, **DESIGN)
    assert found["cross_validation"]["auc_interval"] == approx(tested.auc_interval)
    assert " z " not in run(f"{FIT} --marginal-effects").stdout


def test_refusals_name_flags(run, wanted):
    assert "as --sampling-weights alone" in run(f"{FIT} --weights w", status=1).stderr
    assert "no true likelihood" in run(f"{FIT} --lr-tests", status=1).stderr
    assert "--sampling-weights" in run(f"fit survey.csv -f '{FORMULA}' --weights w").stderr


def test_the_report_states_the_design(run, wanted):
    run(f"{FIT} -o model.json")
    run("report model.json survey.csv -o report.html")
    page = Path("report.html").read_text("utf-8")
    assert "design-based (15 clusters in 3 strata), with t on 12 df" in page
    assert "no true likelihood" in page and "training rows only" not in page
    assert f"to {np.exp(wanted.coefficients()['ci_high'][-1]):#.4g}" in page
