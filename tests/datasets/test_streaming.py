import errno
import gc
import gzip
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitry
from logitry.data.source import located
from logitry.datasets import ONE_THREAD, Block, spill
from logitry.datasets.convoy import in_convoy
from logitry.datasets.resources import container_room, parse_size
from logitry.datasets.spill import Spill
from logitry.datasets.stored import StoredDataset
from logitry.fitted.rows import open_rows
from logitry.fitting.settings import Settings
from logitry.fitting.validation import validation_curve
from logitry.objective import Plan

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

FORMULA = "grade ~ a + b + c + job"
TIGHT = {"memory_limit": "100KB"}


@pytest.fixture
def spills(monkeypatch):
    """The file of every spill that is made."""
    opened, original = [], Spill.__init__

    def record(self, budget):
        original(self, budget)
        opened.append(self._file)

    monkeypatch.setattr(Spill, "__init__", record)
    return opened


@pytest.fixture(scope="module")
def expected(frame):
    with pytest.warns(logitry.DataWarning):
        return logitry.fit(frame, FORMULA, alpha=0.01)


def assert_same_fit(data, expected, **options):
    model = logitry.fit(data, FORMULA, alpha=0.01, **options)
    assert model.terms == expected.terms
    assert_allclose(model.report.objective, expected.report.objective, rtol=1e-8)


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("500MB", 5e8),
        ("2 GiB", 2**31),
        ("1.5g", 1.5e9),
        ("64kib", 65536),
        (1e9, 1e9),
        ("4096", 4096),
    ],
)
def test_sizes(size, count):
    assert parse_size(size) == count


@pytest.mark.parametrize("size", ["lots", "-1GB", "5 furlongs", "", 0, 500, True, np.nan, [1]])
def test_bad_limits_are_refused_whatever_the_data(frame, size):
    with pytest.raises(logitry.InputError, match="such as '500MB'"):
        logitry.fit(frame, FORMULA, memory_limit=size)


@pytest.mark.parametrize(
    ("membership", "mount", "names", "unlimited"),
    [
        ("0::/pod/box", "", ("max", "current", "inactive_file"), "max"),
        (
            "4:memory:/pod/box",
            "memory",
            ("limit_in_bytes", "usage_in_bytes", "total_inactive_file"),
            2**63,
        ),
    ],
)
def test_a_container_limit_counts_and_its_cache_is_free(
    tmp_path, membership, mount, names, unlimited
):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/\n{membership}\n")
    for group, limit in (("pod", 1000), ("pod/box", unlimited)):
        folder = tmp_path / "sys/fs/cgroup" / mount / group
        folder.mkdir(parents=True)
        (folder / f"memory.{names[0]}").write_text(f"{limit}\n")
        (folder / f"memory.{names[1]}").write_text("700\n")
        (folder / "memory.stat").write_text(f"anon 500\n{names[2]} 150\n")
    assert min(container_room(tmp_path)) == 450
    assert not list(container_room(tmp_path / "elsewhere"))


def test_files_stream_by_default_when_little_memory_is_free(frame, tmp_path, spills, monkeypatch):
    pl.concat([frame] * 4).write_csv(path := tmp_path / "large.csv")
    logitry.fit(path, "paid ~ a")
    assert not spills
    monkeypatch.setattr("logitry.datasets.resources.free_memory", lambda: 1_000_000)
    logitry.fit(path, "paid ~ a")
    assert spills


def test_globs_and_lists_of_mixed_formats(frame, expected, tmp_path):
    frame[:3000].write_csv(tmp_path / "part1.csv")
    frame[3000:3001].select(reversed(frame.columns)).write_csv(tmp_path / "part2.csv")
    (tmp_path / "more.csv.gz").write_bytes(gzip.compress(frame[3001:9000].write_csv().encode()))
    frame[9000:].write_parquet(tmp_path / "last.parquet")
    paths = [tmp_path / name for name in ("part*.csv", "more.csv.gz", "last.parquet")]
    assert_same_fit(paths, expected, **TIGHT)


def test_frames_and_queries_honour_a_limit(frame, expected, spills):
    for data in (frame, frame.lazy()):
        spills.clear()
        assert_same_fit(data, expected, **TIGHT)
        assert spills


def test_sparse_files(tmp_path):
    rng = np.random.default_rng(0)
    lines = []
    for row in range(6000):
        indices = np.unique(rng.integers(1, 20 + row // 100, 6))
        label = int(rng.random() < 0.3 + 0.4 * (indices[0] < 4))
        lines.append(" ".join([str(label), *(f"{j}:{rng.random():.3f}" for j in indices)]))
    (path := tmp_path / "rows.svm").write_text("\n".join(lines))
    options = {"target": "label", "alpha": 1e-3, "l1_ratio": 1}
    streamed, whole = logitry.fit(path, **options, **TIGHT), logitry.fit(path, **options)
    assert_allclose(streamed.report.objective, whole.report.objective, rtol=1e-8)


@pytest.mark.parametrize("solver", ["newton-cg", "lbfgs", "gd", "sgd"])
def test_other_solvers(frame, solver):
    options = {"formula": "paid ~ a + c", "alpha": 0.1}
    model = logitry.fit(frame, solver=solver, **options, **TIGHT)
    assert_allclose(model.report.objective, logitry.fit(frame, **options).report.objective, 1e-8)


def test_threads_do_not_change_a_bit(csv):
    fits = [logitry.fit(csv, FORMULA, memory_limit="4.2MB", threads=count) for count in (1, 2)]
    assert (fits[0].coef == fits[1].coef).all()


def test_an_error_names_the_row_of_the_whole_table(frame, expected, tmp_path):
    pl.concat([frame, frame[:1].with_columns(job=pl.lit("poet"))]).write_csv(tmp_path / "new.csv")
    with pytest.raises(logitry.InputError, match=f"'poet'.* row {len(frame) + 1:,} "):
        expected.predict(tmp_path / "new.csv", **TIGHT)


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300_000, 10))
    y = rng.random(len(X)) < 1 / (1 + np.exp(-X @ rng.normal(size=10) / 3))
    path = tmp_path_factory.mktemp("tall") / "tall.parquet"
    pl.from_numpy(X).with_columns(y=y).write_parquet(path, compression="uncompressed")
    return path


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-3}, {"alpha": 1e-3, "l1_ratio": 1}])
def test_a_tall_fit_takes_at_most_ten_passes(tall, options):
    report = logitry.fit(tall, target="y", memory_limit="20MB", **options).report
    assert report.status == "converged"
    assert report.passes <= 10


def test_wide_splines_are_encoded_within_the_limit(tall):
    """These rows would take 120 MB once encoded."""
    formula, options = "y ~ bs(column_0, df=50)", {"alpha": 0.1, "memory_limit": "30MB"}
    logitry.fit(pl.read_parquet(tall, n_rows=50_000), formula, **options)  # Makes the imports.
    tracemalloc.start()
    try:
        logitry.fit(tall, formula, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6


def test_evaluation_pools_scores_under_a_small_limit(tall):
    model = logitry.fit(pl.read_parquet(tall, n_rows=1000), target="y")
    pooled, exact = model.evaluate(tall, memory_limit="20MB"), model.evaluate(tall)
    assert 0 < abs(pooled.auc - exact.auc) < 1e-5
    assert_allclose(pooled.log_loss, exact.log_loss)


def test_transforms_and_totals_take_no_pass(csv, expected):
    source = open_rows(expected.schema, located(csv, TIGHT))
    dataset = source.dataset(expected.schema.encode, len(expected.classes))
    assert isinstance(dataset, StoredDataset)
    narrow = dataset.transform(lambda block: Block.columns(block, np.array([0])))
    assert dataset.totals.n_rows == expected.n_rows
    assert narrow.head().X.shape[1] == 1
    assert dataset.passes.count == 0
    assert narrow.reduce(len) == expected.n_rows
    assert dataset.passes.count == 1


def test_a_spill_gives_back_what_it_was_given():
    values = np.arange(24.0).reshape(6, 4)
    items = [values, values.T, values[::2, 1:], values[:0], values.astype(np.float32)]
    for item, back in zip(items, Spill.of(items, ONE_THREAD), strict=True):
        np.testing.assert_array_equal(back, item, strict=True)


def test_the_cache_is_freed_as_the_fit_returns(csv, spills):
    gc.disable()
    try:
        logitry.fit(csv, FORMULA, **TIGHT)
    finally:
        gc.enable()
    assert spills
    assert all(file.closed for file in spills)


@pytest.mark.parametrize(
    "where", ["logitry.data.learning.census.Census.of", "logitry.fitting.fit.estimate"]
)
def test_the_cache_is_freed_on_an_interrupt_whose_traceback_is_kept(
    csv, spills, monkeypatch, where
):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    module, _, name = where.rpartition(".")
    monkeypatch.setattr(
        *((sys.modules[module], name) if module in sys.modules else (where,)), interrupt
    )
    with pytest.raises(KeyboardInterrupt) as kept:
        logitry.fit(csv, FORMULA, **TIGHT)
    assert kept.traceback
    assert spills
    assert all(file.closed for file in spills)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_terminated_process_leaves_no_file(csv, tmp_path, monkeypatch):
    script = (
        "import os, signal, sys, logitry, logitry.datasets.stored as stored\n"
        "stored.StoredDataset.reduce = lambda *_: os.kill(os.getpid(), signal.SIGTERM)\n"
        "logitry.fit(sys.argv[1], 'paid ~ a', memory_limit='100KB')"
    )
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert subprocess.run([sys.executable, "-c", script, csv]).returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error(frame, monkeypatch):
    class FullDisk:
        def seek(self, place): ...
        def close(self): ...
        def write(self, piece):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: FullDisk())
    with pytest.raises(logitry.InputError, match=r"No space left on device.*TMPDIR"):
        logitry.fit(frame, FORMULA, **TIGHT)


def test_the_cache_goes_where_tmpdir_says(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert Path(spill.cache_folder()) == tmp_path


def test_folds_share_each_pass_over_the_disk(csv, expected):
    source = open_rows(expected.schema, located(csv, TIGHT))
    dataset = source.dataset(expected.schema.encode, len(expected.classes))

    def passes_and_losses(plan):
        counted = dataset.counted_apart()
        curve = validation_curve(counted, Settings(1.0, plan=plan), 5, alphas=[0.1, 0.01])
        return counted.passes.count, curve.mean_loss

    (apart, alone), (together, shared) = map(passes_and_losses, (Plan(convoy=1), Plan()))
    assert together < apart / 4
    np.testing.assert_array_equal(shared, alone)


def test_a_failure_ends_every_fit_of_a_convoy(csv, expected):
    source = open_rows(expected.schema, located(csv, TIGHT))
    dataset = source.dataset(expected.schema.encode, len(expected.classes))

    def endless(rows):
        while rows.reduce(len):
            pass

    with pytest.raises(ZeroDivisionError):
        in_convoy(dataset, [endless, lambda rows: rows.reduce(lambda block: 1 / 0), endless])
