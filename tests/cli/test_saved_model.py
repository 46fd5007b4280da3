"""The commands that use a saved model: predict, evaluate and report."""

import csv
import io
import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import logitry
from logitry.data.files import table

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predictions_line_up_with_the_input_across_chunks(run, model, name, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_BYTES", 2000)
    run(f"predict {model} penguins.csv --keep year --keep species -o {name}")
    found = pl.read_csv(name) if name.endswith("csv") else pl.read_parquet(name)
    assert found.columns == ["year", "species", "prediction", "p_female", "p_male"]
    assert found[:, :2].equals(pl.read_csv("penguins.csv")["year", "species"])
    assert found.row(3)[2:] == (None, None, None)
    fitted = logitry.load(model)
    np.testing.assert_allclose(found[:, 3:], fitted.predict_proba("penguins.csv"), rtol=1e-12)
    assert found["prediction"].to_list() == fitted.predict("penguins.csv").tolist()


def test_another_dialect_is_read_as_the_model_says(run):
    train = "code,x,y\n" + "".join(f"{['007', 'A1'][k % 2]},{k}.5,{k % 3 > 0}\n" for k in range(30))
    run("fit - -t y -o model.json", stdin=train)
    clean = run("predict model.json - --keep code", stdin="code,x\n007,1500.5\n,\n")
    other = run("predict model.json - --keep code", stdin="x;junk;code\n1.500,5;?;007\n;;\n")
    assert rows_of(clean) == rows_of(other)
    assert rows_of(clean)[0] == ["code", "prediction", "p_False", "p_True"]
    assert [row[:2] for row in rows_of(clean)[1:]] == [["007", "True"], ["", ""]]


def test_no_rows_give_just_a_header(run, model):
    result = run(f"predict {model} -", stdin="species,bill_depth_mm,body_mass_g\n")
    assert result.stdout == "prediction,p_female,p_male\n"


def test_thresholds_costs_and_intervals(run, model):
    by_threshold = run(f"predict {model} penguins.csv --threshold 0.25").stdout
    assert by_threshold == run(f"predict {model} penguins.csv --cost male female 3").stdout
    assert by_threshold != run(f"predict {model} penguins.csv").stdout
    found = pl.read_csv(run(f"predict {model} penguins.csv --intervals 0.9").stdout_bytes)
    assert found.select(pl.col("p_male").is_between("p_male_low", "p_male_high").all()).item()
    assert found["p_male_low"].is_null().equals(found["p_male"].is_null())


def test_an_unseen_level_fails_and_leaves_the_old_output(run, model):
    rows = "species,bill_depth_mm,body_mass_g\nEmperor,18,4000\n"
    Path("out.csv").write_text("old")
    failure = run(f"predict {model} - -o out.csv", 1, rows)
    assert "'Emperor'" in failure.stderr
    assert "--unknown ignore" in failure.stderr
    assert Path("out.csv").read_text() == "old"
    assert len(rows_of(run(f"predict {model} - --unknown ignore", stdin=rows))) == 2
    assert "also an input" in run(f"report {model} penguins.csv -o {model}", 2).stderr


def test_formulas_are_neutralised_unless_asked_not_to(run):
    rows = "=id,x,y\n" + "".join(
        f"{['@a', '-1.5'][k % 2]},{k},{'=1+1' if k % 3 else 'no'}\n" for k in range(9)
    )
    run("fit - -f 'y ~ x' -o model.json", stdin=rows)
    safe = rows_of(run("predict model.json - --keep =id", stdin=rows))
    assert [row[:2] for row in safe[:3]][::2] == [["'=id", "prediction"], ["-1.5", "'=1+1"]]
    assert safe[1][0] == "'@a"
    raw = rows_of(run("predict model.json - --keep =id --no-escape-formulas", stdin=rows))
    assert raw[2][:2] == ["-1.5", "=1+1"]


def test_a_closed_pipe_is_quiet(run, model):
    pl.read_csv("penguins.csv", null_values="NA").drop_nulls().write_csv("complete.csv")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "logitry", "predict", model, "complete.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "-"])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_a_full_disk_is_one_line_of_error(run, model, name, n_rows, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    pl.read_csv("penguins.csv", null_values="NA").drop_nulls()[:n_rows].write_csv("complete.csv")
    Path(name).symlink_to("/dev/full")
    command = [sys.executable, "-m", "logitry", "predict", model, "complete.csv", "-o", name]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("Error: ") and "No space left" in line


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_escape_codes_reach_a_pipe_but_not_a_terminal(run, output):
    label = "\x1b[2Jyes\x9b"
    pl.DataFrame({"x": [1, 2, 3, 4], "y": ["no", label] * 2}).write_csv("odd.csv")
    run("fit odd.csv --target y -o odd.json")
    assert label in run("predict odd.json odd.csv --keep y").stdout
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "logitry", "predict", "odd.json", "odd.csv", "--keep", "y"]
    subprocess.run([*command, "-o", output], stdout=terminal, check=True)
    os.close(terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    assert r"p_\x1b[2Jyes\x9b" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_evaluate_labels_training_rows(run, model):
    assert "training rows" in run(f"evaluate {model} penguins.csv").stdout
    found = json.loads(run(f"evaluate {model} penguins.csv --json").stdout)
    assert (found["n_rows"], found["n_dropped"]) == (333, 11)
    assert found["error_rate"] == pytest.approx(logitry.load(model).training_error_rate)
    pl.read_csv("penguins.csv").head(200).write_csv("some.csv")
    assert not json.loads(run(f"evaluate {model} some.csv --json").stdout)["training_rows"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_the_report_is_complete_and_self_contained(run, model):
    run(f"report {model} penguins.csv -o report.html")
    page = Page("report.html")
    order = ["Dropped 11", "What was fitted", "Odds ratios", "on the training rows", "ROC"]
    places = [page.text.index(part) for part in [*order, "Confusion", "species = Gentoo"]]
    assert places == sorted(places)
    odds_ratio = logitry.load(model).coefficients().filter(term="bill_depth_mm")["odds_ratio"][0]
    assert f"{odds_ratio:.4g}" in page.text
    assert not page.attributes & {"src", "href"}


def test_the_report_does_not_invent_a_sign_or_an_estimate(run):
    Path("t.csv").write_text("x,twice,y\n-2,-4,a\n-1,-2,a\n1,2,b\n2,4,b\n1,2,c\n2,4,c\n")
    run("fit t.csv -t y -o model.json")
    run("report model.json t.csv -o report.html")
    assert "twicenot estimable" in Page("report.html").text
    Path("t.csv").write_text("x,z,y\n-2,1,a\n-1,-1,a\n1,1,b\n2,-1,b\n")
    run("fit t.csv -t y -o model.json")
    run("report model.json t.csv -o report.html")
    assert all(row in Page("report.html").text for row in ("x∞", "z0 or ∞"))


@pytest.mark.parametrize("flags", ["", "--alpha 0.1", "--firth"])
def test_names_and_labels_stay_text_in_the_report(run, flags):
    labels = ["<script>a</script>", "{{ 7 * 7 }}", '"><img src=x>']
    frame = {"<script>": range(30), "</svg><img>": [k * k % 7 for k in range(30)]}
    pl.DataFrame(frame | {"<img>": [labels[k % 3] for k in range(30)]}).write_csv("odd.csv")
    run(f"fit odd.csv -f '`<img>` ~ .' -o model.json {flags}")
    run("report model.json odd.csv -o report.html")
    page = Page("report.html")
    assert not page.tags & {"script", "img"}
    assert all(part in page.text for part in [*labels, "Decision regions", "training rows"])


def test_the_report_shows_how_a_small_odds_ratio_differs_from_one(run):
    Path("cents.csv").write_text("cents,y\n" + "0,0\n0,1\n100000,0\n" * 2 + "100000,1\n" * 6)
    run("fit cents.csv -t y -o cents.json")
    assert f"{3 ** (1 / 100_000):.6f}" in run("report cents.json cents.csv -o -").stdout


@pytest.mark.parametrize("options", ["--na -999", "--decimal ,", "--na -999 --decimal ,"])
def test_a_model_keeps_the_options_that_change_what_numbers_mean(run, options):
    rows = [f"{'-999' if k % 9 == 0 else f'{1 + k % 7}.{100 + k}'}\t{k % 3 % 2}" for k in range(60)]
    Path("tabs.tsv").write_text("\n".join(["x\ty", *rows]))
    run(f"fit tabs.tsv -t y -o tabs.json {options}")
    for command in ("predict", "evaluate"):
        told = run(f"{command} tabs.json tabs.tsv {options}").stdout
        assert run(f"{command} tabs.json tabs.tsv").stdout == told
    assert "training rows" in told


@pytest.mark.parametrize(("cell", "noticed"), [("45", True), ("45%", False), ("0.45", False)])
def test_percentages_that_lost_their_sign_are_pointed_out(run, cell, noticed):
    Path("rates.csv").write_text("rate,y\n" + "".join(f"{k}%,{k % 3 % 2}\n" for k in range(60)))
    Path("new.csv").write_text(f"rate,id\n{cell},a\n")
    run("fit rates.csv -t y -o rates.json")
    assert ("has no % sign" in run("predict rates.json new.csv").stderr) == noticed


def test_a_file_without_rows_gets_every_column(run, model):
    Path("none.csv").write_text("species,bill_depth_mm,body_mass_g\n")
    header = run(f"predict {model} none.csv --intervals 0.9").stdout
    assert header == "prediction,p_female,p_male,p_male_low,p_male_high\n"


def test_each_class_has_its_own_interval(run):
    run("fit penguins.csv -f 'island ~ body_mass_g' -o three.json")
    found = pl.read_csv(run("predict three.json penguins.csv --intervals 0.5").stdout_bytes)
    for name in ("p_Biscoe", "p_Dream", "p_Torgersen"):
        assert found[name].is_between(found[f"{name}_low"], found[f"{name}_high"]).all()
