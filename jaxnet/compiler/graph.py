"""A program as plain Python objects, read from the StableHLO that JAX lowers it to."""

import functools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

_DTYPES = {"i1": "bool", "f32": "float32", "f64": "float64"} | {
    f"{sign}i{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# LLVM takes seconds over this many, and XLA is no slower to start.
MOST_INSTRUCTIONS = 100_000
# These steer XLA, and change no value.
_HINTS = ("optimization_barrier", "sharding_constraint", "custom_call Sharding")


class UnsupportedError(NotImplementedError):
    """The program has something that the compiler doesn't translate."""

    def __init__(self, what: str) -> None:
        super().__init__(f"a kernel can't have {what}; XLA can run this")
        self.what = what


@dataclass(eq=False)
class Tensor:
    """What is known of an array before it has numbers. It `varies` if runs may differ in it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    varies: bool = False
    uses: int = 0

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


def read(module: Any, supported: Collection[str]) -> Region:
    """The module's main function, with its calls inlined and equal operations merged."""
    main = _body_of(module, "main")
    return _Reader(supported, {}).region(main, [_tensor(value) for value in main.arguments])


class _Reader:
    """Reads one region. `tensors` has what each of MLIR's values has become."""

    def __init__(self, supported: Collection[str], tensors: dict[Any, Tensor]) -> None:
        self.supported, self.tensors = supported, tensors
        self.operations: dict[Any, Operation] = {}

    def region(self, block: Any, arguments: list[Tensor]) -> Region:
        results = self.inline(block, arguments)
        return Region(arguments, list(self.operations.values()), results)

    def inline(self, block: Any, arguments: list[Tensor]) -> list[Tensor]:
        self.tensors.update(zip(block.arguments, arguments, strict=True))
        *body, last = (view.operation for view in block.operations)
        if len(self.operations) > MOST_INSTRUCTIONS:
            raise UnsupportedError(f"over {MOST_INSTRUCTIONS:,} instructions")
        for op in body:
            results = self.operation(op, [self.tensors[value] for value in op.operands])
            self.tensors.update(zip(op.results, results, strict=True))
        return [self.tensors[value] for value in last.operands]

    def operation(self, op: Any, operands: list[Tensor]) -> list[Tensor]:
        dialect, name = op.name.split(".")
        results = [_tensor(value) for value in op.results]
        attributes = {key: op.attributes[key] for key in op.attributes}
        if name == "custom_call":
            name = f"{name} {attributes['call_target_name'].value}"
        if name in _HINTS:
            return operands
        if name in ("call", "composite"):
            callee = attributes["callee" if name == "call" else "decomposition"].value
            return self.inline(_body_of(_module_of(op), callee), operands)
        if name not in self.supported:
            if dialect != "chlo":
                raise UnsupportedError(f"the operation {name}")
            return self.decomposed(op, name, operands)

        new = Operation(name, operands, results, attributes)
        if op.regions:
            return self.nested(op, new)
        key = (name, *operands, *attributes.items(), *(value.type for value in op.results))
        return self.operations.setdefault(key, new).results

    def nested(self, op: Any, new: Operation) -> list[Tensor]:
        """JAX passes a loop's constants round in its state. Here they are captured instead."""
        blocks = [region.blocks[0] for region in op.regions]
        fixed = {}
        if new.name == "while":
            returned = list(blocks[1].operations)[-1].operands
            pairs = enumerate(zip(blocks[1].arguments, returned, strict=True))
            fixed = {k: new.operands[k] for k, (before, after) in pairs if before == after}
        for block in blocks:
            arguments = [fixed.get(k) or _tensor(value) for k, value in enumerate(block.arguments)]
            new.regions.append(_Reader(self.supported, self.tensors).region(block, arguments))
        results = [fixed.get(k, tensor) for k, tensor in enumerate(new.results)]
        if fixed:
            keep_state(new, [k for k in range(len(results)) if k not in fixed])
        self.operations[new] = new
        return results

    def decomposed(self, op: Any, name: str, operands: list[Tensor]) -> list[Tensor]:
        """StableHLO has formulas for rarer functions, such as sinh, in terms of common ones."""
        with op.context, ir.Location.unknown():
            types = [", ".join(str(v.type) for v in side) for side in (op.operands, op.results)]
            module = ir.Module.parse(f"func.func private @main({types[0]}) -> ({types[1]})")
            function = module.body.operations[0]
            block = function.regions[0].blocks.append(*(value.type for value in op.operands))
            with ir.InsertionPoint(block):
                copy = op.clone()
                for index, argument in enumerate(block.arguments):
                    copy.operands[index] = argument
                ir.Operation.create("func.return", operands=list(copy.results))
            stablehlo.register_stablehlo_passes()
            passes = "builtin.module(func.func(chlo-legalize-to-stablehlo))"
            passmanager.PassManager.parse(passes).run(module.operation)
        body = _body_of(module, "main")
        if any(view.operation.name == op.name for view in body.operations):
            raise UnsupportedError(f"the operation {name}")
        try:
            return self.inline(body, operands)
        except UnsupportedError as error:
            raise UnsupportedError(f"the operation {name}, which needs {error.what}") from None


def keep_state(loop: Operation, kept: list[int]) -> None:
    """Drop all but these parts of a loop's state."""
    test, body = loop.regions
    for tensors in (loop.operands, loop.results, test.arguments, body.arguments, body.results):
        tensors[:] = [tensors[k] for k in kept]


def _module_of(op: Any) -> Any:
    return op if op.name == "builtin.module" else _module_of(op.parent)


def _body_of(module: Any, name: str) -> Any:
    return ir.SymbolTable(module.operation)[name].regions[0].blocks[0]


def _tensor(value: Any) -> Tensor:
    kind = value.type
    element = str(getattr(kind, "element_type", kind))
    if element not in _DTYPES:
        raise UnsupportedError(f"values of type {element}")
    return Tensor(tuple(kind.shape), np.dtype(_DTYPES[element]))
