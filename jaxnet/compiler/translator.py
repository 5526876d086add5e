"""The walk over a program that turns each operation into arrays, and so into code."""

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
_DEEPEST = 60


class Translator:
    def __init__(self, code: Code, rules: Mapping[str, Rule]) -> None:
        self.code, self.rules = code, rules
        self.arrays: dict[Tensor, LazyArray] = {}
        # The runs that have taken every branch on the way here, and left no loop.
        self.active = literal(code, True, bool)
        self.outs: Sequence[Buffer] = ()

    def run(
        self, region: Region, arguments: Sequence[LazyArray], owned: Sequence[Tensor] = ()
    ) -> list[LazyArray]:
        """The region may write over the tensors that it makes, and over the `owned` ones."""
        self.arrays.update(zip(region.arguments, arguments, strict=True))
        own, last_uses = dict.fromkeys(owned), functools.cache(region.last_uses)
        for turn, op in enumerate(region.operations):
            # Stored inside a loop or a branch, they would be missing on the paths around it.
            for tensor in op.captured:
                self.arrays[tensor].stored()
            for tensor in _updated_alone(op):
                if tensor in own and last_uses()[tensor] == turn:
                    live = [t for t in own if t is not tensor and last_uses().get(t, -1) >= turn]
                    self.arrays[tensor].release([self.arrays[each] for each in live])
            made = self.rules[op.name](self, op, *(self.arrays[each] for each in op.operands))
            results = [made] if isinstance(made, LazyArray) else made
            for tensor, array in zip(op.results, results, strict=True):
                if array.depth > _DEEPEST:
                    array.store()
                elif (array.cost >= COSTLY or tensor.is_factor) and tensor.uses > 1:
                    array.stored()
                self.arrays[tensor], own[tensor] = array, None
        return [self.arrays[tensor] for tensor in region.results]

    def run_into(
        self, region: Region, arguments: Sequence[LazyArray], outs: Sequence[Buffer]
    ) -> None:
        self.outs = outs
        for out, result in zip(outs, self.run(region, arguments, region.arguments), strict=True):
            for index in self.code.each(result.shape):
                out[index] = result[index]

    def apply(self, region: Region, values: Sequence[Value]) -> list[Value]:
        """Run a function of single numbers, such as the one that a reduction combines with."""
        arguments = list(map(self.scalar, region.arguments, values))
        return [result[()] for result in self.run(region, arguments)]

    def scalar(self, tensor: Tensor, value: Value) -> LazyArray:
        return LazyArray(self.code, tensor, lambda _: value)


def _updated_alone(op: Operation) -> list[Tensor]:
    """The arrays that it updates and has no second use for, but that other operations do read."""
    shared = [tensor for tensor in op.updated if tensor.size > 1 and tensor.uses > 1]
    return [each for each in shared if op.operands.count(each) + (each in op.captured) == 1]
