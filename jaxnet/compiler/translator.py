"""Walks a region and applies each operation's rule, which gives lazy arrays and emits code."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Operation, Region, Tensor
from jaxnet.compiler.values import Value, literal

# Called as rule(translator, operation, *operands).
Rule: TypeAlias = Callable[..., LazyArray | Sequence[LazyArray]]

# Keeps the evaluation of an element well within Python's limit on recursion.
_MAX_DEPTH = 60


class Translator:
    def __init__(self, code: Code, rules: Mapping[str, Rule]) -> None:
        self.code, self.rules = code, rules
        self.arrays: dict[Tensor, LazyArray] = {}
        # The execution mask: the runs that took every enclosing branch and are still in every loop.
        self.active = literal(code, True, bool)
        self.outs: Sequence[Buffer] = ()

    def run(
        self, region: Region, arguments: Sequence[LazyArray], owned: Sequence[Tensor] = ()
    ) -> list[LazyArray]:
        """Translate a region. It may overwrite the tensors that it defines and the `owned` ones."""
        self.arrays.update(zip(region.arguments, arguments, strict=True))
        writable, last_uses = dict.fromkeys(owned), functools.cache(region.last_uses)
        for k, op in enumerate(region.operations):
            # A buffer first filled inside a loop or a branch would be unset on other paths.
            for tensor in op.captured:
                self.arrays[tensor].precomputed()
            for tensor in _donation_candidates(op):
                if tensor in writable and last_uses()[tensor] == k:
                    live = [t for t in writable if t is not tensor and last_uses().get(t, -1) >= k]
                    self.arrays[tensor].prepare_donation([self.arrays[each] for each in live])
            output = self.rules[op.name](self, op, *(self.arrays[each] for each in op.operands))
            results = [output] if isinstance(output, LazyArray) else output
            for tensor, array in zip(op.results, results, strict=True):
                if array.depth > _MAX_DEPTH:
                    array.materialize()
                elif (array.cost >= COSTLY or tensor.feeds_dot) and tensor.uses > 1:
                    array.precomputed()
                self.arrays[tensor], writable[tensor] = array, None
        return [self.arrays[tensor] for tensor in region.results]

    def run_into(
        self, region: Region, arguments: Sequence[LazyArray], outs: Sequence[Buffer]
    ) -> None:
        self.outs = outs
        for out, result in zip(outs, self.run(region, arguments, region.arguments), strict=True):
            for index in self.code.parallel_for(result.shape):
                out[index] = result[index]

    def apply(self, region: Region, values: Sequence[Value]) -> list[Value]:
        """Translate a function of scalars, such as a reduction's combiner."""
        arguments = list(map(self.scalar, region.arguments, values))
        return [result[()] for result in self.run(region, arguments)]

    def scalar(self, tensor: Tensor, value: Value) -> LazyArray:
        return LazyArray(self.code, tensor, lambda _: value)


def _donation_candidates(op: Operation) -> list[Tensor]:
    """The arrays that `op` updates and uses only once, but that other operations read too."""
    shared = [tensor for tensor in op.aliases if tensor.size > 1 and tensor.uses > 1]
    return [each for each in shared if op.operands.count(each) + (each in op.captured) == 1]
