"""Random arguments, sound or spoiled, give the binding's result or its error, and never a crash.

A stray read shows only under `.ci/sanitizers`. LOGITRY_SWEEP sets how many seeds are tried.
"""

import os
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from logitry.core import cholesky, passes, secants, sets, sweeps
from logitry.core.active_set import LassoModel
from logitry.core.dual import DualProblem
from logitry.core.scaling import Scaling
from logitry.core.storage import CodedPart, DensePart, SparsePart, Storage
from logitry.core.structured import Face, Layout, Net
from logitry.errors import InputError

SEEDS = range(int(os.environ.get("LOGITRY_SWEEP", 25)))
pytestmark = pytest.mark.usefixtures("instruction_set")


def sound(rng):
    """Arrays that fit each other, with sizes on both sides of a vector's and a tile's."""
    n, width = int(rng.choice([0, 1, 2, 7, 9, 65, 130, 300])), int(rng.choice([1, 1, 2, 3, 9]))
    n_dense, n_sparse, n_coded = map(int, rng.choice([0, 1, 3, 8, 13], 3))
    n_dense += 40 * (rng.random() < 0.3)
    p, n_variables = n_dense + n_sparse + n_coded, rng.integers(3)
    shape, size = (1 + p, width), (1 + p) * width
    cells = rng.normal(size=(n, n_sparse)) * (rng.random((n, n_sparse)) < rng.random() ** 2)
    csr, root = sparse.csr_array(cells), rng.normal(size=(size, size))
    limits = np.sort(rng.choice([-np.inf, -1, 0, 0.5, np.inf], (1 + p, 2)))
    rows = np.sort(rng.integers(0, n + 1, 4))
    arrays = {
        "dense": rng.normal(size=(n, n_dense)).astype(rng.choice(["f4", "f8"])),
        "cells": csr.data.astype(rng.choice(["f4", "f8"])),
        "indices": csr.indices.astype(rng.choice(["i4", "i8"])),
        "starts": csr.indptr,
        "codes": rng.integers(-1, n_coded, (n, n_variables)),
        "code_values": rng.normal(size=(n, n_variables)),
        "order": rng.permutation(p),
        "center": rng.normal(size=p),
        "unit": rng.random(p) + 0.5,
        "is_rare": rng.random(p) < 0.5,
        "labels": rng.integers(max(width, 2), size=n),
        "set_labels": rng.choice(3, n, p=rng.dirichlet([3, 1, 0.3])),
        "weights": rng.integers(3, size=n) / 2,
        "scores": rng.normal(size=(n, 1)),
        "offset": rng.normal(size=(n, width)),
        "shares": rng.dirichlet(np.ones(width + 1), n)[:, :width],
        "visits": rng.integers(max(n, 1), size=n),
        "edges": rows,
        "rates": rng.random(len(rows) - 1) / 100,
        "theta": rng.normal(size=shape).round(),
        "slope": rng.normal(size=shape),
        "diagonal": rng.random(shape) + 1,
        "free": rng.random(shape) < 0.9,
        "low": limits[:, :1].clip(None, 0).repeat(width, 1),
        "high": limits[:, 1:].clip(0, None).repeat(width, 1),
        "l1": rng.integers(3, size=(1 + p, 1)) / 2,
        "l2": rng.integers(3, size=(1 + p, 1)) / 2,
        "can_shift": rng.random((1 + p, 1)) < 0.5,
        "blocks": rng.integers(1 + p, size=1 + p),
        "chain": rng.permutation(1 + p)[: rng.integers(6)],
        "pairs": rng.integers(max(n, 1), size=(2, min(n, 5))),
        "hessian": root @ root.T / size + np.eye(size),
    }
    sizes = {"n": n, "width": width, "p": p, "n_sparse": n_sparse, "n_coded": n_coded}
    return arrays, sizes | {"flags": (rng.random(5) < 0.5).tolist()}


def own(array):
    """For an argument that the core changes."""
    return np.array(array, float, order="C")


def lines(a):
    return SparsePart(a.cells, a.indices, a.starts, (a.n, a.n_sparse))


def rows(a):
    coded = CodedPart(a.codes, a.code_values if a.flags[0] else None, a.n_coded)
    X = Storage([DensePart(a.dense), lines(a), coded], a.order if a.flags[1] else None)
    return X, Scaling(a.center, a.unit) if a.flags[2] else Scaling.identity(a.p)


def net(a):
    return Net(a.l1, a.l2, Layout(a.low, a.high, a.blocks, [a.chain], a.flags[3]))


def face(a):
    found = Face(net(a), a.theta, a.free)
    along, corner = found.along(a.slope, a.diagonal), found.first_corner(a.slope)
    return along, corner, found.reduce(a.hessian), found.moved(a.slope)


def matched_sets(a):
    loss, chances = sets.conditional_loss(a.set_labels, a.weights, a.scores)
    return loss, sets.conditional_product(a.set_labels, a.weights, chances, a.offset)


def lasso(a):
    model = LassoModel(cholesky.SubsetCholesky(own(a.hessian)), a.free, a.can_shift)
    model.price(a.l1, a.l2, (a.low, a.high) if a.flags[4] else None)
    first = model.minimize(a.theta, a.slope, None)
    model.learn((a.theta, a.slope), (first, a.diagonal), 1)
    return first, model.minimize(a.theta, a.slope, (a.theta, a.diagonal))


def dual(a):
    (X, scaling), outcomes = rows(a), (a.labels, a.weights, a.offset)
    problem = DualProblem([X], a.width, outcomes, a.weights, np.append([0.1], a.unit))
    state, theta = np.zeros((a.n, max(problem.step, 2))), np.zeros((1 + a.p, problem.step))
    return problem.sweep(scaling, a.visits, state, theta), theta


def descent(a):
    walk, root = [own(a.theta) for _ in range(3)], a.hessian if a.flags[3] else np.zeros((0, 0))
    schedule, correction = (a.edges, *[a.rates] * 3, 0.5), (a.slope, a.diagonal, a.l2)
    outcomes = a.labels, a.weights, a.offset
    passes.descend(*rows(a), outcomes, schedule, correction, (root, a.slope, a.diagonal), walk)
    return walk[0]


def coordinates(a):
    curvature, x = np.ones((a.width, a.n_sparse)), own(a.offset)
    model = a.scores**2, a.scores**2, a.shares, a.offset
    shares, limits = curvature / 9 if a.flags[3] else None, (-a.shares, a.shares)
    sweeps.sweep_columns(lines(a), curvature, shares, *model, 1, x, limits if a.flags[4] else None)
    return x


def twins(a):
    columns = lines(a)
    glimpse = SparsePart.of(sparse.csr_array(np.ones((a.n_sparse, a.n))))
    return sweeps.likeliest_twins(columns, glimpse, a.weights, 0.3)


def solves(a):
    unit, _ = cholesky.equilibrate(scaled := own(a.hessian), a.free.ravel())
    subset = cholesky.SubsetCholesky(own(a.hessian)).solve(a.free.ravel(), a.slope.ravel())
    return subset, cholesky.solve(scaled.astype("f4" if a.flags[3] else "f8"), a.slope, unit)


JOBS = [
    lambda a: passes.activations(rows(a)[0], np.ones((a.p, a.width))),
    lambda a: passes.transposed_product(rows(a)[0], a.offset),
    lambda a: passes.probabilities(a.offset, a.flags[3]),
    lambda a: passes.loss_and_gradient(*rows(a), a.labels, a.weights, a.offset, a.theta),
    lambda a: passes.row_curvature(*rows(a), a.offset, a.theta),
    lambda a: passes.hessian_product(*rows(a), a.shares, a.weights, a.slope),
    lambda a: passes.reach(*rows(a), a.shares, a.weights, a.slope),
    lambda a: passes.grams(*rows(a), a.shares, a.flags[4]),
    lambda a: passes.hessian(*rows(a), a.shares, a.weights, a.flags[4]),
    lambda a: passes.column_moments(*rows(a), a.shares),
    lambda a: passes.row_squares(*rows(a), a.unit),
    lambda a: passes.median_sizes(a.offset, Scaling.identity(a.width), 5),
    lambda a: passes.rare_border(rows(a)[0], a.weights, a.is_rare),
    lambda a: lines(a).has_duplicates(),
    lambda a: sweeps.violation(a.theta, a.slope, a.l1, a.diagonal),
    lambda a: sweeps.best_shifts(a.theta, a.l1, a.l2, a.can_shift),
    lambda a: sweeps.penalty_gap(a.theta, a.slope, a.l2, a.l1, a.l2, a.flags[3]),
    lambda a: sweeps.column_products(lines(a), a.pairs),
    lambda a: secants.two_loops([secants.Secant(a.theta, a.slope, a.slope, 2)], a.low, a.slope, 1),
    lambda a: net(a).nearest(a.theta),
    lambda a: net(a).change(a.theta, a.slope),
    lambda a: net(a).proximal_step(a.theta, a.slope, a.diagonal),
    lambda a: net(a).subgradient(a.theta, a.slope),
    lambda a: net(a).urgency(a.slope, a.can_shift.ravel()),
    lambda a: net(a).gaps(a.theta, a.slope, a.l2),
    *(face, matched_sets, lasso, dual, descent, coordinates, twins, solves),
]


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = [
    np.asfortranarray,
    unaligned,
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: array.repeat(2, axis=0)[::2],
    lambda array: array.repeat(3, axis=-1)[..., ::3],
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: np.broadcast_to(array, array.shape),  # Which cannot be written to.
]
FLOATS = [np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, 0, -1]
INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 3, 300, 2**31 - 1, 2**31, 2**32, 2**61, 2**63 - 1]


def spoiled(array, rng):
    if array.size and rng.random() < 0.6:
        is_float = array.dtype.kind == "f"
        array, count = array.astype("f8" if is_float else "i8"), rng.choice([1, 3, array.size])
        values = rng.choice(FLOATS if is_float else INTEGERS, count)
        array.flat[rng.integers(array.size, size=count)] = values
        return array
    changes = [
        lambda: array.astype(rng.choice(["?", "i1", "u2", "i4", "u8", "f2", "f4", "g"])),
        lambda: array[: rng.choice([0, 1, -1])],
        lambda: array[..., : rng.choice([0, 1, -1])],
        lambda: np.concatenate([array, array], axis=rng.integers(array.ndim)),
        lambda: np.broadcast_to(array[:1], array.shape),
        lambda: array[..., None],
        array.ravel,
        array.transpose,
    ]
    return rng.choice(changes)()


def flat(result):
    parts = result if isinstance(result, tuple | list) else [result]
    return np.concatenate([np.ravel(part) for part in parts])


def test_the_layout_in_memory_changes_no_result_and_no_argument_is_written_to():
    for seed in SEEDS:
        arrays, sizes = sound(rng := np.random.default_rng(seed))
        moved = {name: rng.choice(LAYOUTS)(array.copy()) for name, array in arrays.items()}
        kept = {name: array.copy() for name, array in arrays.items()}
        for job in JOBS:
            plain, other = (flat(job(SimpleNamespace(**each, **sizes))) for each in (arrays, moved))
            assert_allclose(other, plain, rtol=1e-9, atol=1e-9, err_msg=f"seed {seed}")
        np.testing.assert_equal(arrays, kept)


@np.errstate(all="ignore")
def test_spoiled_arguments_give_a_result_or_an_error():
    for seed in SEEDS:
        arrays, sizes = sound(rng := np.random.default_rng(seed))
        for _ in range(8):
            names = rng.choice(list(arrays), rng.integers(1, 5))
            changed = arrays | {name: spoiled(arrays[name], rng) for name in names}
            for job in JOBS:
                with suppress(InputError, MemoryError):
                    job(SimpleNamespace(**changed, **sizes))
