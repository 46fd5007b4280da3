"""Solvers yield iterates, and one driver decides when they are done."""

from logitry.solvers.choice import SOLVERS, choose_solver
from logitry.solvers.driver import Gap, Iterate, Report, Solution, Solver, Stalled, solve
from logitry.solvers.dual import DualAscent
from logitry.solvers.gradient_descent import GradientDescent
from logitry.solvers.lasso.coordinate_descent import CoordinateDescent
from logitry.solvers.lbfgs import LBFGS
from logitry.solvers.line_search import line_search
from logitry.solvers.newton import Newton
from logitry.solvers.newton_cg import NewtonCG
from logitry.solvers.sgd import SGD
