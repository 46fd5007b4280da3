"""What is preferred or forbidden among the coefficients."""

from logitry.penalties.base import Kinks, Penalty
from logitry.penalties.elastic_net import ElasticNet, ridge
