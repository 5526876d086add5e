"""Code for one run at a time on a CPU: a vector holds neighbouring elements of an array.

One run's arrays stay in a cache that those of sixteen would overflow, and no lane waits for a run
that isn't there. The rules are the same as ever: `each` hands them a `Ramp` for a position, and
all that they work out from it is a vector.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from jaxnet.compiler.code import Code, Index, Position, overlapping
from jaxnet.compiler.graph import Tensor
from jaxnet.compiler.values import Ramp, Value

# Rows that are a multiple of this many bytes apart would crowd into a few sets of a cache.
_CROWDED_BYTES = 512


def vector_axis(shape: Sequence[int], lanes: int) -> int | None:
    """The last axis that fills half a vector, or else the longest. Arrays are stored along it."""
    if max(shape, default=1) < 2 or lanes < 2:
        return None
    return max(range(len(shape)), key=lambda axis: (min(2 * shape[axis], lanes), axis))


class SingleRunCode(Code):
    """`lanes` is the width of the vectors being written, and `full` that of a register."""

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(lanes, registers)
        self.full = self.turns_at_once = lanes
        self._in_vectors = False

    def varies(self, tensor: Tensor) -> bool:
        return self._in_vectors

    def vector_axis(self, shape: Sequence[int]) -> int | None:
        return vector_axis(shape, self.full)

    def strides(self, tensor: Tensor, minor: int | None = None) -> list[int]:
        shape, strides = list(tensor.shape), [1] * len(tensor.shape)
        if (minor := self.vector_axis(shape) if minor is None else minor) is None:
            return super().strides(tensor)
        size = shape[minor]
        if size > self.full // 2:
            size += -size % self.full
            size += self.full * (size * tensor.dtype.itemsize % _CROWDED_BYTES == 0)
        for axis in reversed(range(len(shape))):
            if axis != minor:
                strides[axis], size = size, size * shape[axis]
        return strides

    def each(self, shape: Sequence[int], ways: int = 1) -> Iterator[Index]:
        if (axis := self.vector_axis(shape)) is None:
            yield from self.nest(shape)
            return
        length = shape[axis]
        # LLVM cuts a long vector into several, whose instructions it deals together.
        width = self.full * max(
            n for n in (1, 2, 4) if n == 1 or n <= min(ways, length // self.full)
        )
        whole = length - length % width
        for index in self.nest([1 if k == axis else n for k, n in enumerate(shape)]):
            for start, stop, step in ((0, whole, width), (whole, length, max(length - whole, 1))):
                for first in self.range(start, stop, step):
                    with self.vectors(step):
                        yield *index[:axis], self.ramp(first), *index[axis + 1 :]

    def each_branching(self, shape: Sequence[int]) -> Iterator[Index]:
        return self.nest(shape)

    def tiles(self, shape: Sequence[int], axes: Sequence[int], terms: int) -> Iterator[list[Index]]:
        if (minor := self.vector_axis(shape)) is None:
            yield from super().tiles(shape, axes, terms)
            return
        width = min(self.full, shape[minor])
        others = [axis for axis in axes if axis != minor]
        major = max(others, key=shape.__getitem__, default=None)
        lengths = [1 if major is None else shape[major], -(-shape[minor] // width)]
        rows, vectors = self.tile_for(lengths, 0)
        counts = [-(-n // rows) if axis == major else n for axis, n in enumerate(shape)]
        counts[minor] = 1
        # The columns are the outer loop, so that their part of a factor stays in the cache.
        for block in self.range(0, -(-lengths[1] // vectors)):
            column = overlapping(block * vectors, vectors, lengths[1])
            for corner in self.nest(counts):
                with self.vectors(width):
                    spans = [[position] for position in corner]
                    firsts = ((column + k) * width for k in range(vectors))
                    spans[minor] = [self.ramp(overlapping(i, width, shape[minor])) for i in firsts]
                    if major is not None:
                        first = overlapping(corner[major] * rows, rows, shape[major])
                        spans[major] = [first + offset for offset in range(rows)]
                    yield list(itertools.product(*spans))

    def is_strided(self, read: Callable[[Index], Value], shape: Sequence[int], axis: int) -> bool:
        start = len(self.lines)
        with self.vectors(min(self.full, shape[axis])):
            read(tuple(self.ramp(0) if k == axis else 0 for k in range(len(shape))))
        tried, self.lines[start:] = self.lines[start:], []
        return math.prod(shape) > 0 and any("masked.gather" in line for line in tried)

    def ramp(self, first: Position) -> Position:
        return Ramp(self, first, 1) if self.lanes > 1 else first

    @contextmanager
    def vectors(self, width: int) -> Iterator[None]:
        self.lanes, self._in_vectors = width, width > 1
        with self._scope():
            yield
        self.lanes, self._in_vectors = self.full, False
