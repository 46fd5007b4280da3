"""What every contestant implements, and the set-up that logitry and its peers share."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks.problems import cached_file

HERE = Path(__file__).parent
PENGUINS = HERE.parent / "examples" / "penguins.csv"


def allowed_threads():
    return int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


class Entrant:
    """One way to solve a problem. Only `run` is timed, so `prepare` may import and convert."""

    first_tolerance = 1e-3  # where tuning starts; None if there is no tolerance to tune
    threaded = True  # whether the thread count makes a difference
    in_process = True  # whether the work, and so its memory, is in the measured process
    own_seconds = None  # set by an entrant that times itself, inside another program

    def __init__(self, problem, **options):
        self.problem = problem
        self.prepare(**options)

    def prepare(self, **options):
        raise NotImplementedError

    def run(self, tolerance):
        raise NotImplementedError

    def objective(self):
        """The last run's objective, or one for each model that it fitted."""
        return self.problem.objective(self.model.coef_, self.model.intercept_)

    def passes(self):
        return None

    def iterations(self):
        # Of the last run, if the tolerance decides nothing but when they stop.
        return None


class OnFrame:
    """Judges an estimator by its activations, since each library orders levels its own way."""

    def objective(self):
        return self.problem.loss(self.activations()) + self.problem.penalty(self.model.coef_)

    def activations(self):
        return self.model.decision_function(self.problem.X)


class CrossValidation(Entrant):
    """Ten values of C by five folds. Every one of the fifty fits is judged."""

    Cs = np.logspace(-4, 4, 10)

    def prepare(self, **options):
        self.folds = list(StratifiedKFold(5).split(self.problem.X, self.problem.y))
        self.model = self.estimator(
            Cs=self.Cs,
            l1_ratios=(0.0,),
            cv=self.folds,
            scoring="neg_log_loss",
            use_legacy_attributes=False,
            **options,
        )

    def objective(self):
        X, y = self.problem.X, self.problem.y
        return [
            replace(self.problem, X=X[train], y=y[train], C=C).objective(V[:, :-1], V[:, -1])
            for (train, _), path in zip(self.folds, self.model.coefs_paths_[:, 0], strict=True)
            for C, V in zip(self.Cs, path, strict=True)
        ]


class Prediction(Entrant):
    """`predict_proba` on all rows at once, or on the first `singly` rows one at a time."""

    first_tolerance = None

    def prepare(self, singly=0):
        X, y = self.problem.X, self.problem.y
        self.model = self.estimator(tol=1e-14).fit(X[:20_000], y[:20_000])
        self.batches = [X[i : i + 1] for i in range(singly)] or [X]

    def run(self, tolerance):
        self.probabilities = [self.model.predict_proba(batch) for batch in self.batches]

    def objective(self):
        P = np.vstack(self.probabilities)
        return -np.log(P[np.arange(len(P)), self.problem.y[: len(P)]]).mean()


def as_csv(problem):
    """The `customers` problem as a file whose outcome is the column `y`."""
    return cached_file(
        "customers.csv", lambda to: problem.X.assign(y=problem.y).to_csv(to, index=False)
    )


def on_cluster(problem, workers):
    """A client of single-threaded worker processes on loopback, and the rows, held by them."""
    import dask.array as da
    from distributed import Client, wait

    client = Client(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address=None,
        silence_logs="CRITICAL",
    )
    rows = len(problem.y) // 8
    X, y = client.persist([da.from_array(problem.X, (rows, -1)), da.from_array(problem.y, rows)])
    wait([X, y])
    client.rebalance()
    return client, X, y
