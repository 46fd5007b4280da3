"""Long files take routes of their own, which must give what the short routes give."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import logitry
from logitry import DataWarning, InputError
from logitry.data.files import Files, delimited
from logitry.data.tables.table import as_table

ROWS = 60_000


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, group = random.normal(size=ROWS).round(3), random.choice(["p", "q", "r"], ROWS)
    y = x + (group == "q") + random.logistic(size=ROWS) > 0
    count, town = random.integers(0, 200, ROWS), random.integers(0, 30, ROWS)
    return pl.DataFrame(
        {"x": x, "group": group, "count": count, "town": [f"t{k}" for k in town], "y": y}
    )


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read in several long blocks, parsed ahead, both in memory and through the disk."""
    monkeypatch.setattr(delimited, "_AHEAD_BYTES", 1000)

    def read(frame, **written):
        frame.write_csv(path := tmp_path / "long.csv", **written)
        held, spilled = (
            pl.concat(Files(path).chunks(chunk_bytes=280_000, spill=spill)).cast(frame.schema)
            for spill in (False, True)
        )
        assert held.equals(spilled)
        return held

    return read


def with_cell(frame, name, row, value):
    return frame.with_columns(frame[name].cast(pl.String).scatter(row, value))


@pytest.mark.parametrize("late", ["p", "new", None, "two\nlines", 'an "inch', "7"])
def test_a_late_label_is_read_as_written(frame, read, late):
    changed = with_cell(frame, "group", [30_000, 50_000], late)
    assert read(changed).equals(changed)


@pytest.mark.parametrize(("late", "meant"), [("Q", "q"), (" q ", "q"), ("N/A", None)])
@pytest.mark.filterwarnings("ignore::logitry.DataWarning")
def test_a_late_spelling_is_tidied(frame, read, late, meant):
    rows = [20_000, 50_000]
    found = read(with_cell(frame, "group", rows, late))
    assert found.equals(with_cell(frame, "group", rows, meant))


def test_blocks_that_were_parsed_ahead_follow_a_change_of_type(frame, read):
    changed = frame.with_columns(frame["count"].cast(pl.Float64).scatter(25_000, 0.5))
    written = with_cell(frame, "count", 25_000, "0.5")
    assert read(written).cast(changed.schema).equals(changed)


def test_a_late_stray_is_placed_on_its_line(frame, read):
    with pytest.raises(InputError, match="line 50002, column 'x': 'oops' is not a number"):
        read(with_cell(frame, "x", 50_000, "oops"))


def test_a_long_file_gives_the_fit_of_its_frame(frame, tmp_path):
    frame.write_csv(path := tmp_path / "long.csv")
    ours, expected = (logitry.fit(data, target="y") for data in (path, frame.to_dict()))
    assert ours.terms == expected.terms
    for column in ("estimate", "std_error"):
        found, wanted = (model.coefficients()[column] for model in (ours, expected))
        np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_numbers_in_pieces_are_copied_once(frame):
    table = as_table(pl.concat([frame, frame], rechunk=False))
    for names, is_shared in ((["x", "count"], True), (["count", "x"], False)):
        values = table.side_by_side(names)
        np.testing.assert_array_equal(values[:ROWS], frame[names].to_numpy())
        assert np.shares_memory(values, table["x"].values) == is_shared


def test_huge_integers_in_pieces_stay_exact():
    piece = pl.DataFrame({"code": np.arange(ROWS) % 2 + 2**60})
    table = as_table(pl.concat([piece, piece], rechunk=False))
    assert table["code"].labels.levels == [2**60, 2**60 + 1]


def test_the_command_reads_a_large_file_once(frame, tmp_path):
    pl.concat([frame] * 8).write_csv(path := tmp_path / "long.csv")
    script = (
        "import sys; from logitry.cli import main; from logitry.data.files import Files\n"
        "chunks, reads = Files.chunks, []\n"
        "Files.chunks = lambda *args, **options: reads.append(1) or chunks(*args, **options)\n"
        "ahead = Files.read_ahead\n"
        "Files.read_ahead = lambda *args, **named: reads.append(0) or ahead(*args, **named)\n"
        "main(sys.argv[1:], standalone_mode=False); print(reads)"
    )
    command = [sys.executable, "-c", script, "fit", path, "-t", "y", "--categorical", "group"]
    output = subprocess.check_output(command, text=True)
    assert "480,000" in output
    assert output.endswith("[0, 1]\n")


@pytest.mark.filterwarnings("ignore:Dropped")
def test_marginal_effects_keep_the_missing_markers_of_the_fit(frame, tmp_path):
    with_cell(frame[:500], "count", [3, 4], "-999").write_csv(path := tmp_path / "marked.csv")
    model = logitry.fit(path, "y ~ x + count", na="-999")
    complete = frame[:500].filter(~pl.int_range(500).is_in([3, 4]))
    found, wanted = (model.marginal_effects(rows)["estimate"] for rows in (path, complete))
    np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_reading_ahead_gives_its_notices_and_serves_only_the_same_request(saved):
    files, done = Files(saved("a,b\n1,yes\n2,YES\n")), []
    with pytest.warns(DataWarning, match="several ways"):
        files.read_ahead({"a": None, "b": None}, meanwhile=lambda: done.append(True))
    assert done
    assert files.read(["a", "b"], {"a": "text", "b": None})["a"].to_list() == ["1", "2"]


@pytest.mark.parametrize("extra", [{}, {"note": ["a", "b"] * 20}])
def test_a_wide_file_is_fitted_as_its_frame_is(extra, tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"g{j}": rng.normal(size=40).round(3) for j in range(400)}
    frame = pl.DataFrame(columns | extra | {"y": rng.integers(2, size=40)})
    frame.write_csv(path := tmp_path / "wide.csv")
    models = [logitry.fit(rows, target="y", alpha=0.1, exclude="g7") for rows in (path, frame)]
    assert models[0].terms == models[1].terms
    assert "g7" not in models[0].terms
    np.testing.assert_allclose(models[0].coef, models[1].coef)
