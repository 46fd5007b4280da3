"""Whatever the binding is handed, the outcome is a result or an error, and never a crash."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import logitry
from logitry.core import active_set, cholesky, library, passes, secants, sets, sweeps, variants
from logitry.core.storage import CodedPart, DensePart, SparsePart, Storage
from logitry.errors import BuildError, InputError
from logitry.matrices import Codes, Dense, Scaling

X = np.random.default_rng(0).normal(size=(8, 4))
Y = np.arange(8) % 2


def spoiled(form, name, change, dtype=float):
    matrix = sparse.coo_array((100 * X).astype(dtype))
    matrix = matrix.tobsr((2, 2)) if form == "bsr" else matrix.asformat(form)
    setattr(matrix, name, change(getattr(matrix, name).copy()))
    return matrix


def setting(place, value):
    def change(array):
        array[place] = value
        return array

    return change


FAULTS = {
    "index past the end": ("indices", setting(3, 10**8)),
    "negative index": ("indices", setting(3, -(10**8))),
    "line past the end": ("indptr", setting(-1, 10**8)),
    "lines out of order": ("indptr", setting(1, 10**8)),
    "line before the start": ("indptr", setting(0, -(10**8))),
    "too few lines": ("indptr", lambda array: array[:-1]),
    "too few values": ("data", lambda array: array[:2]),
    "fractional indices": ("indices", lambda array: array + 0.5),
}


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_sparse_matrix_is_refused_everywhere(form, dtype, fault):
    matrix, fitted = spoiled(form, *FAULTS[fault], dtype), logitry.LogisticRegression().fit(X, Y)
    uses = (
        lambda: logitry.LogisticRegression().fit(matrix, Y),
        lambda: logitry.LogisticRegression().partial_fit(matrix, Y, classes=[0, 1]),
        lambda: logitry.LogisticRegressionCV(cv=2).fit(matrix, Y),
        lambda: fitted.predict(matrix),
        lambda: fitted.model_.predict_proba(matrix),
        lambda: logitry.theory.Risk(matrix, Y),
    )
    for use in uses:
        with pytest.raises(InputError, match=r"sparse matrix has .* Rebuild it"):
            use()


@pytest.mark.parametrize("name", ["row", "col"])
@pytest.mark.parametrize("index", [-(10**8), 10**8])
def test_coordinates_outside_the_shape_are_refused(name, index):
    with pytest.raises(InputError, match="index outside its shape"):
        logitry.LogisticRegression().fit(spoiled("coo", name, setting(3, index)), Y)


@pytest.mark.parametrize("code", [3, -2, 2**32, -(2**32)])
def test_a_code_out_of_range_is_refused(code):
    with pytest.raises(InputError, match="from 0 to 2, or -1"):
        Codes(np.array([0, code, 1]), 3)


@pytest.mark.parametrize(("width", "label"), [(1, 2), (3, 3), (3, -1)])
def test_a_label_out_of_range_is_refused(width, label):
    labels, theta = np.append(Y[1:], label), np.zeros((5, width))
    with pytest.raises(InputError, match="outside the classes"):
        passes.loss_and_gradient(Dense(X).storage, Scaling.identity(4), labels, None, None, theta)


def calls():
    """Each function of the binding, with arguments that it accepts."""
    rows, scaling = Dense(X).storage, Dense(X).scaling()
    columns, by_row = SparsePart.of(sparse.csc_array(X)), SparsePart.of(sparse.csr_array(X))
    theta, P, w, l1 = np.ones((5, 3)), np.full((8, 3), 1 / 3), np.ones(8), np.ones((5, 1))
    lasso = active_set.LassoModel(cholesky.SubsetCholesky(np.eye(15)), theta > 0, l1 > 0)
    lasso.price(l1, l1)
    return [
        (passes.activations, rows, theta[1:], theta[0]),
        (passes.transposed_product, rows, P),
        (passes.loss_and_gradient, rows, scaling, Y, w, P, theta),
        (passes.row_curvature, rows, scaling, P, theta),
        (passes.hessian_product, rows, scaling, P, w, theta),
        (passes.reach, rows, scaling, P, w, theta),
        (passes.grams, rows, scaling, P, False),
        (passes.hessian, rows, scaling, P, w, True),
        (passes.column_moments, rows, scaling, P),
        (passes.row_squares, rows, scaling, w[:4]),
        (passes.rare_border, rows, w, Y[:4] > 0),
        (sweeps.best_shifts, theta, l1, l1, l1 > 0),
        (cholesky.SubsetCholesky(np.eye(8)).solve, Y > 0, w),
        (active_set.LassoModel, cholesky.SubsetCholesky(np.eye(15)), theta > 0, l1 > 0),
        (lasso.price, l1, l1),
        (lasso.minimize, theta, theta, None),
        (
            sweeps.sweep_columns,
            columns,
            P.T,
            P.T,
            *[l1[1:]] * 2,
            *[theta[1:]] * 2,
            1,
            theta[1:] * 1,
        ),
        (sweeps.violation, theta, theta, l1, theta),
        (sweeps.penalty_gap, theta, theta, l1, l1, l1, True),
        (sweeps.likeliest_twins, columns, by_row, w[:4], 0.3),
        (sweeps.column_products, columns, np.array([[0, 1], [2, 3]])),
        (cholesky.equilibrate, np.eye(8), Y > 0),
        (cholesky.solve, np.eye(8), w, w),
        (secants.Secant, w, w, w, 8.0),
        (secants.two_loops, [secants.Secant(w, w, w, 8.0)], w, w, 1.0),
    ]


@pytest.mark.parametrize("call", calls(), ids=lambda call: call[0].__name__)
def test_any_array_that_is_too_short_is_refused(call):
    function, *arguments = call
    function(*arguments)
    for place, each in enumerate(arguments):
        if isinstance(each, np.ndarray | Scaling):
            short = each.columns(slice(1, None)) if isinstance(each, Scaling) else each[1:].copy()
            with pytest.raises(InputError):
                function(*arguments[:place], short, *arguments[place + 1 :])


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Storage([DensePart(X), CodedPart(np.zeros((7, 1)), None, 1)]),
        lambda: Storage([DensePart(X), DensePart(X)]),
        lambda: Storage([DensePart(X)], np.array([0, 1, 2, 4])),
        lambda: Storage([DensePart(X)], np.array([0, 1, 2, -1])),
        lambda: passes.probabilities(X[:, :0], False),
        lambda: cholesky.equilibrate(np.broadcast_to(1.0, (3, 3)), None),
        lambda: cholesky.SubsetCholesky(np.ones((3, 4))),
        lambda: sweeps.column_products(SparsePart.of(sparse.csc_array(X)), np.array([[0], [4]])),
    ],
)
def test_a_part_that_does_not_exist_is_refused(misuse):
    with pytest.raises(InputError):
        misuse()


def test_a_failed_allocation_is_a_memory_error():
    """Looking for duplicates in unsorted rows takes eight bytes a column."""
    rows = SparsePart(np.ones(2), np.array([1, 0]), np.array([0, 2]), (1, 2**55))
    with pytest.raises(MemoryError, match="not enough memory"):
        rows.has_duplicates()


def test_median_sizes_are_those_of_a_sort(instruction_set):
    rng = np.random.default_rng(1)
    values = rng.integers(-9, 9, (40, 300)) * (rng.random((40, 300)) < np.linspace(0, 1, 300))
    expected = [np.sort(z[z > 0])[(sum(z > 0) - 1) // 2] if z.any() else 1 for z in abs(values.T)]
    values = np.vstack([values, np.full(300, np.nan), np.full(300, np.inf)])
    assert_array_equal(
        passes.median_sizes(values, Scaling.identity(300), 5.0), np.fmin(expected, 5)
    )


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"solver": "sgd"}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_each_instruction_set_meets_the_optimality_conditions(options, n_classes, instruction_set):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(500, 20)), rng.integers(n_classes, size=500)
    fitted = logitry.LogisticRegression(tol=1e-12, **options).fit(X, y)
    residuals = fitted.predict_proba(X) - np.eye(n_classes)[y]
    pull, coef = -residuals[:, int(n_classes == 2) :].T @ X, fitted.coef_
    lasso = np.where(coef == 0, pull.clip(-1, 1), np.sign(coef))
    assert_allclose(pull, lasso if "l1_ratio" in options else coef, atol=1e-3)


@pytest.mark.parametrize("limit", variants.INSTRUCTION_SETS)
def test_the_instruction_set_can_be_held_down(limit, monkeypatch):
    monkeypatch.setenv("LOGITRY_SIMD", limit)
    usable = library.usable_instruction_sets()
    assert library.instruction_set() == (limit if limit in usable else usable[-1])


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("LOGITRY_SIMD", "avx3")
    with pytest.raises(InputError, match="one of baseline, avx2, avx512, not 'avx3'"):
        library.instruction_set()


def test_a_stale_or_missing_library_says_how_to_rebuild_it(tmp_path, monkeypatch, request):
    sources = shutil.copytree(request.config.rootpath / "core", tmp_path / "core")
    monkeypatch.setattr(library, "_SOURCES", sources)
    assert library.load.__wrapped__("baseline").usable_instruction_sets() >= 1
    with (sources / "tiles.h").open("a") as file:
        file.write("\n")
    with pytest.raises(BuildError, match=r"C\+\+ has changed .* Run: python .*build\.py"):
        library.load.__wrapped__("baseline")
    monkeypatch.setattr(library, "_HERE", tmp_path)
    with pytest.raises(BuildError, match=r"cannot be loaded .* Run: python .*build\.py"):
        library.load.__wrapped__("baseline")


@pytest.mark.parametrize("n_rows", [127, 128, 129, 256, 257, 700])
def test_a_set_that_spans_checkpoints_has_the_hypergeometric_moments(n_rows, instruction_set):
    """With two kinds of row, the cases of one kind follow Fisher's noncentral distribution."""
    is_exposed, n_cases = np.random.default_rng(n_rows).random(n_rows) < 0.4, n_rows // 3
    labels = np.repeat([2, 1, 0], [1, n_cases - 1, n_rows - n_cases])
    truth = stats.nchypergeom_fisher(n_rows, is_exposed.sum(), n_cases, np.e)
    _, chances = sets.conditional_loss(labels, None, is_exposed[:, None])
    product = sets.conditional_product(labels, None, chances, is_exposed[:, None])
    assert_allclose(chances.given[1, is_exposed], truth.mean() / is_exposed.sum())
    counts = np.arange(n_cases + 1)
    assert_allclose(product[is_exposed].sum(), truth.pmf(counts) @ (counts - truth.mean()) ** 2)
