from logitry.solvers.newton import Newton


class CoordinateDescent(Newton):
    name = "cd"
