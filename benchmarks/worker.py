"""Runs one entrant in a process of its own, and measures its time and memory there."""

import ctypes
import gc
import multiprocessing
import os
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks.problems import load

# Numba's setting is for skglm and dask-ml.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float  # of the process and its children: steadier on a busy machine
    objective: np.ndarray
    passes: int | None
    iterations: int | None
    extra_bytes: int  # peak resident memory, above the level just before the run

    def gap(self, optimum):
        """The relative distance to the optimum; the worst one, if many models were fitted."""
        return float(np.nan_to_num(np.max(self.objective / optimum - 1), nan=np.inf, posinf=np.inf))


class Worker:
    """A fresh process that holds one prepared entrant. Use it in a `with` block."""

    def __init__(self, entrant, problem, environment=()):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with _environment(environment):
            self.process = psutil.Process(self.pool.submit(os.getpid).result())
        self.has_run = False
        self.prepared = self.pool.submit(_prepare, entrant, problem)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.pool.shutdown()

    def run(self, tolerance=None, cpu_limit=np.inf):
        """One measured run. Past `cpu_limit` seconds it raises, and the worker must be closed."""
        self.prepared.result()
        start = _cpu_seconds(self.process)
        timing = self.pool.submit(_time, tolerance, tidy=self.has_run)
        self.has_run = True
        while not wait([timing], timeout=0.25).done:
            if cpu_limit < np.inf and _cpu_seconds(self.process) - start > cpu_limit:
                raise TimeoutError
        return Run(**timing.result(), **self.pool.submit(_judge).result())


def peak_memory(pid="self"):
    """The most resident bytes that a process has held."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise ProcessLookupError(pid)
    return 1024 * int(found[1])


@contextmanager
def _environment(changes):
    before = dict(os.environ)
    os.environ.update(changes)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a timed import must not recompile pandas
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _cpu_seconds(process):
    return sum(process.cpu_times()[:2]) + _children_cpu_seconds(process)


def _children_cpu_seconds(process):
    seconds = sum(process.cpu_times()[2:4])  # those that have ended
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds


# The rest runs inside the worker.


def _prepare(entrant, problem):
    global _entrant
    warnings.simplefilter("ignore")  # an answer is judged by its objective alone
    _entrant = entrant(problem and load(problem))


def _time(tolerance, tidy):
    if tidy:  # never before a first run, which finds the heap as a script's would
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed by the last run would hide this one's
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resident = peak_memory()
    children = _children_cpu_seconds(psutil.Process())
    start, cpu_start = time.perf_counter(), time.process_time()
    _entrant.run(tolerance)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    cpu_seconds += _children_cpu_seconds(psutil.Process()) - children
    return {
        "seconds": _entrant.own_seconds or seconds,
        "cpu_seconds": _entrant.own_seconds or cpu_seconds,
        "extra_bytes": peak_memory() - resident,
    }


def _judge():
    return {
        "objective": np.asarray(_entrant.objective()),
        "passes": _entrant.passes(),
        "iterations": _entrant.iterations(),
    }
