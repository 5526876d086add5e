"""The walk over a program that turns each operation into arrays, and so into code."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from jaxnet.compiler.arrays import COSTLY, LazyArray
from jaxnet.compiler.buffers import Buffer
from jaxnet.compiler.code import Code
from jaxnet.compiler.graph import Region, Tensor
from jaxnet.compiler.values import Value

# Called as rule(translator, operation, *operands).
Rule: TypeAlias = Callable[..., LazyArray | Sequence[LazyArray]]

# Keeps the evaluation of an element well within Python's limit on recursion.
_DEEPEST = 60


class Translator:
    def __init__(self, code: Code, rules: Mapping[str, Rule]) -> None:
        self.code, self.rules = code, rules
        self.arrays: dict[Tensor, LazyArray] = {}

    def run(self, region: Region, arguments: Sequence[LazyArray]) -> list[LazyArray]:
        self.arrays.update(zip(region.arguments, arguments, strict=True))
        for op in region.operations:
            # Stored inside a loop or a branch, they would be missing on the paths around it.
            for tensor in op.captured:
                self.arrays[tensor].stored()
            made = self.rules[op.name](self, op, *(self.arrays[each] for each in op.operands))
            results = [made] if isinstance(made, LazyArray) else made
            for tensor, array in zip(op.results, results, strict=True):
                if array.depth > _DEEPEST:
                    array.store()
                elif array.cost >= COSTLY and tensor.uses > 1:
                    array.stored()
                self.arrays[tensor] = array
        return [self.arrays[tensor] for tensor in region.results]

    def run_into(
        self, region: Region, arguments: Sequence[LazyArray], outs: Sequence[Buffer]
    ) -> None:
        for out, result in zip(outs, self.run(region, arguments), strict=True):
            for index in self.code.each(result.shape):
                out[index] = result[index]

    def apply(self, region: Region, values: Sequence[Value]) -> list[Value]:
        """Run a function of single numbers, such as the one that a reduction combines with."""
        arguments = list(map(self.scalar, region.arguments, values))
        return [result[()] for result in self.run(region, arguments)]

    def scalar(self, tensor: Tensor, value: Value) -> LazyArray:
        return LazyArray(self.code, tensor, lambda _: value)
