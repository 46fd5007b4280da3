"""Fits a lasso path to the raw doubles in the working folder, and prints the seconds it took."""

import sys
import time

import adelie
import numpy as np

y, alphas = np.fromfile("y"), np.fromfile("lambda")
X = np.fromfile("X").reshape(-1, len(y)).T
threads = int(sys.argv[1])
tolerances = dict.fromkeys(sys.argv[2].split(" and "), float(sys.argv[3]))


def path(X, alphas):
    options = {"n_threads": threads, "early_exit": False, "progress_bar": False} | tolerances
    return adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=alphas, **options)


path(X[:, :2], alphas[:2])
start = time.perf_counter()
fit = path(X, alphas)
print(time.perf_counter() - start)
np.column_stack([fit.intercepts, fit.betas.toarray()]).tofile("coefficients")
