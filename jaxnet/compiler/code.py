"""A builder for one LLVM function: its variables, loops and branches."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from jaxnet.compiler.graph import MAX_INSTRUCTIONS, Tensor, TooLongError
from jaxnet.compiler.indices import Index, Position, ceil_div, shift_inwards, strides_of
from jaxnet.compiler.values import BOOL, Instructions, Operand, Value, literal, promote

L1_CACHE_BYTES = 2**15


class Storage(Protocol):
    """The part of `Buffer` that memory allocation needs."""

    pointer: str

    @property
    def bytes(self) -> int: ...


class Code(Instructions):
    """A Python `for` over `range` or `parallel_for` runs its body once, and emits a loop.

    `registers` is how many vectors fit in registers. Subclasses adapt the loops to other targets.
    """

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(lanes)
        self.registers = registers
        # How many threads split the iterations of `parallel_for`.
        self.workers = 1
        # How many of those iterations run at once, in threads or in vector lanes.
        self.parallelism = 1
        self.entry: list[str] = []
        self.lines: list[str] = []
        # The first and last line of each loop, inner ones first.
        self.loops: list[tuple[int, int]] = []
        # The first and last line that use each buffer of scratch memory.
        self.live_ranges: dict[Storage, tuple[int, int]] = {}

    def function(self, head: str) -> str:
        """The finished LLVM text, with `head` as the function's signature."""
        body = [*self.entry, *self.lines, "ret void"]
        return "\n".join([*self.declarations, f"{head} {{", *body, "}"])

    def write(self, line: str) -> None:
        if len(self.lines) > MAX_INSTRUCTIONS:
            raise TooLongError(f"over {MAX_INSTRUCTIONS:,} instructions")
        self.lines.append(line)

    def record_access(self, buffer: Storage, is_static: bool) -> None:
        """Extend a buffer's live range. `is_static` says that the index is a constant."""
        if buffer in self.live_ranges:
            self.live_ranges[buffer] = self.live_ranges[buffer][0], len(self.lines)

    def index(self, position: Position) -> Value:
        return position if isinstance(position, Value) else literal(self, position, self.index_type)

    def varies(self, tensor: Tensor) -> bool:
        """Whether an element of the tensor is a vector, at this point in the code."""
        return tensor.varies

    def vector_axis(self, shape: Sequence[int]) -> int | None:
        """The axis of `shape` that `parallel_for` vectorizes, if any."""
        return None

    def strides(self, tensor: Tensor, minor: int | None = None) -> Sequence[Position]:
        """The layout of a scratch buffer. `minor` may ask for a certain axis to be contiguous."""
        shape = list(tensor.shape)
        # An odd row length spreads a column over the cache's sets, which avoids conflict misses.
        if len(shape) > 1 and shape[-1] % 8 == 0:
            shape[-1] += 1
        return strides_of(shape, self.lanes if tensor.varies else 1)

    def any(self, cond: Value) -> Value:
        """Whether `cond` holds in any lane."""
        if not cond.varies:
            return cond
        return self.call(f"llvm.vector.reduce.or.{self.suffix_of(cond)}", [cond], BOOL, False)

    def early_return(self) -> None:
        """Return from the function. Code emitted next goes in an unreachable block."""
        self.write(f"ret void\n{self.name('unreached')}:")

    @contextmanager
    def when(self, cond: Value) -> Iterator[None]:
        then, after = self.name("then"), self.name("after")
        self.write(f"br {cond}, label %{then}, label %{after}\n{then}:")
        with self._scope():
            yield
        self.write(f"br label %{after}\n{after}:")

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Emit an endless loop. Yields `break_unless(cond)`, which emits its exit."""
        top, after, first = self.name("loop"), self.name("after"), len(self.lines)

        def break_unless(cond: Value) -> None:
            rest = self.name("rest")
            self.write(f"br {cond}, label %{rest}, label %{after}\n{rest}:")

        self.write(f"br label %{top}\n{top}:")
        with self._scope():
            yield break_unless
        self.write(f"br label %{top}\n{after}:")
        self.loops.append((first, len(self.lines)))

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Position]:
        """Emit a counted loop. If a bound is a `Value`, there must be at least one iteration."""
        if isinstance(start, int) and isinstance(stop, int) and self.unrolls(stop - start, step):
            yield from range(start, stop, step)
            return
        counter = Variable(self, self.index_type, False, start)
        with self.loop() as break_unless:
            position = counter.get()
            yield position
            counter.set(position + step)
            break_unless(position + step < stop)

    def unrolls(self, length: int, step: int) -> bool:
        return length <= step

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        """The register tile (rows, columns) of a matrix product that takes the fewest cycles."""

        def loads(count: int, kept: int) -> int:
            """The cost of `count` loads: higher if the `kept` rows or columns overflow L1."""
            return count * (4 if 4 * self.lanes * terms * kept > L1_CACHE_BYTES else 1)

        def cycles(tile: tuple[int, ...]) -> float:
            count = math.prod(ceil_div(n, size) for n, size in zip(lengths, tile, strict=True))
            rows, columns = sum(tile[:1]), sum(tile[1:])
            # Fewer than 8 multiply-adds can't hide their own latency.
            arithmetic = max(math.prod(tile), 8)
            return count * (arithmetic + loads(rows, rows) + loads(columns, sum(lengths[1:])))

        tiles = itertools.product(*(range(1, max(min(length, 10), 1) + 1) for length in lengths))
        # Beside the accumulators, registers hold a row of one operand and a number of the other.
        return min((t for t in tiles if math.prod(t) + sum(t[1:]) < self.registers), key=cycles)

    def tiles(self, shape: Sequence[int], axes: Sequence[int], terms: int) -> Iterator[list[Index]]:
        """Loop over register tiles along `axes`. Yields the indices of a tile's elements."""
        sizes = dict(zip(axes, self.tile_for([shape[axis] for axis in axes], terms), strict=True))
        counts = [ceil_div(n, sizes.get(axis, 1)) for axis, n in enumerate(shape)]
        for corner in self.parallel_for(counts):
            spans = [[position] for position in corner]
            for axis, size in sizes.items():
                first = shift_inwards(corner[axis] * size, size, shape[axis])
                spans[axis] = [first + offset for offset in range(size)]
            yield list(itertools.product(*spans))

    def serial_for(self, shape: Sequence[int]) -> Iterator[Index]:
        """Emit a loop nest that visits every index of a shape in order."""
        if not shape:
            yield ()
            return
        for first in self.range(0, shape[0]):
            for rest in self.serial_for(shape[1:]):
                yield first, *rest

    def parallel_for(self, shape: Sequence[int], interleave: int = 1) -> Iterator[Index]:
        """As `serial_for`, for independent iterations. Buffers are written only in such loops.

        Up to `interleave` iterations of a body with no loops may be interleaved, to hide latency.
        """
        factors = range(2, interleave + 1)
        choices = [(n, k) for k, size in enumerate(shape) for n in factors if size % n == 0]
        if not choices:
            yield from self.serial_for(shape)
            return
        interleave, axis = max(choices)
        outer = [size // interleave if k == axis else size for k, size in enumerate(shape)]
        for index in self.serial_for(outer):
            first, start, ends = index[axis] * interleave, len(self.lines), []
            for copy in range(interleave):
                with self._scope():
                    yield *index[:axis], first + copy, *index[axis + 1 :]
                ends.append(len(self.lines))
            bodies = [self.lines[a:b] for a, b in itertools.pairwise([start, *ends])]
            self.lines[start:] = filter(None, itertools.chain(*itertools.zip_longest(*bodies)))

    def divergent_for(self, shape: Sequence[int]) -> Iterator[Index]:
        """As `parallel_for`, for a body that branches on its index and so can't be vectorized."""
        return self.parallel_for(shape)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        count = len(self.cse_cache)
        yield
        while len(self.cse_cache) > count:
            self.cse_cache.popitem()


class Variable:
    """A mutable number: an `alloca`, which LLVM promotes to a register."""

    def __init__(
        self, code: Code, dtype: np.dtype[Any], varies: bool, first: "Operand | None" = None
    ) -> None:
        self.slot = Value(code, code.name("%variable"), dtype, varies)
        code.entry.append(f"{self.slot.text} = alloca {self.slot.type}")
        if first is not None:
            self.set(first)

    def get(self) -> Value:
        slot = self.slot
        text = slot.code.assign(f"load {slot.type}, ptr {slot.text}")
        return Value(slot.code, text, slot.dtype, slot.varies)

    def set(self, value: Operand) -> None:
        self.slot.code.write(f"store {promote(self.slot, value)[1]}, ptr {self.slot.text}")
