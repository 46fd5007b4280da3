from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import STORAGE, draw

from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families import log_probabilities, probabilities
from logitry.families.logit import Binomial, Multinomial
from logitry.fitting.estimate import unit_penalty
from logitry.matrices import Dense
from logitry.objective import Objective


def penalised(problem, **options):
    objective = Objective.of(problem.dataset(**options))
    return replace(
        objective, penalty=unit_penalty(objective, problem.settings()).times(problem.alpha)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_derivatives_match_finite_differences(n_classes, instruction_set):
    rng = np.random.default_rng(0)
    problem = draw(0, 90, 3, n_classes, alpha=0.1, weights=rng.random(90))
    problem = problem.but(
        X=problem.X * [1, 30, 0.1] + 9, offset=rng.normal(size=(90, problem.width))
    )
    objective = penalised(problem, n_blocks=3)
    theta, direction = rng.normal(size=(2, *objective.shape))
    point, curvature = objective.evaluate(theta), objective.curvature(theta)
    up, down = (objective.evaluate(theta + step * direction) for step in (1e-5, -1e-5))

    assert point.value == pytest.approx(problem.value(objective.scaling.coefficients(theta)))
    assert np.vdot(point.gradient, direction) == pytest.approx((up.value - down.value) / 2e-5)
    bend = (up.gradient - down.gradient) / 2e-5
    hessian = curvature.matrix()
    assert_allclose(curvature.product(direction), bend, atol=1e-8)
    assert_allclose(hessian @ direction.ravel(), bend.ravel(), atol=1e-8)
    assert_allclose(curvature.diagonal.ravel(), hessian.diagonal())
    for k, block in enumerate(curvature.class_blocks(np.float64)):
        assert_allclose(block, hessian[k :: problem.width, k :: problem.width], atol=1e-14)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sampled_hessian_finds_a_rare_column_and_a_far_row(n_classes):
    problem = draw(1, 8000, 4, n_classes, alpha=1e-9)
    problem.X[3:, 0], problem.X[77, 1] = 0, 1e4
    curvature = penalised(problem).curvature(np.zeros((5, problem.width)))
    exact = curvature.matrix().diagonal()
    assert_allclose(curvature.matrix(n_rows=1000).diagonal(), exact, rtol=0.25)
    blocks = [block.diagonal() for block in curvature.class_blocks(np.float32, 1000)]
    assert_allclose(np.column_stack(blocks).ravel(), exact, rtol=0.25)


def test_losses_keep_their_digits_at_extreme_activations():
    A = np.array([[-800.0], [-40], [40], [800]])
    tiny = np.exp(-40)
    expected = [[0, -800], [-tiny, -40], [-40, -tiny], [-800, 0]]
    for activations in (A, np.hstack([0 * A, A]) + 1e3):
        assert_allclose(log_probabilities(activations), expected, rtol=1e-14)
        assert_allclose(probabilities(activations), np.exp(expected), rtol=1e-14)
        family = (Binomial if activations.shape[1] == 1 else Multinomial)(2)
        block = Block(Dense(np.empty((2, 0))), np.array([1, 1]))
        loss, residual = family.evaluate(activations[2:], block)
        assert_allclose([loss, residual[0, -1]], [tiny, -tiny], rtol=1e-14)


@pytest.mark.parametrize("storage", STORAGE)
def test_standard_deviations_count_weights_as_rows(storage):
    counts = np.random.default_rng(2).integers(0, 4, 200)
    problem = draw(2, 200, 3, weights=counts.astype(float))
    problem = problem.but(X=problem.X * [1e4, 1, 0] + [1.7e9, 0, 7.3])
    objective = Objective.of(problem.dataset(STORAGE[storage]))
    found = objective.standard_deviations() / objective.scaling.unit
    assert_allclose(found, problem.X.repeat(counts, axis=0).std(axis=0), atol=1e-13)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_cell_is_named(storage, n_classes, value, instruction_set):
    problem = draw(3, 100, 6, n_classes, alpha=0.1)
    problem.X[71, 2] = value
    with pytest.raises(InputError, match="row 71, column 2"):
        problem.fit(STORAGE[storage], n_blocks=4)
