from logitry.solvers.newton import Newton


class SGD(Newton):
    name = "sgd"
