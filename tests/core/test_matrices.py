"""One set of checks for every storage kind, against the same numbers held as a NumPy array."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from logitry.data.block import Block
from logitry.errors import InputError
from logitry.matrices import Codes, Dense, Scaling, Sparse, as_matrix, base, stack
from logitry.matrices.kernels import elementary
from logitry.objective import blockwise
from logitry.objective.losses import CROSS_ENTROPY

N = 301
# Called from Python, these would not be compiled.
exp_in_place = njit(lambda values: elementary.exp_in_place(values))
log1p_in_place = njit(lambda values: elementary.log1p_in_place(values))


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
    order = rng.permutation(111)
    return {
        "rows": (Dense(X), X),
        "columns": (Dense(np.asfortranarray(X)), X),
        "float32": (Dense(X.astype(np.float32)), X.astype(np.float32).astype(float)),
        "strided": (Dense(X.repeat(2, axis=0)[::2, :7]), X[:, :7]),
        "reversed": (Dense(X[::-1]), X[::-1]),
        "one column": (Dense(X[:, :1].copy()), X[:, :1]),
        "sparse": (Sparse(sparse.csr_array(thin)), thin),
        "64-bit indices": (Sparse(wide_indices), thin),
        "codes": (Codes(codes, 30), one_hot),
        "stack": (
            stack(parts, order),
            np.hstack([one_hot, X, thin, one_hot * values[:, None]])[:, order],
        ),
    }


@pytest.fixture(params=kinds())
def pair(request):
    return kinds()[request.param]


@pytest.mark.parametrize("width", [1, 5])
def test_products_and_sums_of_squares(pair, width, route):
    matrix, X = pair
    rng, scaling = np.random.default_rng(1), matrix.scaling()
    V, R = rng.normal(size=(X.shape[1], width)), rng.normal(size=(N, width))
    Z = (X - scaling.center) * scaling.unit
    design = np.column_stack([np.ones(N), Z])
    assert_allclose(matrix.dot(V), X @ V, atol=1e-11)
    assert_allclose(matrix.tdot(R), X.T @ R, atol=1e-11)
    assert_allclose(
        matrix.column_moments(R, scaling), np.stack([Z.T @ R, (Z**2).T @ R], 1), atol=1e-11
    )
    assert_allclose(matrix.row_squares(scaling, V[:, 0]), Z**2 @ V[:, 0], atol=1e-11)
    grams = np.einsum("ik,ia,ib->kab", R, design, design, optimize=True)
    assert_allclose(matrix.grams(R, scaling), grams, atol=1e-11)


@pytest.mark.parametrize("n_columns", [1, 7, 8, 23, 57])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_a_gram_of_any_width_and_precision(n_columns, order, dtype, error, route):
    rng = np.random.default_rng(2)
    X, weights = np.asarray(rng.normal(size=(1100, n_columns)) + 9, order=order), rng.random(1100)
    scaling = Dense(X).scaling()
    Z = np.column_stack([np.ones(1100), (X - scaling.center) * scaling.unit])
    gram = Dense(X).grams(weights[:, None], scaling, dtype)[0]
    assert_allclose(gram, Z.T @ (Z * weights[:, None]), rtol=0, atol=error * weights.sum())


def test_subsets(pair):
    matrix, X = pair
    rows, columns = np.array([7, 3, 3, 300]), np.arange(X.shape[1])[::-2]
    assert_array_equal(matrix.rows(slice(40, 90)).to_dense(), X[40:90])
    assert_array_equal(matrix.rows(rows).to_dense(), X[rows])
    assert_array_equal(matrix.columns(columns).to_dense(), X[:, columns])
    assert_array_equal(matrix.to_sparse().toarray(), X)
    assert_array_equal(matrix.rows(slice(9)).join([matrix.rows(slice(9, N))]).to_dense(), X)
    assert matrix.columns(columns[:0]).dot(np.zeros((0, 2))).shape == (N, 2)


@pytest.mark.parametrize("width", [1, 3, 6])
@pytest.mark.parametrize("size", [0.1, 300])
def test_the_kernels_match_the_plain_path(pair, width, size, monkeypatch):
    matrix, X = pair
    rng = np.random.default_rng(2)
    labels, weights = rng.integers(max(2, width), size=N), rng.integers(0, 4, N).astype(float)
    block = Block(matrix, labels, weights, rng.normal(size=(N, width))).rows(slice(3, N))
    V, D = rng.normal(size=(2, 1 + X.shape[1], width))

    def results(threshold):
        monkeypatch.setattr(base, "KERNEL_WORK", threshold)
        curved = blockwise.curved(block, CROSS_ENTROPY, size * V)
        loss, gradient = blockwise.loss_and_gradient(block, CROSS_ENTROPY, size * V)
        return loss, gradient, curved.curvature.values, blockwise.hessian_product(curved, D)

    for compiled, plain in zip(results(0), results(10**18), strict=True):
        assert_allclose(compiled, plain, rtol=1e-10, atol=1e-10)


def test_vector_exp_and_log1p_are_accurate_to_a_few_units_of_rounding():
    x = -np.geomspace(1e-300, 707, 20_000)
    for kernel, exact, values in ((exp_in_place, np.exp, x), (log1p_in_place, np.log1p, -x)):
        result = values.copy()
        kernel(result)
        assert_allclose(result, exact(values), rtol=6e-16)
    special = np.array([0, -800, -np.inf, np.nan])
    exp_in_place(special)
    assert_array_equal(special, [1, 0, 0, np.nan])


def test_duplicate_entries_are_added_and_the_input_is_left_alone(route):
    data, indices = np.array([1.0, 2, 3, 4]), np.array([1, 0, 1, 0], dtype=np.int32)
    given = sparse.csr_array((data, indices, np.array([0, 3, 4], dtype=np.int32)), shape=(2, 2))
    matrix = as_matrix(given).for_fitting()
    assert_array_equal(
        matrix.column_moments(np.ones((2, 1)), Scaling.identity(2))[:, 1], [[20], [16]]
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
def test_grams_of_many_rows_of_numbers_beside_codes(scaled, route):
    rng, n = np.random.default_rng(0), 70_000
    X, weights = rng.normal(size=(n, 2)), rng.normal(size=(n, 2))
    codes, values = rng.integers(-1, 12, (2, n)), rng.normal(size=n) if scaled else None
    matrix = stack([Dense(X), Codes(codes[0], 12), Codes(codes[1], 12, values)])
    first, second = codes[:, :, None] == np.arange(12)
    Z = np.column_stack([np.ones(n), X, first, second * (values[:, None] if scaled else 1)])
    expected = [Z.T @ (Z * weight[:, None]) for weight in weights.T]
    np.testing.assert_allclose(matrix.grams(weights, Scaling.identity(26)), expected, atol=1e-9)


@pytest.mark.parametrize("sizes", [(3, 5, 7), (4, 90, 80, 2), (3, 5000)])
def test_plain_products_of_many_rows_of_several_variables(sizes, monkeypatch):
    monkeypatch.setattr(base, "KERNEL_WORK", 10**18)
    rng, n = np.random.default_rng(0), 40_000
    matrix = stack([Codes(rng.integers(-1, size, n), size + 1) for size in sizes])
    V, R, X = rng.normal(size=(matrix.shape[1], 2)), rng.normal(size=(n, 2)), matrix.to_sparse()
    np.testing.assert_allclose(matrix.dot(V), X @ V, atol=1e-12)
    np.testing.assert_allclose(matrix.tdot(R), X.T @ R, atol=1e-10)
