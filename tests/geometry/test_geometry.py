from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import logitry
from logitry import InputError, Model, geometry, theory

BITS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def random_model(seed, n_classes=5, size=3):
    random = np.random.default_rng(seed)
    coef, intercept = random.normal(size=(n_classes, size)), random.normal(size=n_classes)
    return Model.from_coefficients(coef, intercept), 3 * random.normal(size=(400, size))


def reduction(multi_class):
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], 60)
    points = (random.uniform(-0.8, 3.5, 180) + 1j * random.normal(1.5, 0.3, 180)) * 1j ** (
        4 * y / 3
    )
    estimator = logitry.LogisticRegression(C=100, multi_class=multi_class)
    estimator.fit(np.column_stack([points.real, points.imag]), np.array(["a", "b", "c"])[y])
    return estimator, random.uniform(-3, 3, size=(2000, 2))


def test_a_hyperplane_by_hand():
    model = Model.from_coefficients([3, 4], -10, classes=["no", "yes"])
    (plane,) = geometry.boundaries(model)
    assert (plane.classes, plane.offset, plane.scale) == (("no", "yes"), 2, 0.2)
    assert_allclose(plane.normal, [0.6, 0.8])
    assert_allclose(geometry.signed_distance(model, [[0, 0], [3, 4]]), [[-2], [3]])
    assert_allclose(geometry.nearest(model, [0, 0], "yes"), [1.2, 1.6])


@pytest.mark.parametrize(("threshold", "on"), [(0.9, "probability"), (np.log(9), "activation")])
def test_a_threshold_moves_the_boundary(threshold, on):
    model, rule = Model.from_coefficients([3, 4], -10), {"threshold": threshold, "on": on}
    point = geometry.nearest(model, [0, 0], 1, **rule)
    assert model.predict_proba([point])[0, 1] == pytest.approx(0.9)
    assert model.predict([point], **rule)[0] == 1
    assert geometry.boundaries(model, **rule)[0].offset == pytest.approx(np.linalg.norm(point))
    assert geometry.signed_distance(model, point, **rule) == pytest.approx(0, abs=1e-9)


def test_pairwise_boundaries_give_back_the_weights_and_have_rank_k_minus_one():
    model, X = random_model(0, n_classes=4, size=6)
    planes = geometry.boundaries(model)
    assert [plane.classes for plane in planes] == list(combinations(range(4), 2))
    rows = np.array([np.append(-plane.offset, plane.normal) / plane.scale for plane in planes])
    V = np.column_stack([model.intercept, model.coef])
    assert_allclose(rows, [V[j] - V[i] for i, j in combinations(range(4), 2)])
    assert np.linalg.matrix_rank(rows) == 3
    expected = np.column_stack([X @ plane.normal - plane.offset for plane in planes])
    assert_allclose(geometry.signed_distance(model, sparse.csr_array(X)), expected, atol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_regions_are_convex_and_match_predictions(seed):
    model, X = random_model(seed)
    winners = model.predict(X)
    assert_array_equal(geometry.ranking(model, X)[:, 0], winners)
    for label in model.classes:
        A, b = geometry.region(model, label)
        assert_array_equal((b >= X @ A.T).all(axis=1), winners == label)
        if len(inside := X[winners == label]):
            blends = np.random.default_rng(0).dirichlet(np.full(len(inside), 0.02), 50) @ inside
            assert (model.predict(blends) == label).all()


@pytest.mark.parametrize("seed", range(5))
def test_crossing_one_boundary_swaps_exactly_two_scores(seed):
    model, X = random_model(seed)
    for plane, x in zip(geometry.boundaries(model), X, strict=False):
        foot = x - (plane.normal @ x - plane.offset) * plane.normal
        before, after = geometry.ranking(model, foot + np.outer([-1e-8, 1e-8], plane.normal))
        changed = np.flatnonzero(before != after)
        assert tuple(before[changed]) == plane.classes == tuple(after[changed][::-1])
        assert changed[1] == changed[0] + 1


def projection(A, b, x):
    """Try every set of binding constraints."""
    sets = (list(s) for size in range(len(x) + 1) for s in combinations(range(len(A)), size))
    points = [x + np.linalg.pinv(A[s]) @ (b[s] - A[s] @ x) for s in sets]
    inside = [point for point in points if (A @ point <= b + 1e-9).all()]
    return min(inside, key=lambda point: np.linalg.norm(point - x), default=None)


@pytest.mark.parametrize("seed", range(25))
def test_nearest_matches_brute_force(seed):
    model, X = random_model(seed, n_classes=6, size=2 + seed % 2)
    for label, x in zip(model.classes, X, strict=False):
        found = geometry.nearest(model, x, label)
        truth = projection(*geometry.region(model, label), x)
        assert (found is None) == (truth is None)
        if found is not None:
            assert_allclose(found, truth, rtol=1e-7, atol=1e-7)
            assert model.predict([found])[0] == label


@pytest.mark.parametrize("units", [[1e6, 1e6, 1e6], [1e-8, 1e-8, 1e-8], [1e-3, 1, 1e4]])
def test_nearest_finds_the_same_regions_in_any_units(units):
    for seed in range(20):
        model, X = random_model(seed, n_classes=6)
        scaled = Model.from_coefficients(model.coef / units, model.intercept)
        for label, x in zip(model.classes, X, strict=False):
            found = geometry.nearest(scaled, x * units, label)
            assert (found is None) == (geometry.nearest(model, x, label) is None)
            assert found is None or scaled.predict([found])[0] == label


def test_equal_weight_vectors_and_empty_regions():
    model = Model.from_coefficients([[1, 0], [1, 0], [1, 0], [0, 1]], [0, 0, -1, 0])
    tie, behind = geometry.boundaries(model)[:2]
    assert (tie.offset, tie.scale, behind.offset) == (0, np.inf, np.inf)
    assert not tie.normal.any()
    assert_array_equal(geometry.signed_distance(model, [5, 1])[:2], [0, -np.inf])
    assert list(geometry.ranking(model, [5, 1])) == [0, 1, 2, 3]
    assert geometry.ambiguous(model, [[5, 1], [0, 1]]).tolist() == [True, False]
    assert_allclose(geometry.nearest(model, [0, 2], 0), [1, 1])
    assert geometry.nearest(model, [0, 2], 1) is None
    assert geometry.nearest(model, [0, 2], 2) is None
    squeezed = Model.from_coefficients([[-1], [0], [1]], [0, 0, 0])
    assert geometry.nearest(squeezed, [3], 1) is None


def test_tables_are_encoded_as_the_model_encodes_them():
    random = np.random.default_rng(0)
    rows = {"x": 1 + random.random(60), "g": ["u", "v", "w"] * 20, "y": random.integers(2, size=60)}
    model = logitry.fit(rows, "y ~ log(x) + g")
    (plane,) = geometry.boundaries(model)
    assert_allclose(
        geometry.signed_distance(model, rows)[:, 0] / plane.scale, model.activations(rows)
    )
    one = {"x": [np.e], "g": ["w"]}
    assert_allclose(geometry.nearest(model, one, model.predict(one)[0]), [1, 0, 1])
    with pytest.raises(InputError, match="missing in row 1"):
        geometry.ranking(model, {"x": [np.nan], "g": ["w"]})


@pytest.mark.parametrize("multi_class", ["ovr", "ovr-last", "ovo", "multinomial"])
def test_ambiguous_rows_of_each_reduction(multi_class):
    estimator, X = reduction(multi_class)
    claims = X @ estimator.coef_.T + estimator.intercept_ > 0
    expected = {
        "ovr": claims.sum(axis=1) != 1,
        "ovr-last": claims.all(axis=1),
        "ovo": (claims[:, 0] == claims[:, -1]) & (claims[:, 0] != claims[:, 1]),  # A cycle.
        "multinomial": np.zeros(len(X), bool),
    }[multi_class]
    assert expected.any() == (multi_class != "multinomial")
    assert_array_equal(geometry.ambiguous(estimator, X), expected)
    assert_array_equal(geometry.ranking(estimator, X)[:, 0], estimator.predict(X))
    assert len(geometry.boundaries(estimator)) == 3
    if multi_class == "ovo":
        with pytest.raises(InputError, match="votes"):
            geometry.region(estimator, "a")
    else:
        points = [geometry.nearest(estimator, X[0], label) for label in "abc"]
        assert list(estimator.predict(points)) == ["a", "b", "c"]


def test_of_the_sixteen_gates_only_xor_and_its_negation_have_no_weights():
    for outputs in product([0, 1], repeat=4):
        v = geometry.separating_weights(BITS, outputs)
        assert (v is None) == (outputs in [(0, 1, 1, 0), (1, 0, 0, 1)])
        assert v is None or tuple(v[0] + BITS @ v[1:] > 0) == outputs


def test_the_half_spaces_of_not():
    assert_array_equal(geometry.weight_constraints([0, 1], [1, 0]), [[1, 0], [-1, -1]])
    b, w = geometry.separating_weights([0, 1], [1, 0])
    assert b > 0 > b + w


@pytest.mark.parametrize("as_stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_separating_weights_on_many_unscaled_rows(n_classes, as_stored):
    model, _ = random_model(3, n_classes)
    Z = np.random.default_rng(0).normal(size=(3000, 3))
    X, y = as_stored((Z + 4) * [1e-7, 1, 1e7]), model.predict(Z)
    assert theory.Risk(X, y, "zero_one").value(geometry.separating_weights(X, y)) == 0
    Z[1501], y[1501] = Z[y == y[0]].mean(axis=0), y[y != y[0]][0]
    assert geometry.separating_weights(as_stored((Z + 4) * [1e-7, 1, 1e7]), y) is None


def test_many_weights_get_the_verdict_of_a_plain_program():
    random, verdicts = np.random.default_rng(0), set()
    for n_rows, n_columns, n_classes in [(n, 55, 2) for n in (60, 100, 120, 200)] + [
        (n, 18, 3) for n in (30, 45, 60, 90)
    ]:
        X, y = random.integers(3, size=(n_rows, n_columns)), np.arange(n_rows) % n_classes
        twins = np.vstack([X[1], X[1:]])  # Two classes at one point tie, at best.
        for points in (X, twins):
            A, v = geometry.weight_constraints(points, y), geometry.separating_weights(points, y)
            plain = optimize.linprog(
                np.zeros(A.shape[1]), -A, -np.ones(len(A)), bounds=(None, None)
            )
            assert (v is not None) == plain.success
            assert v is None or (A @ v).min() > 1 - 1e-9
            verdicts.add(plain.success)
    assert verdicts == {True, False}


def test_separable_means_that_the_two_hulls_do_not_meet():
    random, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        X, y = random.integers(4, size=(6, 2)), np.arange(6) % 2
        equations = np.vstack([X.T * (2 * y - 1), y, 1 - y])
        meet = optimize.linprog(np.zeros(6), A_eq=equations, b_eq=[0, 0, 1, 1]).success
        assert (geometry.separating_weights(X, y) is None) == meet
        verdicts.add(meet)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: geometry.region(model, 9), "no class 9"),
        (lambda model: geometry.ranking(model, [1, 2]), "3 terms"),
        (lambda model: geometry.nearest(model, np.zeros((2, 3)), 0), "one point"),
        (lambda model: geometry.boundaries(model, threshold=0.3), "two classes"),
        (lambda _: geometry.boundaries(logitry.LogisticRegression()), "Fit it first"),
        (lambda _: geometry.boundaries(Model.from_coefficients([1], 0), threshold=1), "everywhere"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call(random_model(0)[0])


def test_a_stream_gives_what_its_table_does():
    pa = pytest.importorskip("pyarrow")
    rows = pa.table({"a": [0.0, 1, 2, 3, 4, 5], "b": [1.0, 0, 2, 1, 0, 3]})
    model = Model.from_coefficients({"a": 3, "b": 4}, -10)
    assert_allclose(geometry.signed_distance(model, rows[:2].to_reader()), [[-1.2], [-1.4]])
    assert_allclose(geometry.nearest(model, rows[:1].to_reader(), 1), [0.72, 1.96])
    estimator = logitry.LogisticRegression().fit(rows.to_pandas(), [0, 1, 0, 1, 1, 0])
    ranked = geometry.ranking(estimator, rows.to_reader())
    assert_array_equal(ranked[:, 0], estimator.predict(rows.to_pandas()))
