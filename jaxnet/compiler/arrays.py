"""An array is a function from an index to a value, and takes memory only when it is stored.

So a chain of elementwise operations becomes one loop, and a transpose is only index arithmetic.
"""

from collections.abc import Callable, Iterator, Sequence

from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code, Index
from jaxnet.compiler.graph import Tensor
from jaxnet.compiler.values import Value

# An array that costs this much is stored, rather than computed again for each of its uses.
COSTLY = 12


class LazyArray:
    """`element` reads `sources`: at the same index, unless the array `moves` its elements.

    `work` is roughly how many instructions it adds to theirs. A view adds none.
    """

    def __init__(
        self,
        code: Code,
        tensor: Tensor,
        element: Callable[[Index], Value],
        sources: Sequence["LazyArray"] = (),
        *,
        work: int = 0,
        moves: bool = False,
    ) -> None:
        self.code, self.tensor, self.shape = code, tensor, tensor.shape
        self.element, self.sources, self.work, self.moves = element, sources, work, moves
        self.buffer: Buffer | None = None
        # Whether all its uses are over, but for the one that is about to take it.
        self.is_released = False
        # The longest chain of work behind an element, and of calls in Python.
        self.cost: int = work + max((source.cost for source in sources), default=0)
        self.depth: int = 1 + max((source.depth for source in sources), default=0)
        if tensor.size == 1:
            # Computed now, a lone number stays in a register for all of its uses.
            value = element((0,) * len(self.shape))
            self._settle(lambda _: value)

    @classmethod
    def of(cls, buffer: Buffer, tensor: Tensor | None = None) -> "LazyArray":
        array = cls(buffer.code, tensor or buffer.tensor, buffer.__getitem__)
        array.buffer = buffer if array.tensor.size != 1 else None
        return array

    def __getitem__(self, index: Index) -> Value:
        key = self, index
        if key not in self.code.known:
            self.code.known[key] = self.element(index)
        return self.code.known[key]

    def stored(self) -> "LazyArray":
        """Make elements cheap to read many times."""
        if self.work:
            self.store()
        else:
            self.cost = max((source.stored().cost for source in self.sources), default=0)
        return self

    def store(self) -> None:
        self.buffer = self._written(self._spare(self.tensor), self.tensor)
        self._settle(self.buffer.__getitem__)

    def copy(self, like: Tensor) -> Buffer:
        return self._written(None, like)

    def taken(self, like: Tensor) -> Buffer:
        """A buffer with these elements to write over: its own, if nothing else will read that."""
        spare = self._spare(like) if self.tensor.uses == 1 or self.is_released else None
        self.is_released = False
        return spare if spare and spare is self.buffer else self._written(spare, like)

    def release(self, live: Sequence["LazyArray"]) -> None:
        """Free its buffer by storing the `live` arrays that read it, if that beats a copy."""
        readers = [each for each in live if self.buffer in dict(each.reads())]
        if self.buffer and sum(reader.tensor.size for reader in readers) < self.tensor.size:
            for reader in readers:
                reader.store()
            self.is_released = True

    def reads(self) -> Iterator[tuple[Buffer, bool]]:
        """The buffers behind an element, and whether each is read only at the element's index."""
        pending, seen = [(self, True)], set()
        while pending:
            array, in_place = item = pending.pop()
            if item not in seen:
                seen.add(item)
                if array.buffer:
                    yield array.buffer, in_place
                pending += [(source, in_place and not array.moves) for source in array.sources]

    def _spare(self, like: Tensor) -> Buffer | None:
        """Scratch memory that only this array reads, each element at its own index."""
        if buffer := self.buffer:
            fits = (buffer.tensor.dtype, buffer.tensor.varies) == (like.dtype, like.varies)
            return buffer if fits and buffer in self.code.lifetimes else None
        private = [each for each in self.sources if each.tensor.uses == 1 and not self.moves]
        return next(filter(None, (source._spare(like) for source in private)), None)

    def _written(self, buffer: Buffer | None, like: Tensor) -> Buffer:
        buffer = buffer or Buffer.scratch(self.code, like)
        ways = 4 if COSTLY <= self.cost < 4 * COSTLY else 1
        for index in self.code.each(self.shape, ways):
            buffer[index] = self[index]
        return buffer

    def _settle(self, element: Callable[[Index], Value]) -> None:
        self.element, self.sources, self.work, self.cost, self.depth = element, (), 0, 0, 0
