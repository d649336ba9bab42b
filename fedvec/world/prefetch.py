"""Asking for a row some steps before a loop needs it. A large city's rows outgrow the processor's cache."""

from typing import Any

from llvmlite import ir
from numba import intp, void
from numba.core import cgutils
from numba.extending import intrinsic

from fedvec.world.records import LINE_BYTES

AHEAD = 8


def _prefetch(typing: Any, rows: Any, index: Any, lines: Any) -> Any:
    """A hint for a row's first so many cache lines, a constant. It is harmless at any index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(rows)(context, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.mul(arguments[1], cgutils.intp_t(rows.dtype.size))
        for line in range(lines.literal_value):
            offset = builder.add(start, cgutils.intp_t(line * LINE_BYTES))
            at = cgutils.pointer_add(builder, data, offset, cgutils.voidptr_t)
            builder.call(hint, [at, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, as data

    return void(rows, intp, lines), emit


prefetch: Any = intrinsic(prefer_literal=True)(_prefetch)
