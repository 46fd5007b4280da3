"""One set of checks for every storage kind, against the same numbers held as a NumPy array."""

import pickle

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from logitry import LogisticRegression
from logitry.core import passes
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families import log_probabilities, logit, probabilities
from logitry.matrices import (
    Codes,
    Dense,
    Device,
    Scaling,
    Sparse,
    as_matrix,
    for_fitting,
    stack,
    to_numpy,
)

N = 301


def kinds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 11)) * 3 + 5
    thin = rng.normal(size=(N, 40)) * (rng.random((N, 40)) < 0.08)
    codes, values = rng.integers(-1, 30, N), rng.normal(size=N)
    one_hot = (codes[:, None] == np.arange(30)).astype(float)
    wide_indices = sparse.csr_array(thin)
    wide_indices.indices = wide_indices.indices.astype(np.int64)
    wide_indices.indptr = wide_indices.indptr.astype(np.int64)
    parts = [Codes(codes, 30), Dense(X), Sparse(sparse.csc_array(thin)), Codes(codes, 30, values)]
    order, wide = rng.permutation(111), rng.normal(size=(N, 67))
    return {
        "rows": (Dense(X), X),
        "columns": (Dense(np.asfortranarray(X)), X),
        "float32": (Dense(X.astype(np.float32)), X.astype(np.float32).astype(float)),
        "float32 columns": (Dense(np.asfortranarray(X, "f4")), X.astype("f4").astype(float)),
        "wide": (Dense(wide), wide),
        "wide columns": (Dense(np.asfortranarray(wide)), wide),
        "read-only": (Dense(np.frombuffer(X.tobytes()).reshape(X.shape)), X),
        "unaligned": (Dense(np.frombuffer(b" " + X.tobytes(), offset=1).reshape(X.shape)), X),
        "big-endian": (Dense(X.astype(">f8")), X),
        "repeated": (Dense(np.broadcast_to(X[0], X.shape)), np.tile(X[0], (N, 1))),
        "strided": (Dense(X.repeat(2, axis=0)[::2, :7]), X[:, :7]),
        "reversed": (Dense(X[::-1]), X[::-1]),
        "one column": (Dense(X[:, :1].copy()), X[:, :1]),
        "sparse": (Sparse(sparse.csr_array(thin)), thin),
        "64-bit indices": (Sparse(wide_indices), thin),
        "float32 cells": (
            Sparse(sparse.csr_array(thin, dtype="f4")),
            thin.astype("f4").astype(float),
        ),
        "full cells": (Sparse(sparse.csr_array(X - 5)), X - 5),
        "ordered stack": (stack(parts[1::2]), np.hstack([X, one_hot * values[:, None]])),
        "codes": (Codes(codes, 30), one_hot),
        "stack": (
            stack(parts, order),
            np.hstack([one_hot, X, thin, one_hot * values[:, None]])[:, order],
        ),
    }


KINDS = kinds()


@pytest.fixture(params=KINDS)
def pair(request):
    return KINDS[request.param]


@pytest.mark.parametrize("width", [1, 5, 26])
def test_products_and_sums_of_squares(pair, width, instruction_set):
    matrix, X = pair
    rng, scaling = np.random.default_rng(1), matrix.scaling()
    V, R = rng.normal(size=(X.shape[1], width)), rng.normal(size=(N, width))
    Z = (X - scaling.center) * scaling.unit
    design = np.column_stack([np.ones(N), Z])
    assert_allclose(matrix.dot(V), X @ V, atol=1e-11)
    assert_allclose(matrix.tdot(R), X.T @ R, atol=1e-11)
    moments = np.stack([design.T @ R, (design**2).T @ R], 1)
    assert_allclose(matrix.column_moments(R, scaling), moments, atol=1e-11)
    assert_allclose(matrix.row_squares(scaling, V[:, 0]), Z**2 @ V[:, 0], atol=1e-11)
    grams = np.einsum("ik,ia,ib->kab", R, design, design, optimize=True)
    assert_allclose(matrix.grams(R, scaling), grams, atol=1e-11)


@pytest.mark.parametrize("n_columns", [1, 7, 8, 15, 23, 47, 57, 130])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_a_gram_of_any_width_and_precision(n_columns, order, dtype, error, instruction_set):
    rng = np.random.default_rng(2)
    X, weights = np.asarray(rng.normal(size=(1100, n_columns)) + 9, order=order), rng.random(1100)
    scaling = Dense(X).scaling()
    Z = np.column_stack([np.ones(1100), (X - scaling.center) * scaling.unit])
    gram = Dense(X).grams(weights[:, None], scaling, dtype)[0]
    assert_allclose(gram, Z.T @ (Z * weights[:, None]), rtol=0, atol=error * weights.sum())


@pytest.mark.parametrize("n_columns", [47, 48, 49, 55, 64, 71])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_of_long_rows_with_any_number_of_classes(n_columns, dtype, instruction_set):
    rng = np.random.default_rng(n_columns)
    values = rng.normal(size=(131, n_columns + 2)).astype(dtype)
    values[:, [0, -1]] = np.nan  # Beside the rows, where no vector may reach.
    X, plain = Dense(values[:, 1:-1]), values[:, 1:-1].astype(float)
    for width in range(2, 14):
        V, R = rng.normal(size=(n_columns, width)), rng.normal(size=(131, width))
        assert_allclose(X.dot(V), plain @ V, atol=1e-13)
        assert_allclose(X.tdot(R), plain.T @ R, atol=1e-13)
        assert (X.rows(slice(6, 7)).dot(V) == X.dot(V)[6]).all()


def test_subsets(pair):
    matrix, X = pair
    rows, columns = np.array([7, 3, 3, 300]), np.arange(X.shape[1])[::-2]
    assert_array_equal(matrix.rows(slice(40, 90)).to_dense(), X[40:90])
    assert_array_equal(matrix.rows(rows).to_dense(), X[rows])
    assert_array_equal(matrix.columns(columns).to_dense(), X[:, columns])
    assert_array_equal(matrix.to_sparse().toarray(), X)
    assert_array_equal(matrix.rows(slice(9)).join([matrix.rows(slice(9, N))]).to_dense(), X)
    assert matrix.columns(columns[:0]).dot(np.zeros((0, 2))).shape == (N, 2)


@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array, xp.asarray])
@pytest.mark.parametrize("second", [np.asarray, sparse.csr_array, xp.asarray])
def test_batches_of_different_kinds_are_joined(first, second, make_rows):
    X, y = make_rows(n_rows=12)
    found, wanted = LogisticRegression(random_state=0), LogisticRegression(random_state=0)
    found.partial_fit(first(X[:6]), y[:6], classes=[0, 1]).partial_fit(second(X[6:]), y[6:])
    wanted.partial_fit(first(X[:6]), y[:6], classes=[0, 1]).partial_fit(first(X[6:]), y[6:])
    assert_allclose(found.coef_, wanted.coef_)


def test_a_matrix_that_has_been_used_can_be_pickled(pair):
    matrix, X = pair
    V = np.ones((X.shape[1], 1))
    assert_array_equal(matrix.dot(V), matrix.dot(V))
    assert_allclose(pickle.loads(pickle.dumps(matrix)).dot(V), X @ V, atol=1e-11)


@pytest.mark.parametrize("width", [1, 3, 8, 13])
@pytest.mark.parametrize(("size", "has_extras"), [(0.1, False), (0.1, True), (300, True)])
def test_the_core_agrees_with_the_array_api_path(pair, width, size, has_extras, instruction_set):
    matrix, X = pair
    rng = np.random.default_rng(2)
    labels = rng.integers(max(2, width), size=N)
    extras = (rng.integers(0, 4, N).astype(float), rng.normal(size=(N, width))) * has_extras
    # Even sparse and coded columns are scaled here, as they are in a fit with no intercept.
    scaling = Scaling(matrix.scaling().center + 0.25, matrix.scaling().unit / 2)
    theta, D = rng.normal(size=(2, 1 + X.shape[1], width))

    def results(rows):
        block, family = Block(rows, labels, *extras).rows(slice(3, N)), logit(max(2, width))
        curved = family.curved(block, scaling, size * theta)
        return (
            *family.loss_and_gradient(block, scaling, size * theta),
            to_numpy(curved.values),
            curved.product(scaling, D),
            curved.reach(scaling, D) if size < 1 else 0,  # They underflow apart.
            curved.hessian(scaling, np.float64) if theta.size < 500 else 0,
        )

    for ours, reference in zip(results(matrix), results(Device(xp.asarray(X))), strict=True):
        assert_allclose(ours, reference, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("n_columns", "width"), [(0, 40), (2, 3), (2, 30), (16, 26), (60, 4)])
def test_a_softmax_hessian_in_float32(n_columns, width, instruction_set):
    rng = np.random.default_rng(3)
    X, P = rng.normal(size=(N, n_columns)), special.softmax(rng.normal(size=(N, width)) * 9, 1)
    Z, rows = np.c_[np.ones(N), X], P[:, :, None] * (np.eye(width) - P[:, None, :])
    expected = np.einsum("ia,ikl,ib->akbl", Z, rows, Z, optimize=True)
    found = passes.hessian(Dense(X).storage, Scaling.identity(n_columns), P, None, True)
    assert_allclose(found, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def test_a_gram_is_the_same_when_it_is_cut_into_calls(monkeypatch):
    """Python sees Ctrl-C only between calls."""
    calls, call = [], passes.call
    monkeypatch.setattr(passes, "call", lambda *arguments: calls.append(call(*arguments)))
    monkeypatch.setattr(passes, "WORK_PER_CALL", 1)
    Z = np.c_[np.ones(9000), np.random.default_rng(4).normal(size=(9000, 3))]
    assert_allclose(Dense(Z[:, 1:]).grams(Z[:, :1], Scaling.identity(3))[0], Z.T @ Z, rtol=1e-12)
    assert len(calls) == 9


def test_probabilities_are_accurate_to_a_few_units_of_rounding(instruction_set):
    a = np.geomspace(1e-300, 707, 20_001)[:, None]
    a = np.vstack([a, -a, np.linspace(-40, 40, 9999)[:, None]])
    for A in (a, np.hstack([0 * a, a])):
        assert_allclose(probabilities(A), special.expit(np.hstack([-a, a])), rtol=8e-16)
        assert_allclose(log_probabilities(A), special.log_expit(np.hstack([-a, a])), rtol=8e-16)
    extreme = np.array([[0], [-800], [np.inf], [np.nan]])
    assert_array_equal(probabilities(extreme)[:, 1], [0.5, 0, 1, np.nan])
    assert_array_equal(log_probabilities(extreme)[1:, 0], [0, -np.inf, np.nan])


def test_duplicate_entries_are_added_and_the_input_is_left_alone():
    data, indices = np.array([1.0, 2, 3, 4]), np.array([1, 0, 1, 0], dtype=np.int32)
    given = sparse.csr_array((data, indices, np.array([0, 3, 4], dtype=np.int32)), shape=(2, 2))
    matrix = for_fitting(as_matrix(given))
    assert_array_equal(
        matrix.column_moments(np.ones((2, 1)), Scaling.identity(2))[1:, 1], [[20], [16]]
    )
    assert_array_equal(given.indices, [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.ones(3), "reshape"),
        ([["a", "b"]], "rectangle of numbers"),
        ([[1, 2], [3]], "rectangle of numbers"),
        (np.ones((2, 2), complex), "Complex"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
    ],
)
def test_what_is_no_matrix_is_refused(X, cause):
    with pytest.raises(InputError, match=cause):
        as_matrix(X)


@pytest.mark.parametrize("scaled", [False, True])
def test_grams_of_many_rows_of_numbers_beside_codes(scaled, instruction_set):
    rng, n = np.random.default_rng(0), 70_000
    X, weights = rng.normal(size=(n, 2)), rng.normal(size=(n, 2))
    codes, values = rng.integers(-1, 12, (2, n)), rng.normal(size=n) if scaled else None
    matrix = stack([Dense(X), Codes(codes[0], 12), Codes(codes[1], 12, values)])
    first, second = codes[:, :, None] == np.arange(12)
    Z = np.column_stack([np.ones(n), X, first, second * (values[:, None] if scaled else 1)])
    expected = [Z.T @ (Z * weight[:, None]) for weight in weights.T]
    np.testing.assert_allclose(matrix.grams(weights, Scaling.identity(26)), expected, atol=1e-9)


@pytest.mark.parametrize("sizes", [(3, 5, 7), (4, 90, 80, 2), (3, 5000)])
def test_products_of_many_rows_of_several_variables(sizes):
    rng, n = np.random.default_rng(0), 40_000
    matrix = stack([Codes(rng.integers(-1, size, n), size + 1) for size in sizes])
    V, R, X = rng.normal(size=(matrix.shape[1], 2)), rng.normal(size=(n, 2)), matrix.to_sparse()
    np.testing.assert_allclose(matrix.dot(V), X @ V, atol=1e-12)
    np.testing.assert_allclose(matrix.tdot(R), X.T @ R, atol=1e-10)


@pytest.mark.parametrize("period", [2, 3, 4, 7, 12])
def test_rows_that_repeat_in_a_pattern_do_not_fool_the_scaling(period):
    for n_rows in range(60, 3000, 21):
        column = 1e6 * (np.arange(n_rows) % period > 0)
        assert Dense(column[:, None]).scaling().unit == 2.0**-20
