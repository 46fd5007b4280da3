"""Vector instructions for loops over the classes, which are too short for Numba to vectorise well.

These functions emit LLVM code for vectors of 32 bytes, which LLVM lowers to whatever the processor
has. Arrays are C-contiguous and addressed by flat position, and nothing checks their bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Callers leave out the first argument of an intrinsic, which a type checker cannot follow.
intrinsic: Any = extending.intrinsic

VECTOR_BYTES = 32
LANES = VECTOR_BYTES // 8
INDEX = ir.IntType(64)


class _Emitter:
    """The arguments of one call, with arrays as pointers and whole numbers as 64-bit indices."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, arguments: Any, dtype: Any = types.float64
    ) -> None:
        self.builder, self.lanes = builder, 8 * VECTOR_BYTES // dtype.bitwidth
        self.vector = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(
                builder, value, kind, types.int64 if kind in types.integer_domain else types.float64
            )
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def at(self, array: Any, first: Any, count: Any = 0, step: Any = 1) -> Any:
        count, step = (INDEX(x) if isinstance(x, int) else x for x in (count, step))
        return self.builder.gep(array, [self.builder.add(first, self.builder.mul(count, step))])

    def load(self, pointer: Any, kind: Any = None) -> Any:
        kind = kind or self.vector
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def spread(self, value: Any) -> Any:
        if value.type != self.vector.element:
            value = self.builder.fpext(value, self.vector.element)
        vector = self.builder.insert_element(self.vector(None), value, ir.IntType(32)(0))
        firsts = ir.VectorType(ir.IntType(32), self.lanes)(None)
        return self.builder.shuffle_vector(vector, vector, firsts)

    def add_product(self, total: Any, left: Any, right: Any) -> Any:
        product = self.builder.fmul(left, right, flags=("contract",))
        return self.builder.fadd(total, product, flags=("contract",))


@intrinsic
def add_scaled(
    typer: Any, target: Any, to: Any, factor: Any, source: Any, start: Any, count: Any
) -> Any:
    """target[to : to + count] += factor * source[start : start + count]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit = _Emitter(context, builder, signature, arguments)
        target, to, factor, source, start, count = emit.arguments
        whole = builder.and_(count, INDEX(-LANES))
        spans = (INDEX(0), whole, LANES, emit.spread(factor)), (whole, count, 1, factor)
        for first, last, step, scale in spans:
            with cgutils.for_range_slice(builder, first, last, INDEX(step)) as (k, _):
                place, term = (
                    emit.at(target, to, k),
                    emit.load(emit.at(source, start, k), scale.type),
                )
                emit.store(emit.add_product(emit.load(place, scale.type), scale, term), place)

    return types.void(target, to, factor, source, start, count), generate


def _panel(height: int, n_vectors: int) -> Any:
    """Make C[i, k] += Σ_j A[i, j] B[j, k] for a few rows i and vectors of k, kept in registers.

    Each matrix is its memory and first position. A has two steps, and B and C rows of `width`.
    """

    def panel(
        typer: Any,
        A: Any,
        a: Any,
        down: Any,
        along: Any,
        length: Any,
        B: Any,
        b: Any,
        C: Any,
        c: Any,
        width: Any,
    ) -> Any:
        dtype = C.dtype

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            emit = _Emitter(context, builder, signature, arguments, dtype)
            starts = [INDEX(v * emit.lanes) for v in range(n_vectors)]
            A, a, down, along, length, B, b, C, c, width = emit.arguments
            lines = [emit.at(A, a, i, down) for i in range(height)]
            rows = [emit.at(C, c, i, width) for i in range(height)]
            places = [emit.at(row, start) for row in rows for start in starts]
            sums = [cgutils.alloca_once_value(builder, emit.load(place)) for place in places]
            with cgutils.for_range(builder, length) as loop:
                row = emit.at(B, b, loop.index, width)
                rights = [emit.load(emit.at(row, start)) for start in starts]
                for i, line in enumerate(lines):
                    left = emit.spread(builder.load(emit.at(line, INDEX(0), loop.index, along)))
                    for right, total in zip(rights, sums[i * n_vectors :], strict=False):
                        builder.store(emit.add_product(builder.load(total), left, right), total)
            for total, place in zip(sums, places, strict=True):
                emit.store(builder.load(total), place)

        return types.void(A, a, down, along, length, B, b, C, c, width), generate

    return intrinsic(panel)


# Eight to twelve sums keep the processor busy, and still fit its registers.
panel_4x3, panel_4x2, panel_8x1 = _panel(4, 3), _panel(4, 2), _panel(8, 1)
panel_4x1, panel_1x1 = _panel(4, 1), _panel(1, 1)


@intrinsic
def prefetch(typer: Any, array: Any, position: Any) -> Any:
    """Start loading array[position] into the cache. A position past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, flag = _Emitter(context, builder, signature, arguments), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.bitcast(emit.at(*emit.arguments), cgutils.voidptr_t)
        builder.call(function, [pointer, flag(0), flag(2), flag(1)])

    return types.void(array, position), generate
