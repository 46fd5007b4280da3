import numpy as np
import polars as pl
import pytest

N_ROWS = 12_000


@pytest.fixture(scope="session")
def frame():
    """Sorted by class, with a level that only the last rows have and a few missing values."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    job = rng.choice(["clerk", "farmer", "nurse"], N_ROWS)
    activations = X @ rng.normal(size=(3, 3)) / 2 + np.outer(job == "nurse", [0, 1, -1])
    grade = (activations + rng.gumbel(size=(N_ROWS, 3))).argmax(axis=1)
    trials = rng.integers(0, 5, N_ROWS)
    rows = pl.DataFrame(
        {
            "a": X[:, 0].round(4),
            "b": (2000 + 10 * X[:, 1]).round(3),
            "c": np.where(rng.random(N_ROWS) < 0.01, np.nan, X[:, 2].round(4)),
            "job": job,
            "grade": np.array(["high", "low", "mid"])[grade],
            "paid": (grade > 0).astype(int),
            "trials": trials,
            "share": rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0]))) / np.maximum(trials, 1),
            "shift": rng.normal(size=N_ROWS).round(2) / 4,
            "town": rng.integers(0, 40, N_ROWS),
        },
        nan_to_null=True,
    ).sort("grade", maintain_order=True)
    late = rows.sample(60, seed=0).with_columns(job=pl.lit("actor"))
    return pl.concat([rows, late])


@pytest.fixture(scope="session")
def csv(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("scale") / "rows.csv"
    frame.write_csv(path)
    return path


@pytest.fixture(scope="session")
def cluster():
    import dask
    from distributed import LocalCluster

    # On a busy machine a killed worker may restart slowly, and must not be given up on.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs="CRITICAL",
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=300)
        yield client


@pytest.fixture(params=["cluster", "no client"])
def either(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
