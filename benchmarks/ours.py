"""logitry's entrants. None of them has a tolerance to tune: they run at the defaults."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import logitry
from benchmarks import entrant
from benchmarks.entrant import Entrant, OnFrame

COMMAND = Path(sys.executable).with_name("logitry")


class Fit(Entrant):
    def prepare(self, layout=None, **options):
        self.X = np.asarray(self.problem.X, **layout) if layout else self.problem.X
        self.y = self.problem.y
        self.model = logitry.LogisticRegression(
            C=self.problem.C, l1_ratio=self.problem.l1_ratio, **options
        )

    def run(self, tolerance):
        self.model.fit(self.X, self.y)

    def passes(self):
        return int(self.model.report_.passes)


class FitFrame(OnFrame, Fit):
    pass


class FitWithErrors(Fit):
    def run(self, tolerance):
        self.table = self.model.fit(self.X, self.y).model_.coefficients()

    def objective(self):
        if not np.isfinite(self.table["std_error"].to_numpy()).all():
            raise RuntimeError("The fit has no standard errors.")
        return super().objective()


class FitOnCluster(Fit):
    in_process = False

    def prepare(self, workers=2):
        super().prepare()
        self.client, self.X, self.y = entrant.on_cluster(self.problem, workers)


class FitPath(Entrant):
    def prepare(self):
        import polars as pl

        self.frame = pl.from_numpy(self.problem.X, orient="row").with_columns(y=self.problem.y)
        self.alphas = self.problem.path_alphas()

    def run(self, tolerance):
        self.models = logitry.fit_path(
            self.frame, target="y", alphas=self.alphas, l1_ratio=1, standardize=False
        )

    def objective(self):
        coefs, intercepts = zip(
            *((model.coef, model.intercept) for model in self.models), strict=True
        )
        return self.problem.path_objectives(coefs, intercepts)

    def passes(self):
        return sum(int(model.report.passes) for model in self.models)


class CrossValidate(entrant.CrossValidation):
    def estimator(self, **options):
        return logitry.LogisticRegressionCV(**options)

    def run(self, tolerance):
        self.model.fit(self.problem.X, self.problem.y)


class Predict(entrant.Prediction):
    def estimator(self, tol):
        return logitry.LogisticRegression(tol=tol)


class PenguinsCommand(Entrant):
    in_process = False

    def prepare(self):
        self.command = [COMMAND, "fit", entrant.PENGUINS, "--target", "sex"]

    def run(self, tolerance):
        subprocess.run(self.command, check=True, capture_output=True)

    def objective(self):
        fit = json.loads(subprocess.run([*self.command, "--json"], capture_output=True).stdout)
        return -fit["log_likelihood"] / fit["n_rows"]


class CsvCommand(Entrant):
    in_process = False

    def prepare(self):
        self.folder = tempfile.TemporaryDirectory()
        self.saved = Path(self.folder.name, "model.json")
        source = entrant.as_csv(self.problem)
        self.command = [COMMAND, "fit", source, "--target", "y", "-o", self.saved]

    run = PenguinsCommand.run

    def objective(self):
        return self.problem.loss(logitry.load(self.saved).activations(self.problem.X))

    def passes(self):
        return int(logitry.load(self.saved).report.passes)
