"""A program as plain Python objects, and the errors for one that a kernel can't run."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# LLVM takes seconds over this many, and XLA is no slower to start.
MOST_INSTRUCTIONS = 100_000


class UnsupportedError(NotImplementedError):
    """The program has something that the compiler doesn't translate. `what` is one short line."""

    def __init__(self, what: str, *details: str) -> None:
        super().__init__("\n".join([f"a kernel can't have {what}; XLA can run this", *details]))
        self.what = what


class CallbackError(UnsupportedError):
    """A run reached a callback, and the kernel's results are void. XLA must do the call again."""

    def __init__(self, what: str = "a run that reaches a callback, as a failed check does") -> None:
        super().__init__(what)


@dataclass(eq=False)
class Tensor:
    """What is known of an array before it has numbers.

    It `varies` if runs may differ in it, and `is_factor` if a product will need it in memory.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    varies: bool = False
    uses: int = 0
    is_factor: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Tensor]
    results: list[Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list["Region"] = field(default_factory=list)

    @property
    def captured(self) -> list[Tensor]:
        """What its regions use from outside."""
        return [tensor for region in self.regions for tensor in region.captured]

    @property
    def updated(self) -> dict[Tensor, Tensor]:
        """Each input that a result is a changed copy of, and so could share memory with."""
        if self.name in ("dynamic_update_slice", "scatter", "while"):
            return dict(zip(self.operands, self.results, strict=False))
        if self.name != "case":
            return {}
        # What some branch hands back as it found it.
        return {
            tensor: result
            for branch in self.regions
            for tensor, result in zip(branch.results, self.results, strict=True)
            if tensor in branch.captured
        }


@dataclass(eq=False)
class Region:
    """The whole program, or a loop's test or body, a branch, or a reduction's function."""

    arguments: list[Tensor]
    operations: list[Operation] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)

    @functools.cached_property
    def captured(self) -> list[Tensor]:
        own = {*self.arguments, *(tensor for op in self.operations for tensor in op.results)}
        used = [tensor for op in self.operations for tensor in (*op.operands, *op.captured)]
        return [tensor for tensor in dict.fromkeys(used + self.results) if tensor not in own]

    def last_uses(self) -> dict[Tensor, int]:
        """The number of the last operation that reads each tensor. Results outlast them all."""
        reads = [*(op.operands + op.captured for op in self.operations), self.results]
        return {tensor: turn for turn, tensors in enumerate(reads) for tensor in tensors}

    def walk(self) -> Iterator["Region"]:
        yield self
        for op in self.operations:
            for region in op.regions:
                yield from region.walk()


def keep_state(loop: Operation, kept: list[int]) -> None:
    """Drop all but these parts of a loop's state."""
    test, body = loop.regions
    for tensors in (loop.operands, loop.results, test.arguments, body.arguments, body.results):
        tensors[:] = [tensors[k] for k in kept]
