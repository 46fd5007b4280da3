"""Each table that the command line prints is the library's."""

import json

import polars as pl
import pytest

import logitry
from logitry.cli.tables import read_sum

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")
GRID = "--at body_mass_g 3000 --at body_mass_g 4000 --by species"
AT = {"at": {"body_mass_g": [3000, 4000]}, "by": "species"}


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (
            "--odds-ratios --per body_mass_g 100 --level 0.9",
            {"per": {"body_mass_g": 100}, "level": 0.9},
        ),
        ("--wald-tests", {}),
        ("--vif", {}),
        (f"--margins {GRID} penguins.csv", AT),
        (f"--marginal-effects {GRID} penguins.csv", AT),
        ("--marginal-effects --scale ratio penguins.csv", {"scale": "ratio"}),
        ("--goodness-of-fit penguins.csv", {}),
        ("--diagnostics penguins.csv", {}),
    ],
)
def test_a_flag_gives_the_table_of_its_method(run, model, flags, arguments):
    name = flags.split()[0][2:].replace("-", "_")
    rows = ["penguins.csv"] * flags.endswith(".csv")
    wanted = getattr(logitry.load(model), name)(*rows, **arguments)
    assert json.loads(run(f"summary {model} {flags} --json").stdout)[name] == wanted.to_dicts()
    written = pl.read_csv(run(f"summary {model} {flags} --format csv").stdout_bytes)
    assert written.rows() == wanted.rows()


def test_contrasts_and_the_covariance(run, model):
    sums = "--contrast 'species[Gentoo] - species[Chinstrap]' --contrast '1e2*body_mass_g'"
    found = json.loads(run(f"summary {model} {sums} --covariance --json").stdout)
    fitted = logitry.load(model)
    weights = [{"species[Gentoo]": 1, "species[Chinstrap]": -1}, {"body_mass_g": 100}]
    assert pl.DataFrame(found["contrast"]).drop("contrast").equals(fitted.contrast(weights))
    assert (pl.DataFrame(found["covariance"]).drop("term").to_numpy() == fitted.covariance()).all()
    (joint,) = json.loads(run(f"summary {model} {sums} --joint --json").stdout)["contrast"]
    assert joint["statistic"] == fitted.contrast(weights, joint=True)[0, "statistic"]


def test_the_names_in_a_sum_may_hold_signs():
    terms = ["a", "a - b", "b", "2 * c", "g[18-25]"]
    two = logitry.Model.from_coefficients([0.0] * 5, 0.0, terms=terms)
    assert read_sum("-a - b + .5*g[18-25] - 2 * c + b", two) == {
        "a - b": -1,
        "g[18-25]": 0.5,
        "2 * c": -1,
        "b": 1,
    }
    three = logitry.Model.from_coefficients([[0.0] * 5] * 3, [0.0] * 3, [-1, 0, 1], terms)
    assert read_sum("1: a - 3 * -1: b", three) == {("1", "a"): 1, ("-1", "b"): -3}
    assert read_sum("-1: a", three) == {("-1", "a"): 1}


def test_tables_of_several_models(run, model):
    run("fit penguins.csv -f 'sex ~ bill_depth_mm + body_mass_g' -o small.json")
    models = {name: logitry.load(f"{name}.json") for name in ("small", "model")}
    compared = run("compare small.json model.json --json").stdout
    assert json.loads(compared) == logitry.compare(models).to_dicts()
    shown = run(
        "table A=small.json model.json --per body_mass_g 100 --label sex '<b>' --format html"
    )
    wanted = logitry.table(
        {"A": models["small"], "model": models["model"]}, {"sex": "<b>"}, per={"body_mass_g": 100}
    )
    assert shown.stdout == wanted.to_html() + "\n"
    models["model"].save("again.json")
    pooled = run("pool model.json again.json --level 0.9 --json").stdout
    assert json.loads(pooled) == logitry.pool([models["model"]] * 2, 0.9).to_dicts()


def test_resampling_flags_are_the_librarys(run):
    formula = "sex ~ bill_depth_mm + body_mass_g"
    line = f"fit penguins.csv -f '{formula}' --json"
    found = json.loads(run(f"{line} --bootstrap 5 --seed 3 --cov HC3").stdout)["bootstrap"]
    wanted = logitry.validate("penguins.csv", formula, bootstrap=5, seed=3)
    assert found["optimism"] == wanted.optimism.to_dicts()
    for flags, options in {
        "--cv 2 --seed 3": {"cv": 2, "seed": 3},
        "--cv island": {"cv": "island"},
    }.items():
        alpha = logitry.fit("penguins.csv", formula, alpha="cv", **options).alpha
        assert json.loads(run(f"{line} --alpha cv {flags}").stdout)["alpha"] == alpha
    assert json.loads(run(f"{line} --alpha 1 --solver dual").stdout)["report"]["solver"] == "dual"


@pytest.mark.parametrize(
    ("flags", "key", "loss"),
    [("--folds 5", "cross_validation", 0.231238), ("--holdout 0.2 --seed 4", "holdout", 0.231320)],
)
def test_a_seed_draws_the_rows_that_it_drew_in_the_first_release(run, flags, key, loss):
    found = json.loads(run(f"fit penguins.csv -t sex {flags} --json").stdout)[key]
    assert found["log_loss"] == pytest.approx(loss, rel=1e-5)


def test_the_seed_of_a_test_leaves_the_model_alone_unless_its_folds_are_given(run):
    def alpha(flags):
        line = f"fit penguins.csv -f 'sex ~ bill_depth_mm + year' --alpha cv --json {flags}"
        return json.loads(run(line).stdout)["alpha"]

    dealt_anew = alpha("--seed 3")
    assert alpha("--holdout 0.5 --seed 3") == alpha("") != dealt_anew
    assert alpha("--holdout 0.5 --seed 3 --cv 10") == dealt_anew


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("summary model.json --at year 2007", 2, "--at is for --margins or --marginal-effects"),
        ("summary model.json --margins", 2, "needs rows"),
        ("evaluate model.json penguins.csv --cost male female 4 --cost male female 1", 2, "twice"),
        ("summary model.json penguins.csv --vif", 2, "Data is read only for"),
        ("summary model.json --vif --wald-tests --format csv", 2, "one table"),
        ("summary model.json --odds-ratios --per a 1 --per a 2", 2, "'a' twice"),
        ("summary model.json --contrast body_mas_g", 1, "Did you mean 'body_mass_g'"),
        ("summary model.json --contrast 'body_mass_g * 2'", 1, "Cannot read"),
        ("compare model.json model.json", 2, "'model' twice"),
        ("fit penguins.csv -t sex --folds 3 --bootstrap 9", 2, "not both"),
        ("fit penguins.csv -t sex --cv 3", 1, "Set --alpha cv"),
    ],
)
def test_misuse_is_named(run, model, line, status, message):
    result = run(line, status)
    assert message in result.stderr and not result.stdout
