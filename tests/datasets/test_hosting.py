"""Living in someone else's process: threads, forks, limits and Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from truth import draw

import logitry
from logitry.core import library
from logitry.datasets import ONE_THREAD
from logitry.datasets.threads import ordered_map
from logitry.matrices import Dense, Scaling
from logitry.objective import Objective

PROBLEM = draw(0, 60_000, 12)
SETUP = """
import numpy as np, logitry
rng = np.random.default_rng(0)
X = rng.normal(size=(60_000, 12))
y = X[:, 0] + rng.logistic(size=len(X)) > 0
fit = lambda **options: logitry.LogisticRegression(**options).fit(X, y).coef_
"""
pytestmark = pytest.mark.usefixtures("threaded_blas")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def fit(_=None):
    return logitry.LogisticRegression().fit(PROBLEM.X, PROBLEM.y).coef_.tobytes()


def run(script, **variables):
    command, environment = [sys.executable, "-c", script], os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stray_stop_iteration_does_not_cut_a_map_short(threads):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(ordered_map(lambda items: next(iter(items)), [[1], [], [2]], threads))


def test_an_estimators_warning_points_at_the_callers_line():
    with pytest.warns(logitry.SeparationWarning) as caught:
        logitry.LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert {each.filename for each in caught} == {__file__}


def test_thread_limits_are_obeyed_and_restored():
    def threads_used(threads):
        with ONE_THREAD.claimed(threads) as resources:
            assert blas_threads() == {1}
            return set(ordered_map(lambda _: threading.get_ident(), range(8), resources.threads))

    fit()
    with threadpool_limits(2):
        before = blas_threads()
        assert threads_used(1) == {threading.get_ident()}
        with pytest.raises(ZeroDivisionError), ONE_THREAD.claimed(2):
            list(ordered_map(lambda x: 1 / x, [1, 0, 1], 2))
        assert blas_threads() == before
    with threadpool_limits(1):
        assert threads_used(None) == {threading.get_ident()}


def test_an_interrupt_ends_the_tasks_of_other_threads_at_their_next_pass():
    running, outcomes = threading.Event(), []

    def task(_):
        if threading.current_thread() is threading.main_thread():
            running.wait(5)
            raise KeyboardInterrupt
        running.set()
        for _ in range(2000):
            list(ordered_map(threading.Event().wait, [0.01], 2))
        outcomes.append("finished")

    def items():
        yield 0
        running.wait(5)
        yield 1

    with pytest.raises(KeyboardInterrupt), ONE_THREAD.claimed(2):
        list(ordered_map(task, items(), 2))
    assert not outcomes


def test_fits_on_several_threads_at_once_agree():
    alone, before = fit(), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit, range(8))) == {alone}
    assert blas_threads() == before


def test_other_threads_run_during_a_pass():
    """Python is told never to switch threads, so only the core can let this one go on."""
    X, scaling = Dense(PROBLEM.X).storage, Scaling.identity(12)
    arguments = X, scaling._record, np.ones(60_000), None, 1, False, False, 0, 60_000
    result, interval, seen = np.zeros((13, 13)), sys.getswitchinterval(), []

    def work():
        for _ in range(500):
            if not seen:
                library.call("add_grams", *arguments, result)
        seen.append("worker")

    sys.setswitchinterval(1000)
    try:
        (worker := threading.Thread(target=work)).start()
        seen.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == ["main", "worker"]


def test_refits_hold_blas_to_one_thread(monkeypatch):
    seen, evaluate = [], Objective.evaluate
    rows = {"x": PROBLEM.X[:200, 0], "y": PROBLEM.y[:200]}
    model = logitry.fit(rows, target="y")

    def watched(objective, theta):
        seen.append(blas_threads())
        return evaluate(objective, theta)

    monkeypatch.setattr(Objective, "evaluate", watched)
    with threadpool_limits(2):
        model.lr_tests(rows), model.profile_intervals(rows)
    assert set().union(*seen) == {1}


def test_joblib_workers_agree():
    model = logitry.LogisticRegression()
    models = joblib.Parallel(2)(joblib.delayed(model.fit)(PROBLEM.X, PROBLEM.y) for _ in range(2))
    assert {model.coef_.tobytes() for model in models} == {fit()}


@posix_only
def test_a_forked_child_can_fit():
    script = """
import os
before = fit(n_jobs=2)
if os.fork() == 0:
    os._exit(0 if np.array_equal(fit(n_jobs=2), before) else 1)
print(os.wait()[1])
"""
    assert run(SETUP + script).strip() == "0"


@posix_only
def test_a_child_forked_after_polars_ran_works_or_says_why_not(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,0\n2,1\n3,0\n4,1\n")
    script = f"""
import os, signal, warnings, logitry
warnings.simplefilter("ignore")
path, rows = {str(tmp_path / "rows.csv")!r}, dict(x=[1, 2, 3, 4], y=[0, 1, 0, 1])
logitry.fit(path, target="y")
if os.fork() == 0:
    signal.alarm(60)
    model = logitry.fit(rows, target="y")
    print("Intercept" in str(model.summary()), model.evaluate(rows).auc, flush=True)
    try:
        print("spawn is not needed:", logitry.fit(path, target="y").n_rows, flush=True)
    except logitry.LogitryError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    first, second = run(script).splitlines()
    assert first == "True 0.75"
    assert "spawn" in second


@posix_only
def test_ctrl_c_ends_a_long_fit():
    script = """
fit()
print("ready", flush=True)
try:
    while True:
        fit(tol=1e-14)
except KeyboardInterrupt:
    print("stopped", fit().shape)
"""
    with subprocess.Popen([sys.executable, "-c", SETUP + script], stdout=-1, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        threading.Event().wait(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "stopped (1, 12)\n"


@posix_only
def test_ctrl_c_leaves_a_linear_program_behind():
    script = """
import os, signal, threading, numpy as np, scipy.optimize
from logitry.inference.separation.programs import linear_program
signal.signal(signal.SIGINT, signal.default_int_handler)
A = np.random.default_rng(0).normal(size=(1200, 600))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    linear_program(A[0], A * np.sign(A[:, :1]), np.zeros(len(A)), bounds=(-1, 1))
except KeyboardInterrupt:
    print("logitry-program" in [thread.name for thread in threading.enumerate()])
"""
    assert run(script).strip() == "True"


def test_a_small_fit_imports_nothing_heavy():
    example = Path(__file__).parents[2] / "examples" / "penguins.csv"
    script = f"""
import sys, logitry
logitry.fit({str(example)!r}, target="sex").summary()
heavy = ["sklearn", "pandas", "matplotlib", "dask", "scipy.stats"]
print([name for name in heavy if name in sys.modules])
"""
    assert run(script).strip() == "[]"


def test_the_workers_of_an_estimators_fit_do_not_load_scikit_learn():
    script = """
import dask.array as da, numpy as np, logitry
from distributed import Client

X = np.random.default_rng(0).normal(size=(400, 2))
X, y, weights = (da.from_array(each, 200) for each in (X, np.arange(400) % 2, np.ones(400)))
loaded = lambda: sorted({"logitry", "sklearn"} & set(__import__("sys").modules))
local = {"host": "127.0.0.1", "dashboard_address": None}
scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
with Client(n_workers=1, scheduler_kwargs=scheduler, **local) as client:
    logitry.LogisticRegression().fit(X, y, weights)
    print(*client.run(loaded).values())
"""
    assert run(script).strip() == "['logitry']"
