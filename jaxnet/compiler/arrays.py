"""Lazy arrays: functions from an index to a value, which take memory only once materialized.

So a chain of elementwise operations becomes one loop, and a transpose is only index arithmetic.
"""

from collections.abc import Callable, Iterator, Sequence

from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Tensor
from jaxnet.compiler.indices import Index
from jaxnet.compiler.values import Value

# An array of this cost is materialized, rather than recomputed for each of its uses.
COSTLY = 12


class LazyArray:
    """`element(index)` emits one element. It reads `sources` at that index, unless it `remaps`.

    `work` is roughly how many instructions `element` adds to those of the sources: 0 for a view.
    """

    def __init__(
        self,
        code: Code,
        tensor: Tensor,
        element: Callable[[Index], Value],
        sources: Sequence["LazyArray"] = (),
        *,
        work: int = 0,
        remaps: bool = False,
    ) -> None:
        self.code, self.tensor, self.shape = code, tensor, tensor.shape
        self.element, self.sources, self.work, self.remaps = element, sources, work, remaps
        self.buffer: Buffer | None = None
        # Whether its only remaining use is the operation about to call `donate`.
        self.is_donatable = False
        # The critical path of an element, in instructions and in nested Python calls.
        self.cost: int = work + max((source.cost for source in sources), default=0)
        self.depth: int = 1 + max((source.depth for source in sources), default=0)
        if tensor.size == 1:
            # A scalar is computed at once, and stays in a register for all of its uses.
            value = element(tensor.origin)
            self._become_leaf(lambda _: value)

    @classmethod
    def of(cls, buffer: Buffer, tensor: Tensor | None = None) -> "LazyArray":
        array = cls(buffer.code, tensor or buffer.tensor, buffer.__getitem__)
        array.buffer = buffer if array.tensor.size != 1 else None
        return array

    def __getitem__(self, index: Index) -> Value:
        key = self, index
        if key not in self.code.cse_cache:
            self.code.cse_cache[key] = self.element(index)
        return self.code.cse_cache[key]

    def precomputed(self) -> "LazyArray":
        """Materialize any arithmetic behind the array, so that reads are cheap. Views stay lazy."""
        if self.work:
            self.materialize()
        else:
            self.cost = max((source.precomputed().cost for source in self.sources), default=0)
        return self

    def materialize(self) -> None:
        self.buffer = self._write_to(self._reusable_buffer(self.tensor), self.tensor)
        self._become_leaf(self.buffer.__getitem__)

    def copy(self, like: Tensor) -> Buffer:
        return self._write_to(None, like)

    def donate(self, like: Tensor) -> Buffer:
        """The elements in a buffer to overwrite: the array's own if it is dead, or else a copy."""
        spare = self._reusable_buffer(like) if self.tensor.uses == 1 or self.is_donatable else None
        self.is_donatable = False
        return spare if spare and spare is self.buffer else self._write_to(spare, like)

    def prepare_donation(self, live: Sequence["LazyArray"]) -> None:
        """Materialize the `live` arrays that read this buffer, if that is cheaper than a copy."""
        readers = [each for each in live if self.buffer in dict(each.reads())]
        if self.buffer and sum(reader.tensor.size for reader in readers) < self.tensor.size:
            for reader in readers:
                reader.materialize()
            self.is_donatable = True

    def reads(self) -> Iterator[tuple[Buffer, bool]]:
        """The buffers that an element reads, and whether each is read at the element's index."""
        pending, seen = [(self, True)], set()
        while pending:
            array, in_place = item = pending.pop()
            if item not in seen:
                seen.add(item)
                if array.buffer:
                    yield array.buffer, in_place
                pending += [(source, in_place and not array.remaps) for source in array.sources]

    def _reusable_buffer(self, like: Tensor) -> Buffer | None:
        """A scratch buffer that only this array reads, elementwise, and so can overwrite."""
        if buffer := self.buffer:
            fits = (buffer.tensor.dtype, buffer.tensor.varies) == (like.dtype, like.varies)
            return buffer if fits and buffer in self.code.live_ranges else None
        private = [each for each in self.sources if each.tensor.uses == 1 and not self.remaps]
        return next(filter(None, (source._reusable_buffer(like) for source in private)), None)

    def _write_to(self, buffer: Buffer | None, like: Tensor) -> Buffer:
        buffer = buffer or Buffer.scratch(self.code, like)
        interleave = 4 if COSTLY <= self.cost < 4 * COSTLY else 1
        for index in self.code.parallel_for(self.shape, interleave):
            buffer[index] = self[index]
        return buffer

    def _become_leaf(self, element: Callable[[Index], Value]) -> None:
        self.element, self.sources, self.work, self.cost, self.depth = element, (), 0, 0, 0
