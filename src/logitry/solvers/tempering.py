"""A start for a problem whose offset or limits force log-odds far from zero.

There every row is certain, so the loss is all but a broken line, with no curvature to steer by.
A small share of the offset and limits makes an ordinary problem. Its optimum grows nearly in
proportion to that share, and so starts the next one.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.datasets import Block
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.solvers.choice import choose_solver
from logitry.solvers.driver import solve
from logitry.solvers.starts import beats_origin

# With this much log-odds in a typical row, a start may leave no row any curvature.
FAR_OUT = 30.0
# From one stage to the next the share grows by this factor. Each takes at most so many steps.
GROWTH, MAX_STEPS = 4.0, 20


def unless_wild(objective: Objective, start: Array) -> Array | None:
    """Return the start, unless it lies so far out that a solver would do better without."""
    is_near = np.abs(objective.penalty.nearest(start)).max() < FAR_OUT
    return start if is_near or beats_origin(objective, start) else None


def tempered(objective: Objective, start: Array | None) -> Array | None:
    """Return the start, unless the problem needs a better one."""
    penalty, force = objective.penalty, objective.offset_size
    if penalty.limits:
        force += np.abs(penalty.nearest(np.zeros(objective.shape))).max()
    if force < FAR_OUT:
        return start
    first = penalty.nearest(objective.origin() if start is None else start)
    if objective.evaluate(first).loss < FAR_OUT:
        return start
    theta = None
    for share in GROWTH ** np.arange(-int(np.emath.logn(GROWTH, force)), 0):
        stage = replace(
            objective,
            dataset=objective.dataset.transform(partial(_with_share, share)),
            penalty=penalty.narrowed(share),
            usual_offset=share * objective.usual_offset,
        )
        solver, tol = choose_solver("auto", stage), 1e-4 / (share * force)
        theta = GROWTH * solve(stage, solver, tol, MAX_STEPS, theta, verify=False).point.theta
    return theta


def _with_share(share: float, block: Block) -> Block:
    return block if block.offset is None else replace(block, offset=share * block.offset)
