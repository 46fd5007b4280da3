"""Measurements of logitry alone. Each study yields the rows of one table."""

import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import logitry
from benchmarks import ours, peers
from benchmarks.problems import cached_file, load
from benchmarks.race import repeat
from benchmarks.worker import Worker, peak_memory

MB = 1e6
STREAMING_LIMIT_MB = 50


def warm_runs(entrant, problem):
    """The seconds of the fastest run, and the last run, whose memory holds no imports."""
    with Worker(entrant, problem) as worker:
        worker.run()  # A slow first run would otherwise be the only one.
        runs = repeat(worker.run)
    return min(run.seconds for run in runs), runs[-1]


def memory():
    cells = load("tall_raw").X.size
    for dtype in ("float64", "float32"):
        for order in "CF":
            entrant = partial(ours.Fit, layout={"dtype": dtype, "order": order})
            seconds, run = warm_runs(entrant, "tall_raw")
            size = cells * np.dtype(dtype).itemsize
            yield {
                "Input": f"{dtype}, {order} order",
                "Input, MB": size / MB,
                "Extra, MB": run.extra_bytes / MB,
                "Extra, % of input": 100 * run.extra_bytes / size,
                "Seconds": seconds,
                "Passes": run.passes,
            }


def growth():
    for what, entrant, *problems in [
        ("Rows: 100,000 to 1M, by 100 columns", ours.Fit, "few_rows", "tall_raw"),
        ("Non-zeros: 1M to 10M, in 100,000 × 50,000", ours.Fit, "few_nonzeros", "many_nonzeros"),
        ("Levels: 100,000 to 1M, in 2M rows", ours.FitFrame, "few_levels", "many_levels"),
    ]:
        seconds, size = [], []
        for problem in problems:
            fastest, run = warm_runs(entrant, problem)
            seconds.append(fastest)
            size.append((load(problem).nbytes + run.extra_bytes) / MB)
        yield {
            "Ten times the": what,
            "Seconds before": seconds[0],
            "Seconds after": seconds[1],
            "Time, ×": seconds[1] / seconds[0],
            "MB before": size[0],
            "MB after": size[1],
            "Memory, ×": size[1] / size[0],
        }


def streaming():
    problem = load("streamed")
    reference = peers.ScikitLearn(problem, solver="newton-cholesky")
    reference.run(tolerance=1e-10)
    for copies in (1, 10):
        model, seconds, peak = fit_streamed(problem, copies)
        yield {
            "Rows": model.n_rows,
            "As float64, MB": copies * problem.nbytes / MB,
            "Limit, MB": STREAMING_LIMIT_MB,
            "Peak of the process, MB": peak / MB,
            "Seconds": seconds,
            "Passes": model.report.passes,
            "Gap": abs(problem.objective(model.coef, model.intercept) / reference.objective() - 1),
        }


def repeated_csv(problem, copies):
    """A file of the rows, repeated: repeats leave the optimum where it was."""

    def write(path):
        frame = pl.from_numpy(problem.X, orient="row").with_columns(y=problem.y)
        with path.open("wb") as file:
            for copy in range(copies):
                frame.write_csv(file, include_header=copy == 0)

    return cached_file(f"streamed-{copies}.csv", write)


def fit_streamed(problem, copies):
    source = repeated_csv(problem, copies)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "model.json")
        command = [ours.COMMAND, "fit", source, "--target", "y", "-o", saved]
        seconds, peak = watch([*command, "--memory-limit", f"{STREAMING_LIMIT_MB}MB"])
        return logitry.load(saved), seconds, peak


def watch(command):
    """The seconds and the peak resident memory of a command."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(ProcessLookupError):
                peak = peak_memory(process.pid)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def workers():
    alone = None
    for count in (1, 2):
        seconds, run = warm_runs(partial(ours.FitOnCluster, workers=count), "tall_raw")
        alone = alone or seconds
        yield {
            "Workers": count,
            "Seconds": seconds,
            "Passes": run.passes,
            "Speed-up": alone / seconds,
        }


STUDIES = {study.__name__: study for study in (memory, growth, streaming, workers)}
