"""Changing an array's layout, so that vectors along another axis need no gathers."""

from jaxnet.compiler.arrays import LazyArray
from jaxnet.compiler.buffers import Buffer, transposed
from jaxnet.compiler.indices import Index, ceil_div, shift_inwards
from jaxnet.compiler.single_run import SingleRunCode
from jaxnet.compiler.values import BOOL, Value


def laid_out_along(array: LazyArray, axis: int) -> LazyArray:
    """The array itself if it is contiguous along `axis`, or else a copy by blocked transposes."""
    code, shape = array.code, array.shape
    if not isinstance(code, SingleRunCode) or array.tensor.dtype == BOOL:
        return array
    readable = [
        k for k, n in enumerate(shape) if n > 1 and not code.is_strided(array.element, shape, k)
    ]
    if axis in readable or shape[axis] < 2 or not readable:
        return array
    other = max(readable, key=shape.__getitem__)
    side = 1 << min(code.max_lanes, shape[axis], shape[other]).bit_length() - 1
    out, scalar = Buffer.scratch(code, array.tensor, axis), code.type_of(array.tensor.dtype, False)

    def line(corner: Index, along: int, across: int, offset: int) -> Index:
        index = list(corner)
        for k in (along, across):
            index[k] = shift_inwards(corner[k] * side, side, shape[k])
        index[along], index[across] = code.ramp(index[along]), index[across] + offset
        return tuple(index)

    squares = [ceil_div(n, side) if k in (axis, other) else n for k, n in enumerate(shape)]
    for corner in code.serial_for(squares):
        with code.vectors(side):
            rows = [array[line(corner, other, axis, k)].splat().text for k in range(side)]
            for k, column in enumerate(transposed(code, rows, scalar)):
                out[line(corner, axis, other, k)] = Value(code, column, out.dtype, True)
    return LazyArray.of(out)
