"""Reads a StableHLO module into a graph whose operations all have translation rules."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxnet.compiler.diagnostics import Missing, unsupported_error
from jaxnet.compiler.graph import (
    MAX_INSTRUCTIONS,
    Operation,
    Region,
    Tensor,
    TooLongError,
    filter_carry,
)
from jaxnet.compiler.internals import ir, passmanager, stablehlo
from jaxnet.compiler.operations.limits import unsupported_form
from jaxnet.compiler.operations.table import RULES

_DTYPES = {"i1": "bool", "f32": "float32", "f64": "float64"} | {
    f"{sign}i{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# A placeholder, so that reading goes on and reports everything else that is unsupported.
_UNSUPPORTED = np.dtype(object)
# Hints to XLA, which change no value.
_HINTS = ("optimization_barrier", "sharding_constraint", "custom_call Sharding")


def read(module: Any) -> Region:
    """The module's main function, with its calls inlined and equal operations merged."""
    main, reader = _body_of(module, "main"), _Reader()
    region = reader.region(main, reader.tensors_of(main.arguments, []))
    if reader.missing:
        raise unsupported_error(reader.missing)
    return region


@dataclass
class _Reader:
    """Reads one region. `enclosing` names the operations around it, and `calls` is its call stack.

    `tensors` maps MLIR's values, `types` caches parsed types, and `operations` is the CSE table.
    """

    enclosing: tuple[str, ...] = ()
    calls: tuple[Any, ...] = ()
    tensors: dict[Any, Tensor] = field(default_factory=dict)
    types: dict[Any, tuple[str, tuple[int, ...], np.dtype[Any]]] = field(default_factory=dict)
    operations: dict[Any, Operation] = field(default_factory=dict)
    missing: list[Missing] = field(default_factory=list)

    def region(self, block: Any, arguments: list[Tensor]) -> Region:
        results = self.inline(block, arguments)
        return Region(arguments, list(self.operations.values()), results)

    def inline(self, block: Any, arguments: list[Tensor]) -> list[Tensor]:
        self.tensors.update(zip(block.arguments, arguments, strict=True))
        *body, last = (view.operation for view in block.operations)
        if len(self.operations) > MAX_INSTRUCTIONS:
            raise TooLongError(f"over {MAX_INSTRUCTIONS:,} instructions")
        for op in body:
            results = self.operation(op, [self.tensors[value] for value in op.operands])
            self.tensors.update(zip(op.results, results, strict=True))
        return [self.tensors[value] for value in last.operands]

    def operation(self, op: Any, operands: list[Tensor]) -> list[Tensor]:
        dialect, name = op.name.split(".")
        results = self.tensors_of(op.results, [op])
        has_bad_type = any(each.dtype == _UNSUPPORTED for each in operands + results)
        if has_bad_type and name == "constant":
            # MLIR can't convert a complex constant to Python.
            return results
        attributes = {key: op.attributes[key] for key in op.attributes}
        if name == "custom_call":
            target = attributes["call_target_name"].value
            name = "callback" if target.endswith("python_cpu_callback") else f"{name} {target}"
        if name in _HINTS:
            return operands
        if name in ("call", "composite"):
            callee = attributes["callee" if name == "call" else "decomposition"].value
            inner = replace(self, calls=(op, *self.calls))
            return inner.inline(_body_of(_module_of(op), callee), operands)

        new = Operation(name, operands, results, attributes)
        form = None if has_bad_type else unsupported_form(new, self.enclosing)
        if name not in RULES or form:
            if dialect == "chlo":
                # If the type is unsupported, report only the type: the operation may be fine.
                expanded = results if has_bad_type else self.decomposed(op, operands)
                if expanded:
                    return expanded
            self.report_missing(f"the operation {name} {form or ''}".strip(), [op])
        if op.regions:
            return self.with_regions(op, new)
        key = (name, *operands, *attributes.items(), *(value.type for value in op.results))
        return self.operations.setdefault(key, new).results

    def with_regions(self, op: Any, new: Operation) -> list[Tensor]:
        """Read an operation's regions. Loop invariants leave the carry, and are captured."""
        blocks = [region.blocks[0] for region in op.regions]
        fixed = {}
        if new.name == "while":
            returned = list(blocks[1].operations)[-1].operands
            pairs = enumerate(zip(blocks[1].arguments, returned, strict=True))
            fixed = {k: new.operands[k] for k, (before, after) in pairs if before == after}
        for block in blocks:
            inner = replace(self, enclosing=(*self.enclosing, new.name), operations={})
            arguments = enumerate(self.tensors_of(block.arguments, [op]))
            new.regions.append(inner.region(block, [fixed.get(k, each) for k, each in arguments]))
        results = [fixed.get(k, tensor) for k, tensor in enumerate(new.results)]
        if fixed:
            filter_carry(new, [k for k in range(len(results)) if k not in fixed])
        self.operations[new] = new
        return results

    def decomposed(self, op: Any, operands: list[Tensor]) -> list[Tensor] | None:
        """Expand a CHLO operation such as sinh into StableHLO, or give None if that fails."""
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
        body, inner = _body_of(module, "main"), replace(self, missing=[])
        if any(view.operation.name == op.name for view in body.operations):
            return None
        results = inner.inline(body, operands)
        return None if inner.missing else results

    def tensors_of(self, values: Any, ops: list[Any]) -> list[Tensor]:
        """A new tensor for each MLIR value. An unsupported type is reported at `ops`."""
        tensors = []
        for type_ in (value.type for value in values):
            if (known := self.types.get(type_)) is None:
                element = str(getattr(type_, "element_type", type_))
                dtype = np.dtype(_DTYPES.get(element, _UNSUPPORTED))
                known = self.types[type_] = element, tuple(getattr(type_, "shape", ())), dtype
            if known[0] not in _DTYPES:
                self.report_missing(f"values of type {known[0]}", ops)
            tensors.append(Tensor(*known[1:]))
        return tensors

    def report_missing(self, what: str, ops: list[Any]) -> None:
        self.missing.append(Missing(what, [op.location for op in (*ops, *self.calls)]))


def _module_of(op: Any) -> Any:
    return op if op.name == "builtin.module" else _module_of(op.parent)


def _body_of(module: Any, name: str) -> Any:
    return ir.SymbolTable(module.operation)[name].regions[0].blocks[0]
