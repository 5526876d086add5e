"""The compiler's intermediate representation, and the errors for a program it can't compile."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Beyond this, LLVM takes seconds to compile, and XLA is no slower to start.
MAX_INSTRUCTIONS = 100_000


class UnsupportedError(NotImplementedError):
    """The program uses something that the compiler lacks. `what` names it in one short line."""

    def __init__(self, what: str, *details: str) -> None:
        super().__init__("\n".join([f"a kernel can't have {what}; XLA can run this", *details]))
        self.what = what


class TooLongError(UnsupportedError):
    """The program has over `MAX_INSTRUCTIONS`, usually because a Python loop was unrolled."""


class CallbackError(UnsupportedError):
    """A run reached a callback, so the kernel's results are void and XLA must repeat the call."""

    def __init__(self, what: str = "a run that reaches a callback, as a failed check does") -> None:
        super().__init__(what)


@dataclass(eq=False)
class Tensor:
    """An SSA value of the program: an array's type, and what the passes learn about its uses.

    It `varies` if it may differ among runs, and `feeds_dot` if a dot or a convolution reads it.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    varies: bool = False
    uses: int = 0
    feeds_dot: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def origin(self) -> tuple[int, ...]:
        return (0,) * len(self.shape)


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Tensor]
    results: list[Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list["Region"] = field(default_factory=list)

    @property
    def captured(self) -> list[Tensor]:
        """The tensors that its regions use from the enclosing scope."""
        return [tensor for region in self.regions for tensor in region.captured]

    @property
    def aliases(self) -> dict[Tensor, Tensor]:
        """Maps each input that could be updated in place to the result that would reuse it."""
        if self.name in ("dynamic_update_slice", "scatter", "while"):
            return dict(zip(self.operands, self.results, strict=False))
        if self.name != "case":
            return {}
        # A branch that returns a captured tensor unchanged needs no copy of it.
        return {
            tensor: result
            for branch in self.regions
            for tensor, result in zip(branch.results, self.results, strict=True)
            if tensor in branch.captured
        }


@dataclass(eq=False)
class Region:
    """The whole program, a loop's condition or body, a branch, or a reduction's combiner."""

    arguments: list[Tensor]
    operations: list[Operation] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)

    @functools.cached_property
    def captured(self) -> list[Tensor]:
        defined = {*self.arguments, *(tensor for op in self.operations for tensor in op.results)}
        used = [tensor for op in self.operations for tensor in (*op.operands, *op.captured)]
        return [tensor for tensor in dict.fromkeys(used + self.results) if tensor not in defined]

    def last_uses(self) -> dict[Tensor, int]:
        """The index of the last operation that reads each tensor. Results outlive them all."""
        reads = [*(op.operands + op.captured for op in self.operations), self.results]
        return {tensor: k for k, tensors in enumerate(reads) for tensor in tensors}

    def walk(self) -> Iterator["Region"]:
        yield self
        for op in self.operations:
            for region in op.regions:
                yield from region.walk()

    def all_operations(self) -> list[Operation]:
        return [op for region in self.walk() for op in region.operations]


def filter_carry(loop: Operation, kept: list[int]) -> None:
    """Keep only the entries of a loop's carry whose indices are in `kept`."""
    cond, body = loop.regions
    for tensors in (loop.operands, loop.results, cond.arguments, body.arguments, body.results):
        tensors[:] = [tensors[k] for k in kept]
