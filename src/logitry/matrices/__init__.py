"""How one block of rows is stored: dense, sparse, as category codes, or on a device."""

from logitry.matrices.base import Array, Matrix, Scaling
from logitry.matrices.codes import Codes
from logitry.matrices.convert import as_matrix
from logitry.matrices.dense import Dense
from logitry.matrices.device import Device
from logitry.matrices.sparse import Sparse
from logitry.matrices.stack import stack

__all__ = [
    "Array",
    "Codes",
    "Dense",
    "Device",
    "Matrix",
    "Scaling",
    "Sparse",
    "as_matrix",
    "stack",
]
