"""How one block of rows is stored: dense, sparse, as category codes, or on a device."""

from logitry.matrices.arrays import (
    is_device_array,
    is_finite,
    namespace,
    spread_rows,
    take_rows,
    to_numpy,
)
from logitry.matrices.base import Array, Matrix, Rows, Scaling
from logitry.matrices.codes import Codes
from logitry.matrices.convert import as_matrix, for_fitting
from logitry.matrices.dense import SCALING_ROWS, Dense
from logitry.matrices.device import Device
from logitry.matrices.sparse import Sparse
from logitry.matrices.stack import row_differences, stack
