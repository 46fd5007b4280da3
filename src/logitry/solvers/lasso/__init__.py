"""The solver for penalties with corners, from its outer loop down to the quadratic subproblem."""
