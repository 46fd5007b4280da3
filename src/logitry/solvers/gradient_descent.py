from logitry.solvers.newton import Newton


class GradientDescent(Newton):
    name = "gd"
