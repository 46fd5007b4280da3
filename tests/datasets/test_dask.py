import os
import pickle
import socket
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import logitry
from logitry import LogisticRegression, LogisticRegressionCV
from logitry.data.files.table import Files
from logitry.datasets import Block, Resources
from logitry.datasets import cluster as clusters
from logitry.datasets.stored import StoredDataset
from logitry.matrices import Dense

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

FORMULA = "grade ~ a + b + c + job"


@pytest.fixture(scope="module")
def rows(frame):
    return frame.to_pandas()


@pytest.fixture(scope="module")
def arrays(rows):
    return rows[["a", "b"]].to_numpy(), rows.grade.to_numpy(dtype="U4")


def partitioned(rows, edges=(0, 0, 1, 700, 700, 5000)):
    """Empty partitions, one of a single row, and some of a single class."""
    parts = [rows[start:stop] for start, stop in zip(edges, (*edges[1:], None), strict=True)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=rows[:0])


def assert_same_estimator(estimator, expected):
    assert_array_equal(estimator.classes_, expected.classes_, strict=True)
    assert_allclose(estimator.coef_, expected.coef_, atol=1e-5)
    assert estimator.n_features_in_ == expected.n_features_in_


def test_awkward_partitions_and_unknown_categories(either, rows):
    data = partitioned(rows).astype({"job": "category", "grade": "category"})
    assert not data.job.cat.known
    model, expected = (logitry.fit(each, FORMULA, alpha=0.01) for each in (data, rows))
    assert (model.classes, model.terms) == (expected.classes, expected.terms)
    assert_allclose(model.report.objective, expected.report.objective, rtol=1e-8)
    assert model.evaluate(data).n_rows == expected.n_rows


def test_predictions_are_lazy_and_keep_gaps(either, rows):
    model, data = logitry.fit(rows, "paid ~ a + c + job"), partitioned(rows)
    with dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("computed")):
        classes, probabilities = model.predict(data), model.predict_proba(data)
    assert isinstance(classes, da.Array)
    assert None in model.predict(rows)
    assert classes.compute().tolist() == model.predict(rows).tolist()
    assert_allclose(probabilities.compute(), model.predict_proba(rows))
    with pytest.raises(logitry.InputError, match="no column named 'job'"):
        model.predict(data.drop(columns="job"))
    with pytest.raises(logitry.InputError, match="two dimensions"):
        model.predict(data.a)


@pytest.mark.parametrize(
    "options",
    [{"C": np.inf}, {"l1_ratio": 1, "C": 0.01}, {"class_weight": "balanced", "multi_class": "ovo"}],
)
def test_estimator_on_arrays_cut_differently(either, arrays, rows, options):
    (X, y), weights = arrays, rows.trials.to_numpy()
    make = partial(LogisticRegression, tol=1e-13, **options)
    lazy_X, lazy_y = da.from_array(X, ((0, 3000, len(X) - 3000), 1)), da.from_array(y, 5000)
    estimator, expected = make().fit(lazy_X, lazy_y, weights), make().fit(X, y, weights)
    assert_same_estimator(estimator, expected)
    for method in ("predict_proba", "decision_function"):
        lazy = getattr(estimator, method)(lazy_X)
        assert lazy.shape == (len(X), 3)
        assert_allclose(lazy.compute(), getattr(estimator, method)(X))


def test_estimator_on_unknown_chunk_sizes(either, arrays):
    X, y = arrays
    lazy_X, lazy_y, kept = da.from_array(X, (4000, -1)), da.from_array(y, 4000), X[:, 0] > -1
    lazy_X, lazy_y = lazy_X[lazy_X[:, 0] > -1], lazy_y[lazy_X[:, 0] > -1]
    expected = LogisticRegression(tol=1e-13).fit(X[kept], y[kept])
    for labels in (lazy_y, y[kept]):
        estimator = LogisticRegression(tol=1e-13).fit(lazy_X, labels)
        assert_same_estimator(estimator, expected)
    assert np.isnan(lazy_X.shape[0])
    assert_array_equal(estimator.predict(lazy_X).compute(), estimator.predict(X[kept]))
    assert estimator.score(lazy_X, lazy_y) == estimator.score(X[kept], y[kept])


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "job"]])
def test_estimator_on_frames(either, rows, columns):
    data = partitioned(rows)
    estimator = LogisticRegression(tol=1e-13).fit(data[columns], data.paid)
    assert_same_estimator(estimator, LogisticRegression(tol=1e-13).fit(rows[columns], rows.paid))
    assert estimator.feature_names_in_.tolist() == columns
    assert_array_equal(estimator.predict(data[columns]).compute(), estimator.predict(rows[columns]))


def test_sparse_chunks(arrays):
    X, y = np.maximum(arrays[0] - [0, 2000], 0), arrays[1]
    lazy = da.from_array(X, (5000, -1)).map_blocks(sparse.csr_matrix)
    make = partial(LogisticRegression, tol=1e-13)
    assert_same_estimator(make().fit(lazy, y), make().fit(X, y))


def test_cross_validated_estimator(client, arrays):
    (X, y), make = arrays, partial(LogisticRegressionCV, Cs=[1e-4, 1], cv=2, tol=1e-13)
    assert_same_estimator(make().fit(da.from_array(X, (5000, -1)), y), make().fit(X, y))


def test_a_lazy_prediction_outlives_a_refit(arrays):
    X, y = arrays
    estimator = LogisticRegression().fit(X, y)
    lazy, expected = estimator.predict(da.from_array(X, (5000, -1))), estimator.predict(X)
    estimator.fit(X, y == "low")
    assert_array_equal(lazy.compute(), expected)


def test_refusals(either, rows, arrays):
    X, y = da.from_array(arrays[0], (5000, -1)), arrays[1]
    with pytest.raises(logitry.InputError, match="12,060 rows, but its labels or weights have 9"):
        LogisticRegression().fit(X, y[:9])
    with pytest.raises(logitry.InputError, match="NaN or infinity at row 7000, column 0"):
        LogisticRegression().fit(da.where(np.arange(len(y))[:, None] == 7000, np.nan, X), y)
    with pytest.raises(logitry.InputError, match="no rows to fit"):
        logitry.fit(partitioned(rows).query("a > 99"), FORMULA)
    with pytest.raises(logitry.InputError, match="named columns"):
        logitry.fit(X, target="y")


def test_bad_rows_are_located_by_partition(client, rows):
    data = partitioned(rows.assign(a=rows.a.mask(rows.index == 702, np.inf)))
    with pytest.raises(logitry.InputError, match=r"partition 4 .*'a' is infinite in row 3 "):
        logitry.fit(data, "paid ~ a")
    with pytest.raises(logitry.InputError, match="workers each have their own"):
        logitry.fit(data, "paid ~ b", memory_limit="1GB")


def test_the_tree_merges_in_order(client, monkeypatch):
    monkeypatch.setattr(clusters, "BRANCHES", 3)
    partitions = clusters.Partitions(client, [[future] for future in client.map(str, range(20))])
    assert partitions.reduce(lambda item: [int(item[0])]) == list(range(20))


def test_a_lasso_on_one_partition(client, rows):
    """No merge then copies its Hessian out of the message in which it came."""
    options = {"alpha": 0.001, "l1_ratio": 1, "group_lasso": True}
    model = logitry.fit(dd.from_pandas(rows, npartitions=1), FORMULA, **options)
    assert_allclose(model.report.objective, logitry.fit(rows, FORMULA, **options).report.objective)
    alone = clusters.Partitions(client, [[0]])
    for size in range(8):
        _, array = alone.reduce(lambda _, size=size: (np.ones(size, bool), np.ones(3)))
        assert array.flags.aligned and array.flags.writeable


@pytest.mark.parametrize("branches", [2, clusters.BRANCHES])
def test_a_tall_fit_takes_few_passes_and_keeps_rows_on_the_workers(client, monkeypatch, branches):
    monkeypatch.setattr(clusters, "BRANCHES", branches)
    rng = da.random.default_rng(0)
    X = rng.normal(size=(100_000, 5), chunks=(25_000, 5))
    y = X.sum(axis=1) / 3 > rng.normal(size=100_000, chunks=25_000)
    received, compute = [], clusters.Partitions._branches

    def record(*arguments):
        received.append(compute(*arguments))
        return received[-1]

    monkeypatch.setattr(clusters.Partitions, "_branches", record)
    report = LogisticRegression(C=np.inf).fit(X, y).report_
    assert (report.status, report.solver) == ("converged", "lbfgs")
    assert report.passes <= 10
    assert 0 < len(pickle.dumps(received)) < X.nbytes / 100


def test_fits_inside_tasks_give_up_their_threads(client, arrays):
    """These take every thread of the cluster, so their passes would otherwise wait for ever."""
    X, y = arrays

    def fit(C):
        return LogisticRegression(C=C, tol=1e-13).fit(da.from_array(X, (5000, -1)), y)

    futures = [client.submit(fit, 1, workers=each, pure=False) for each in client.nthreads()]
    for future in futures:
        assert_same_estimator(future.result(timeout=300), LogisticRegression(tol=1e-13).fit(X, y))


def test_the_scheduler_sees_every_pass(client, arrays):
    """It judges by its tasks whether the cluster is idle, and may be shrunk or shut down."""
    from distributed import get_task_stream

    with get_task_stream(client) as tasks:
        estimator = LogisticRegression().fit(da.from_array(arrays[0], (5000, -1)), arrays[1])
    passes = {task["key"][0] for task in tasks.data if "logitry_pass" in str(task["key"])}
    assert len(passes) >= estimator.report_.passes > 2


def kill_a_worker_on_the_third_pass(client, monkeypatch):
    """The worker ends its own process while it holds blocks and the pass is under way."""
    victim = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
    pid, reduce = client.run(os.getpid)[victim], StoredDataset.reduce

    def deadly(dataset, function):
        def die(block):
            return os._exit(1) if os.getpid() == pid else function(block)

        return reduce(dataset, die if dataset.passes.count == 2 else function)

    monkeypatch.setattr(StoredDataset, "reduce", deadly)
    return victim


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("paid ~ a + job", {"limits": {"a": (0, 0.01)}}),
        ("trials ~ a + job", {"family": "ordinal"}),
        ("paid ~ a + job", {"family": "conditional", "within": "set"}),
    ],
)
def test_a_killed_worker_does_not_change_a_bit(client, rows, monkeypatch, formula, options):
    data = dd.from_pandas(rows.assign(set=rows.index % 2999), npartitions=4)
    expected = logitry.fit(data, formula, **options)
    victim = kill_a_worker_on_the_third_pass(client, monkeypatch)
    model = logitry.fit(data, formula, **options)
    assert victim not in client.nthreads()
    assert model.report == expected.report
    assert_array_equal(model.coef, expected.coef)


def test_files_are_sent_again_when_a_worker_is_killed(client, cluster, csv, monkeypatch):
    expected = logitry.fit(csv, FORMULA, memory_limit="100KB")
    victim = kill_a_worker_on_the_third_pass(client, monkeypatch)
    with clusters.connect(cluster.scheduler_address) as other:
        model = logitry.fit(
            Files(csv, resources=Resources(client=other)), FORMULA, memory_limit="100KB"
        )
    assert victim not in client.nthreads()
    assert_allclose(model.report.objective, expected.report.objective, rtol=1e-8)


def test_a_block_goes_to_the_next_worker_if_one_dies_as_it_receives(client, monkeypatch):
    from distributed.comm import CommClosedError

    dying, scatter = {min(client.nthreads())}, client.scatter

    def failing(blocks, workers, **options):
        if dying.issuperset(workers):
            raise CommClosedError
        return scatter(blocks, workers, **options)

    monkeypatch.setattr(client, "scatter", failing)
    blocks = [Block(Dense(np.ones((n, 1))), np.zeros(n)) for n in (1, 2, 3)]
    sent = clusters.SentPartitions(client, blocks)
    assert sent.reduce(lambda item: [len(clusters.placed(item))]) == [1, 2, 3]
    dying.update(client.nthreads())
    with pytest.raises(logitry.InputError, match="would not take the rows"):
        clusters.SentPartitions(client, blocks)


def test_the_command_line_fits_on_a_scheduler(client, cluster, csv, rows, tmp_path):
    from distributed import get_task_stream

    command = [
        sys.executable,
        "-m",
        "logitry",
        "fit",
        csv,
        "-f",
        FORMULA,
        "-o",
        tmp_path / "m.json",
    ]
    with get_task_stream(client) as tasks:
        subprocess.run([*command, "--scheduler", cluster.scheduler_address], check=True)
    assert any("logitry_pass" in str(task["key"]) for task in tasks.data)
    objective = logitry.load(tmp_path / "m.json").report.objective
    assert_allclose(objective, logitry.fit(rows, FORMULA).report.objective, rtol=1e-8)


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(logitry.InputError, match="Cannot reach"), clusters.connect(address):
            pass
