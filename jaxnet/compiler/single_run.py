"""CPU code that does one run at a time, and vectorizes along an axis of each array.

One run's arrays fit in a cache that sixteen runs' would overflow, and no lane idles for lack of
runs. The rules are unchanged: `parallel_for` gives them a `Ramp` as a position, and whatever they
compute from it is a vector.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Tensor
from jaxnet.compiler.indices import Index, Position, ceil_div, shift_inwards, with_position
from jaxnet.compiler.values import Ramp, Value

# Rows a multiple of this many bytes apart map to few of a cache's sets, and so conflict.
_CONFLICT_STRIDE_BYTES = 512


def vector_axis(shape: Sequence[int], lanes: int) -> int | None:
    """The axis to vectorize and keep contiguous: the last to fill half a vector, or the longest."""
    if max(shape, default=1) < 2 or lanes < 2:
        return None
    return max(range(len(shape)), key=lambda axis: (min(2 * shape[axis], lanes), axis))


class SingleRunCode(Code):
    """`lanes` is the width of the vectors being emitted, and `max_lanes` that of a register."""

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(lanes, registers)
        self.max_lanes = self.parallelism = lanes
        self._in_vectors = False

    def varies(self, tensor: Tensor) -> bool:
        return self._in_vectors

    def vector_axis(self, shape: Sequence[int]) -> int | None:
        return vector_axis(shape, self.max_lanes)

    def strides(self, tensor: Tensor, minor: int | None = None) -> Sequence[Position]:
        shape, strides = list(tensor.shape), [1] * len(tensor.shape)
        if (minor := self.vector_axis(shape) if minor is None else minor) is None:
            return super().strides(tensor)
        size = shape[minor]
        if size > self.max_lanes // 2:
            size += -size % self.max_lanes
            size += self.max_lanes * (size * tensor.dtype.itemsize % _CONFLICT_STRIDE_BYTES == 0)
        for axis in reversed(range(len(shape))):
            if axis != minor:
                strides[axis], size = size, size * shape[axis]
        return strides

    def parallel_for(self, shape: Sequence[int], interleave: int = 1) -> Iterator[Index]:
        if (axis := self.vector_axis(shape)) is None:
            yield from self.serial_for(shape)
            return
        length = shape[axis]
        # LLVM splits a long vector into several, and interleaves their instructions.
        limit = min(interleave, length // self.max_lanes)
        width = self.max_lanes * max(n for n in (1, 2, 4) if n == 1 or n <= limit)
        whole = length - length % width
        for index in self.serial_for([1 if k == axis else n for k, n in enumerate(shape)]):
            for start, stop, step in ((0, whole, width), (whole, length, max(length - whole, 1))):
                for first in self.range(start, stop, step):
                    with self.vectors(step):
                        yield with_position(index, axis, self.ramp(first))

    def divergent_for(self, shape: Sequence[int]) -> Iterator[Index]:
        return self.serial_for(shape)

    def tiles(self, shape: Sequence[int], axes: Sequence[int], terms: int) -> Iterator[list[Index]]:
        if (minor := self.vector_axis(shape)) is None:
            yield from super().tiles(shape, axes, terms)
            return
        width = min(self.max_lanes, shape[minor])
        others = [axis for axis in axes if axis != minor]
        major = max(others, key=shape.__getitem__, default=None)
        lengths = [1 if major is None else shape[major], ceil_div(shape[minor], width)]
        rows, vectors = self.tile_for(lengths, 0)
        counts = [ceil_div(n, rows) if axis == major else n for axis, n in enumerate(shape)]
        counts[minor] = 1
        # Columns are the outer loop, so that their part of an operand stays in the cache.
        for block in self.range(0, ceil_div(lengths[1], vectors)):
            column = shift_inwards(block * vectors, vectors, lengths[1])
            for corner in self.serial_for(counts):
                with self.vectors(width):
                    spans = [[position] for position in corner]
                    lows = ((column + k) * width for k in range(vectors))
                    spans[minor] = [self.ramp(shift_inwards(i, width, shape[minor])) for i in lows]
                    if major is not None:
                        first = shift_inwards(corner[major] * rows, rows, shape[major])
                        spans[major] = [first + offset for offset in range(rows)]
                    yield list(itertools.product(*spans))

    def is_strided(self, read: Callable[[Index], Value], shape: Sequence[int], axis: int) -> bool:
        """Whether reading along `axis` needs a gather, found by emitting a read and undoing it."""
        start = len(self.lines)
        with self.vectors(min(self.max_lanes, shape[axis])):
            read(tuple(self.ramp(0) if k == axis else 0 for k in range(len(shape))))
        probe, self.lines[start:] = self.lines[start:], []
        return math.prod(shape) > 0 and any("masked.gather" in line for line in probe)

    def ramp(self, first: Position) -> Position:
        return Ramp(self, first, 1) if self.lanes > 1 else first

    @contextmanager
    def vectors(self, width: int) -> Iterator[None]:
        self.lanes, self._in_vectors = width, width > 1
        with self._scope():
            yield
        self.lanes, self._in_vectors = self.max_lanes, False
