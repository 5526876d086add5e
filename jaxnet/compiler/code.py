"""The LLVM function being written: its variables, loops and branches."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import numpy as np

from jaxnet.compiler.graph import MOST_INSTRUCTIONS, Tensor, UnsupportedError
from jaxnet.compiler.values import BOOL, Instructions, Operand, Value, alike, call, literal

Position: TypeAlias = Value | int
Index: TypeAlias = tuple[Position, ...]

FIRST_CACHE_BYTES = 2**15


class Memory(Protocol):
    """What the code keeps of a buffer."""

    pointer: str

    @property
    def bytes(self) -> int: ...


class Code(Instructions):
    """Python's `for` over `range` or `each` runs its body once, and writes a loop.

    `registers` is how many vectors fit in registers.
    """

    def __init__(self, lanes: int, registers: int) -> None:
        super().__init__(lanes)
        self.registers = registers
        # How many threads share out the turns of `each`.
        self.workers = 1
        # How many of those turns happen at once, in threads or in a vector.
        self.turns_at_once = 1
        self.entry: list[str] = []
        self.lines: list[str] = []
        # The first and last line of each loop, inner ones first.
        self.loops: list[tuple[int, int]] = []
        # The first and last line that use each buffer of scratch memory.
        self.lifetimes: dict[Memory, tuple[int, int]] = {}

    def function(self, head: str) -> str:
        """The finished text."""
        return "\n".join(
            [*self.declarations, f"{head} {{", *self.entry, *self.lines, "ret void\n}"]
        )

    def write(self, line: str) -> None:
        if len(self.lines) > MOST_INSTRUCTIONS:
            raise UnsupportedError(f"over {MOST_INSTRUCTIONS:,} instructions")
        self.lines.append(line)

    def touch(self, buffer: Memory, is_fixed: bool) -> None:
        """Note a use of a buffer, at a place that `is_fixed` or that the kernel works out."""
        if buffer in self.lifetimes:
            self.lifetimes[buffer] = self.lifetimes[buffer][0], len(self.lines)

    def index(self, position: Position) -> Value:
        return position if isinstance(position, Value) else literal(self, position, self.index_type)

    def varies(self, tensor: Tensor) -> bool:
        """Whether one of its elements takes a vector, at this place in the code."""
        return tensor.varies

    def vector_axis(self, shape: Sequence[int]) -> int | None:
        """The axis along which `each` puts neighbours in a vector, if it does."""
        return None

    def strides(self, tensor: Tensor, minor: int | None = None) -> list[int]:
        """Of a scratch buffer. `minor` may ask for the axis along which it is stored."""
        shape = list(tensor.shape)
        # An odd length of row spreads a column over the sets of a cache.
        if len(shape) > 1 and shape[-1] % 8 == 0:
            shape[-1] += 1
        unit = self.lanes if tensor.varies else 1
        return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def any(self, test: Value) -> Value:
        """Whether it holds for any run."""
        if not test.varies:
            return test
        return self.call(f"llvm.vector.reduce.or.{self.suffix_of(test)}", [test], BOOL, False)

    def leave(self) -> None:
        """Return from the function. What is written next is never reached."""
        self.write(f"ret void\n{self.name('unreached')}:")

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        then, after = self.name("then"), self.name("after")
        self.write(f"br {test}, label %{then}, label %{after}\n{then}:")
        with self._scope():
            yield
        self.write(f"br label %{after}\n{after}:")

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Repeat the body. It is given a function that leaves the loop unless a test holds."""
        top, after, first = self.name("loop"), self.name("after"), len(self.lines)

        def go_on_if(test: Value) -> None:
            rest = self.name("rest")
            self.write(f"br {test}, label %{rest}, label %{after}\n{rest}:")

        self.write(f"br label %{top}\n{top}:")
        with self._scope():
            yield go_on_if
        self.write(f"br label %{top}\n{after}:")
        self.loops.append((first, len(self.lines)))

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Position]:
        """A loop whose turns come in order. It must have at least one, if a bound is a `Value`."""
        if isinstance(start, int) and isinstance(stop, int) and self.unrolls(stop - start, step):
            yield from range(start, stop, step)
            return
        counter = Variable(self, self.index_type, False, start)
        with self.loop() as go_on_if:
            position = counter.get()
            yield position
            counter.set(position + step)
            go_on_if(position + step < stop)

    def unrolls(self, length: int, step: int) -> bool:
        return length <= step

    def tile_for(self, lengths: Sequence[int], terms: int) -> tuple[int, ...]:
        """How many rows and columns of a product to sum at once: what takes the fewest cycles."""

        def loads(count: int, kept: int) -> int:
            """Slower if the rows or columns that are read again and again overflow the cache."""
            return count * (4 if 4 * self.lanes * terms * kept > FIRST_CACHE_BYTES else 1)

        def cycles(tile: tuple[int, ...]) -> float:
            count = math.prod(-(-n // size) for n, size in zip(lengths, tile, strict=True))
            rows, columns = sum(tile[:1]), sum(tile[1:])
            # Multiply-adds, at least enough to hide their latency.
            arithmetic = max(math.prod(tile), 8)
            return count * (arithmetic + loads(rows, rows) + loads(columns, sum(lengths[1:])))

        tiles = itertools.product(*(range(1, max(min(length, 10), 1) + 1) for length in lengths))
        # Beside the sums, registers hold a row of one factor and a number of the other.
        return min((t for t in tiles if math.prod(t) + sum(t[1:]) < self.registers), key=cycles)

    def tiles(self, shape: Sequence[int], axes: Sequence[int], terms: int) -> Iterator[list[Index]]:
        """Cover a shape with tiles along these axes, whose sums stay in registers."""
        sizes = dict(zip(axes, self.tile_for([shape[axis] for axis in axes], terms), strict=True))
        for corner in self.each([-(-n // sizes.get(axis, 1)) for axis, n in enumerate(shape)]):
            spans = [[position] for position in corner]
            for axis, size in sizes.items():
                first = overlapping(corner[axis] * size, size, shape[axis])
                spans[axis] = [first + offset for offset in range(size)]
            yield list(itertools.product(*spans))

    def nest(self, shape: Sequence[int]) -> Iterator[Index]:
        """Loops over every index of a shape, in order."""
        if not shape:
            yield ()
            return
        for first in self.range(0, shape[0]):
            for rest in self.nest(shape[1:]):
                yield first, *rest

    def each(self, shape: Sequence[int], ways: int = 1) -> Iterator[Index]:
        """As `nest`, for turns that may come in any order. Buffers are written only in these.

        If a turn has no loops, up to `ways` may be dealt together like cards. A core then has
        something to do while one of them waits for a result.
        """
        choices = [
            (n, k) for k, size in enumerate(shape) for n in range(2, ways + 1) if size % n == 0
        ]
        if not choices:
            yield from self.nest(shape)
            return
        ways, axis = max(choices)
        for index in self.nest(
            [size // ways if k == axis else size for k, size in enumerate(shape)]
        ):
            first, start, ends = index[axis] * ways, len(self.lines), []
            for way in range(ways):
                with self._scope():
                    yield *index[:axis], first + way, *index[axis + 1 :]
                ends.append(len(self.lines))
            turns = [self.lines[a:b] for a, b in itertools.pairwise([start, *ends])]
            self.lines[start:] = filter(None, itertools.chain(*itertools.zip_longest(*turns)))

    def each_branching(self, shape: Sequence[int]) -> Iterator[Index]:
        """As `each`, for turns that branch on their index."""
        return self.each(shape)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        count = len(self.known)
        yield
        while len(self.known) > count:
            self.known.popitem()


class Variable:
    """One number that changes. LLVM keeps it in a register."""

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
        self.slot.code.write(f"store {alike(self.slot, value)[1]}, ptr {self.slot.text}")


def overlapping(first: Position, size: int, length: int) -> Position:
    """Where a piece of this size begins. One that would stick out is moved back to fit."""
    if length % size == 0:
        return first
    most = length - size
    return min(first, most) if isinstance(first, int) else call("smin", first, most)


def unflatten(flat: Position, shape: Sequence[int]) -> Index:
    index: list[Position] = []
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1 or math.prod(shape[:axis]) == 1:
            index.append(0 if shape[axis] == 1 else flat)
        else:
            flat, position = divmod(flat, shape[axis])
            index.append(position)
    return tuple(index[::-1])
