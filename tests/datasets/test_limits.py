"""Fits keep to their memory in a child process, whose cap the system enforces."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

# The cap is set once a small fit has loaded the libraries and started their threads.
CHILD = """
import resource, sys, psutil, logitry

path, room, formula, options = sys.argv[1], int(sys.argv[2]), sys.argv[3], eval(sys.argv[4])
logitry.fit(path.replace("rows", "head"), formula, **options, threads=1)
cap = psutil.Process().memory_info().data + room
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
print(logitry.fit(path, formula, **options, threads=1).report.status)
"""


def assert_converges_within(room, rows, folder, formula, **options):
    rows.write_parquet(folder / "rows.parquet", row_group_size=20_000)
    rows.head(500).write_parquet(folder / "head.parquet")
    command = [sys.executable, "-c", CHILD, "rows.parquet", str(room), formula, repr(options)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout == "converged\n", done.stderr


def drawn(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_rows)
    return pl.DataFrame({"x": x, "y": np.digitize(x + rng.logistic(size=n_rows), [-1, 1])})


def test_the_default_limit_heeds_the_cap(tmp_path):
    """The spline's columns alone would take 320 MB."""
    options = {"family": "ordinal", "alpha": 0.1}
    assert_converges_within(250_000_000, drawn(400_000), tmp_path, "y ~ bs(x, df=100)", **options)


def test_a_large_set_needs_no_table_of_all_its_rows(tmp_path):
    """Such a table would have 8 million cells, of at least 24 bytes."""
    rows = drawn(4000).with_columns(y=pl.int_range(pl.len()) % 2, set=0)
    assert_converges_within(
        100_000_000, rows, tmp_path, "y ~ x", family="conditional", within="set"
    )
