"""What a solver may ask: values, gradients and curvature, all of them coefficient-sized."""

from logitry.objective.cholesky import Cholesky
from logitry.objective.objective import Curvature, Objective, Point
from logitry.objective.plan import PLAN, Plan
from logitry.objective.preconditioners import CentredDiagonal, Preconditioner, WholeHessian
