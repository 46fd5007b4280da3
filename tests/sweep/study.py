"""Random rows for a case, the call that fits them, and the same problem for the reference."""

import re
from types import SimpleNamespace
from unittest import mock

import array_api_strict as xp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
from scipy import sparse
from sweep.reference import Choices, Intervals, Program

import logitry
from logitry.objective import PLAN

L1_RATIOS = {"ridge": 0, "lasso": 1, "elastic_net": 0.4, "group_lasso": 0.9}
LIMITS = [(0, np.inf), (-np.inf, 0), (-0.1, 0.2), (0.1, np.inf), (0.3, 0.3)]
# These send a few rows along the routes of many rows, or of too many columns for a Hessian.
SLOW = dict.fromkeys(["quick_newton", "quick_pass", "quick_hessian", "few_rows"], 0)
NO_ROOM = dict.fromkeys(["stored_hessian", "stored_passes", "preconditioner_passes"], 0)
PLANS = {
    "small": {},
    "tall": SLOW | {"least_sample": 20, "screened_cells": (0, 10**9), "row_space": 1.1},
    "wide": SLOW | NO_ROOM | {"quick_product": 0, "few_coefficients": 0, "rough_classes": 3},
}


class Study(SimpleNamespace):
    """It has an attribute for each axis. Numbers are x0, x1, ..., and factors are f0, f1, ...."""

    def __init__(self, seed, case):
        super().__init__(**case)
        self.seed, self.case = seed, case
        rng = self.rng = np.random.default_rng(seed)
        # The later seeds of a long sweep have taller tables.
        self.n = {"wide": 36, "tall": 600 * 2 ** (seed[0] % 6)}.get(
            self.data, rng.choice([120, 300])
        )
        self.n_classes = rng.integers(3, 5) if self.family in ("softmax", "ordinal") else 2
        self.in_sets = self.family == "conditional"
        self.has_intercept = self.rows != "no_intercept" and not self.in_sets
        self.is_design = self.cov in ("survey", "sampling_weights")
        self.has_weights = self.rows in ("weights", "zero_weights")
        # The rows of a unit share their weight and cluster. Those of a set lie anywhere.
        self.unit = np.arange(self.n)
        if self.in_sets:
            self.unit = rng.permutation(self.unit.repeat(rng.integers(2, 6, self.n))[: self.n])
        self.offset = rng.normal(size=self.n) * (self.rows == "offset")
        self._draw_outcome(self._draw_columns())
        self._draw_weights()
        self._draw_options()

    def _draw_columns(self):
        """Return columns of about unit size, from which the classes are drawn."""
        rng, n, data = self.rng, self.n, self.data
        p = rng.integers(25, 55) if data == "wide" else rng.integers(3, 6)
        sizes = {"codes": [4, 3, p], "stacked": [4]}.get(self.storage, [])
        self.factors = {f"f{j}": rng.permutation(n) % size for j, size in enumerate(sizes)}
        if self.storage == "codes":
            p = 0
            if data == "redundant":
                self.factors["f2"] = self.factors["f0"] // 2
        Z = rng.normal(size=(n, p)) + rng.choice([0, 1]) * rng.normal(size=(n, 1))
        if self.storage == "sparse":
            Z *= rng.random(Z.shape) < 0.4
        X, self.scales = Z.copy(), np.ones(p)
        if data == "scaled":
            self.scales = 10.0 ** rng.integers(-6, 7, p)
        elif data == "shifted":
            X += rng.choice([0, 30, 2000, -1e4], p)
        elif data == "collinear":
            X[:, 2] = Z[:, 1] + 10 ** rng.uniform(-4, -2) * Z[:, 2]
        elif data == "redundant" and p:
            X = (X * 64).round() / 64
            X[:, 2] = X[:, 0] - 2 * X[:, 1]
        elif data == "outlier":
            X[rng.integers(n), rng.integers(p)] = rng.choice([1e2, -1e3, 1e4])
        X *= self.scales
        self.X = X.astype(np.float32) if self.storage == "float32" else X
        return np.column_stack([Z, *(np.eye(f.max() + 1)[f] for f in self.factors.values())])

    def _draw_outcome(self, Z):
        rng, n, K = self.rng, self.n, self.n_classes
        signal = {"steep": 6, "separated": 30}.get(self.data, 1) / np.sqrt(Z.shape[1])
        scores = Z @ rng.normal(size=(Z.shape[1], K)) * signal
        if self.family == "ordinal":
            scores = np.outer(scores[:, 0], np.arange(K)) - (np.arange(K) - K / 2) ** 2 / 2
        scores[:, 1:] += self.offset[:, None]
        if self.data == "rare":
            scores[:, rng.integers(K)] -= 4
        draws = (scores + rng.gumbel(size=(4, n, K))).argmax(axis=2)
        draws[:, : 2 * K] = np.where(self.data == "separated", draws[:, : 2 * K], [*range(K)] * 2)
        while absent := list(set(range(K)) - set(draws[0])):
            draws[:, absent] = absent
        self.y, self.counts = draws[0], np.eye(K)[draws[0]]
        if self.rows == "counts":
            self.counts += (np.eye(K)[draws[1:]] * rng.integers(2, size=(3, n, 1))).sum(axis=0)
        elif self.rows == "shares":
            self.counts = np.eye(K)[draws].mean(axis=0)

    def _draw_weights(self):
        rng, n, unit = self.rng, self.n, self.unit
        self.weights = np.ones(n)
        if self.has_weights:
            self.weights = rng.integers(self.rows == "weights", 4, n)[unit] * 1.0
        self.cluster = rng.permutation(n)[unit] % 36 if self.cov != "sampling_weights" else unit
        self.stratum = self.cluster % 3 * (self.cov == "survey")
        self.sampling = rng.lognormal(5, 0.7, n)[unit]
        self.subset = (rng.random(n) < 0.85)[unit] if self.is_design else np.ones(n, bool)
        keeps_classes = np.isin(unit, unit[np.unique(self.y, return_index=True)[1]])
        self.subset |= keeps_classes
        self.weights[keeps_classes] = self.weights[keeps_classes].clip(1)
        self.class_weights = np.ones(self.n_classes)
        if self.rows == "class_weight":
            self.class_weights = rng.permutation([0.5, 1, 3, 10])[: self.n_classes]

    def _draw_options(self):
        rng = self.rng
        self.numbers = [f"x{j}" for j in range(self.X.shape[1])]
        self.variables = ["x"] if self.storage == "list" else [*self.numbers, *self.factors]
        self.alpha = 10 ** rng.uniform(-5, -1) * (self.penalty in L1_RATIOS)
        self.l1_ratio = L1_RATIOS.get(self.penalty, 0)
        if self.penalty == "group_lasso" and rng.random() < 0.5:
            self.l1_ratio = 1
        self.standardize = self.call != "estimator" and rng.random() < 0.6
        self.tol = 1e-4 if self.stop == "loose" else 1e-8
        some = [self.variables[0], *rng.permutation(self.variables[1:])[:2].tolist()]
        self.penalty_factor, self.limits, self.monotone = {}, {}, {}
        if self.shape == "penalty_factor":
            self.penalty_factor = dict(zip(some, [0, 3, 0.2][-len(some) :], strict=True))
            if self.data in ("redundant", "separated", "rare") and self.seed[1] % 2:
                free = [*self.numbers[:3], "f0", "f2"]  # These may have no one optimum.
                self.penalty_factor |= {name: 0 for name in free if name in self.variables}
        elif self.shape == "limits":
            for name in some:
                scale = self.scales[int(name[1:] or 0)] if name[0] == "x" else 1
                self.limits[name] = tuple(np.divide(LIMITS[rng.integers(5)], scale))
        elif self.shape == "monotone":
            self.monotone = {name: int(rng.choice([-1, 1])) for name in [*some, *self.factors]}
        if self.alpha and (self.limits or self.monotone) and self.seed[1] % 5 == 4:
            free = [*some[1:2], *self.factors][self.seed[1] % 2 :]
            self.penalty_factor = dict.fromkeys(free, 0)

    # The call.

    def fit(self, folder):
        with (
            dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}),
            mock.patch.dict(vars(PLAN), PLANS[self.plan]),
        ):
            return self._estimator() if self.call == "estimator" else self._model(folder)

    def _common_options(self):
        options = {"l1_ratio": self.l1_ratio, "solver": self.solver, "tol": self.tol}
        options["group_lasso"] = self.penalty == "group_lasso"
        if self.stop == "early" or self.solver in ("gd", "sgd"):
            options["max_iter"] = 2 if self.stop == "early" or self.solver == "sgd" else 30
        if self.rows == "class_weight":
            options["class_weight"] = dict(enumerate(self.class_weights))
        return options

    def _estimator(self):
        X = self._array()
        if self.source in ("polars", "pandas") or self.factors or self.storage == "list":
            X = self._as_source(self._predictors(str), None)
        elif self.source == "dask":
            X = da.from_array(X, chunks=(self.n // 3, -1))
        options = self._common_options()
        for name in ("penalty_factor", "limits"):
            given = getattr(self, name)
            by_index = {self.variables.index(key): value for key, value in given.items()}
            options[name] = by_index or None
        total = self.weights @ self.class_weights[self.y]
        C = 1 / (self.alpha * total) if self.alpha else np.inf
        estimator = logitry.LogisticRegression(C=C, fit_intercept=self.has_intercept, **options)
        return estimator.fit(X, self.y, self.weights if self.has_weights else None).model_

    def _model(self, folder):
        options = self._common_options() | {"firth": self.penalty == "firth"}
        for name in ("penalty_factor", "limits", "monotone"):
            options[name] = getattr(self, name) or None
        options["standardize"] = self.standardize
        options |= {
            "ordinal": {"family": "ordinal"},
            "conditional": {"family": "conditional", "within": "set"},
        }.get(self.family, {})
        design = {"sampling_weights": "sampling", "subset": "subset"}
        options |= {
            "cluster": {"cov": "cluster", "cluster": "cluster"},
            "survey": design | {"cluster": "cluster", "strata": "stratum"},
            "sampling_weights": design,
        }.get(self.cov, {"cov": self.cov})
        if self.storage in ("sparse", "device"):
            data = [(self._array(), self.y, self.weights)[: 2 + self.has_weights]]
        else:
            data = [self._as_source(self._predictors(int) | self._roles(), folder), self._formula()]
            options |= {"weights": "weights"} if self.has_weights else {}
            options |= {"offset": "offset"} if self.rows == "offset" else {}
            options |= {"memory_limit": "2kB"} if self.source == "stream" else {}
        if self.call == "path":
            alphas = (self.alpha or 1) * np.array([4, 2.2, 1.5, 1])
            return logitry.fit_path(*data, alphas=alphas, **options)[-1]
        if self.call == "start":
            kept = {name: options[name] for name in ("family", "within") if name in options}
            if self.seed[1] % 2:
                options["start"] = logitry.fit(*data, alpha=1e-3, **kept)
            else:
                other = self._stranger()
                columns = other._predictors(int) | other._roles()
                options["start"] = logitry.fit(columns, other._formula(), alpha=1e-5, **kept)
        return logitry.fit(*data, alpha=self.alpha, **options)

    def _stranger(self):
        """Return other rows of the same classes, whose model is a poor start."""
        kinds = ["separated", "easy", "scaled", "shifted"][: 2 if self.storage == "codes" else 4]
        case = self.case | {"data": kinds[self.seed[1] // 2 % len(kinds)]}
        others = (Study((self.seed[0], self.seed[1], k), case) for k in range(1, 100))
        return next(each for each in others if each.n_classes == self.n_classes)

    def _formula(self):
        terms = [f"C({name})" if name in self.factors else name for name in self.variables]
        classes = [f"n{k}" for k in range(self.n_classes)][:: -1 if self.n_classes == 2 else 1]
        outcome = f"cbind({', '.join(classes)})" if self.rows in ("counts", "shares") else "y"
        return f"{outcome} ~ {' + '.join(terms)}" + " - 1" * (self.rows == "no_intercept")

    def _predictors(self, level_type):
        numbers = (
            {"x": self.X} if self.storage == "list" else zip(self.numbers, self.X.T, strict=True)
        )
        return dict(numbers) | {name: f.astype(level_type) for name, f in self.factors.items()}

    def _roles(self):
        names = "y", "weights", "offset", "cluster", "stratum", "sampling", "subset"
        counts = {f"n{k}": column for k, column in enumerate(self.counts.T)}
        return {name: getattr(self, name) for name in names} | counts | {"set": self.unit}

    def _array(self):
        if self.storage == "device":
            return xp.asarray(self.X, device=xp.Device("device1"))
        return sparse.csr_array(self.X) if self.storage == "sparse" else self.X

    def _as_source(self, columns, folder):
        if self.source == "memory":
            return columns
        frame = pl.DataFrame(columns)
        if self.source in ("polars", "pandas", "dask"):
            frame = frame if self.source == "polars" else frame.to_pandas()
            return dd.from_pandas(frame, 3) if self.source == "dask" else frame
        # A stream has a block for each file, however small.
        parts = list(frame.iter_slices(self.n // 3 + 1 if self.source == "stream" else self.n))
        is_text = self.source != "parquet" and self.storage not in ("list", "float32")
        paths = [folder / f"{i}.{'csv' if is_text else 'parquet'}" for i in range(len(parts))]
        for part, path in zip(parts, paths, strict=True):
            part.write_csv(path) if is_text else part.write_parquet(path)
        return paths


class Reference:
    """A study's problem in a model's terms, on columns that are centred and scaled."""

    def __init__(self, study, terms):
        self.study, K = study, study.n_classes
        parts = [re.fullmatch(r"(\w+)(?:\[(\d+)\])?", term).groups() for term in terms]
        self.owners = np.array([name for name, _ in parts])
        X = np.column_stack([self._column(*part) for part in parts]).astype(float)

        row_weights = study.weights * study.subset * (study.sampling if study.is_design else 1)
        if study.is_design:
            row_weights /= np.average(row_weights, weights=study.subset * study.counts.sum(axis=1))
        self.rows, y = np.nonzero(study.counts * row_weights[:, None])
        self.counts = study.counts[self.rows, y] * row_weights[self.rows]
        self.importance = study.class_weights[y]
        X, offset = X[self.rows], study.offset[self.rows]
        variances = np.cov(X.T, aweights=self.counts * self.importance, ddof=0).diagonal()
        is_scaled = study.standardize & ~np.isin(self.owners, list(study.factors))
        self.deviations = np.where(is_scaled & (variances > 0), np.sqrt(variances), 1)

        center = np.median(X, axis=0) * (study.has_intercept or study.in_sets)
        self.sizes = np.sqrt(((X - center) ** 2).mean(axis=0))
        self.sizes[self.sizes == 0] = 1
        Z = (X - center) / self.sizes
        self.width = K if study.family == "softmax" else 1
        self.n_intercepts = K - 1 if study.family == "ordinal" else self.width * study.has_intercept
        if study.in_sets:
            sets = [np.flatnonzero(study.unit[self.rows] == each) for each in set(study.unit)]
            sets = [rows for rows in sets if 0 < y[rows].sum() < len(rows)]
            self.likelihood = Choices.of_sets(Z, y, offset, sets)
            firsts = [rows[0] for rows in sets]
            self.rows, self.counts = self.rows[firsts], self.counts[firsts]
            self.importance = self.importance[firsts]
        elif study.family == "ordinal":
            self.likelihood = Intervals.of_classes(Z, y, offset, K)
        else:
            Z = np.column_stack([np.ones((len(Z), int(study.has_intercept))), Z])
            self.likelihood = Choices.of_classes(Z, y, offset, K)

        size = self.n_intercepts + len(terms) * self.width
        self.places = np.arange(self.n_intercepts, size).reshape(-1, self.width)
        # This maps the intercepts and then the slopes, in the data's units, to those on Z.
        self.to_scaled = np.diag(np.r_[np.ones(self.n_intercepts), self.sizes.repeat(self.width)])
        for k in range(self.n_intercepts):
            self.to_scaled[k, self.places[:, k % self.width]] = center
        self.program = self._program()

    def _column(self, name, index):
        study = self.study
        if name in study.factors:
            return study.factors[name] == int(index)
        return study.X[:, int(index or name[1:])]

    def _program(self):
        study, places, size = self.study, self.places, len(self.to_scaled)
        start, free, groups = np.zeros(size), np.ones(size, bool), np.arange(size)
        ridge, norms, identity, rules = np.zeros(size), np.zeros(size), np.eye(size), []
        if study.family == "ordinal":
            start[: self.n_intercepts] = np.linspace(1, -1, self.n_intercepts)
        if self.width > 1 and not study.alpha:
            free[:: self.width] = False
        for name in dict.fromkeys(self.owners):
            is_own = self.owners == name
            own, sizes = places[is_own], self.sizes[is_own, None]
            strength = study.alpha * study.penalty_factor.get(name, 1)
            scales = self.deviations[is_own, None] / sizes
            ridge[own] = strength * (1 - study.l1_ratio) * scales**2
            norms[own] = strength * study.l1_ratio * scales
            if study.penalty == "group_lasso":
                groups[own], norms[own] = own.min(), norms[own] * np.sqrt(len(own))
            if sign := study.monotone.get(name):
                free[own[:, 0]] &= self.width == 1
                # A number, or a factor's reference level, is measured from zero.
                is_from_zero = name not in study.factors or len(own) < len(
                    set(study.factors[name][study.subset & (study.weights > 0)])
                )
                for chain in own.T[free[own[0]]]:
                    start[chain] = sign * 0.01 * (1 + np.arange(len(chain))) * sizes[:, 0]
                    rises = np.diff(identity[chain] / sizes, axis=0, prepend=0)
                    rules += [(-sign * row, 0) for row in rises[1 - is_from_zero :]]
            if name in study.limits:
                for at, each in zip(own.ravel(), sizes.repeat(self.width), strict=True):
                    low, high = np.multiply(study.limits[name], each)
                    if free[at]:
                        margin = min(0.01, (high - low) / 4)
                        start[at], free[at] = np.clip(0, low + margin, high - margin), low < high
                        ends = (-identity[at], -low), (identity[at], high)
                        rules += [end for end in ends if free[at] and end[1] < np.inf]
        G, h = np.reshape([row for row, _ in rules], (-1, size)), np.array([b for _, b in rules])
        peaks = np.abs(G).max(axis=1)
        weights = self.counts * self.importance
        shape = ridge, norms, groups, G / peaks[:, None], h / peaks
        return Program(self.likelihood, weights, start, free, *shape)

    def parameters(self, model):
        intercepts = model.intercept[: self.n_intercepts]
        return self.to_scaled @ np.append(intercepts, model.coef[: self.width].T)
