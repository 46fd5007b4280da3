import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from logitry import InputError, theory

HUGE = np.finfo(float).max


def test_logistic_keeps_shape_and_relative_accuracy():
    a = np.array([[-700, -40, -1e-9], [0, 3, 40]])
    assert_allclose(theory.logistic(a), special.expit(a), rtol=1e-14)
    assert theory.logistic(0) == 0.5
    assert_array_equal(theory.logistic([-HUGE, HUGE]), [0, 1])


@pytest.mark.parametrize("scale", [1, 0.3, -2, 0])
def test_softmax_along_the_last_axis(scale):
    a = np.random.default_rng(0).normal(size=(2, 5, 4))
    assert_allclose(theory.softmax(a, scale), special.softmax(scale * a, axis=-1), rtol=1e-13)


def test_softmax_is_stable_for_any_finite_input():
    assert_array_equal(theory.softmax([HUGE, -HUGE, HUGE], scale=1e300), [0.5, 0, 0.5])
    assert_allclose(theory.softmax([HUGE, -HUGE], 1 / HUGE), special.softmax([1, -1]))
    assert_array_equal(theory.softmax([1, 3, 2], np.inf), [0, 1, 0])
    assert_array_equal(theory.softmax([[7.0]]), [[1]])


def test_softmax_tends_to_the_maximum():
    a = np.array([0.3, 2.0, 1.9, -5])
    shortfalls = [a.max() - a @ theory.softmax(a, scale) for scale in (1, 10, 100, 1000)]
    assert (np.diff(shortfalls) < 0).all()
    assert shortfalls[-1] < 1e-12


def test_softmax_of_two_is_the_logistic_function():
    random = np.random.default_rng(1)
    a, t = 20 * random.normal(size=(50, 2)), random.integers(2, size=50)
    assert_allclose(theory.softmax(a)[:, 1], theory.logistic(a[:, 1] - a[:, 0]), rtol=1e-13)
    assert_allclose(
        theory.cross_entropy_from_activations(a, t),
        theory.cross_entropy_from_activations(a[:, 1] - a[:, 0], t),
        rtol=1e-13,
    )


def test_one_hot():
    assert_array_equal(theory.one_hot([2, 0], 4), [[0, 0, 1, 0], [1, 0, 0, 0]])
    assert_array_equal(theory.one_hot(1), [0, 1])


def test_losses_by_hand():
    assert_array_equal(theory.zero_one_loss([True, False, True], [1, 1, 0]), [0, 1, 1])
    assert_array_equal(theory.zero_one_loss(["a", "b"], "a"), [0, 1])
    assert_array_equal(theory.squared_loss([3, 0.5], [1, 0]), [2, 0.125])
    assert_allclose(theory.cross_entropy([0.8, 0.8], [1, 0]), -np.log([0.8, 0.2]))
    assert_array_equal(theory.cross_entropy([0, 1, 0], [0, 1, 1]), [0, 0, np.inf])
    p = [[0.5, 0.25, 0.25], [0, 1, 0]]
    assert_allclose(theory.cross_entropy(p, [1, 1]), [math.log(4), 0])
    assert_allclose(theory.cross_entropy(p, p), [1.5 * math.log(2), 0])


def test_cross_entropy_from_activations_is_accurate_where_probabilities_round():
    losses = theory.cross_entropy_from_activations([50, 50, -HUGE, HUGE], [0, 1, 1, 1])
    assert_allclose(losses, [50, math.exp(-50), HUGE, 0], rtol=1e-14)
    losses = theory.cross_entropy_from_activations([[1000, 0, -1000], [60, 0, 0]], [2, 0])
    assert_allclose(losses, [2000, 2 * math.exp(-60)], rtol=1e-14)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.logistic([1, np.nan]), "NaN"),
        (lambda: theory.logistic("one"), "real numbers"),
        (lambda: theory.softmax(1.0), "one activation per class"),
        (lambda: theory.one_hot([0, 3], 3), "at least 4"),
        (lambda: theory.one_hot([-1], 3), "count from 0"),
        (lambda: theory.zero_one_loss([0.7], [1]), "Decide first"),
        (lambda: theory.zero_one_loss(["1"], [1]), "same form"),
        (lambda: theory.squared_loss([[1], [2]], [1, 2]), "one target for each"),
        (lambda: theory.cross_entropy([1.2], [1]), "from 0 to 1"),
        (lambda: theory.cross_entropy([[0.5, 0.9]], [1]), "sum to one"),
        (lambda: theory.cross_entropy_from_activations([1.0], [-1]), "from 0 to 1"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
