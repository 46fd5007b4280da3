"""The solver for an L1 penalty, from its outer loop down to the quadratic subproblem."""
