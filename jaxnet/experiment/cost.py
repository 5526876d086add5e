"""Estimating what a traced function costs."""

import math
from typing import Any, NamedTuple

from jaxnet.experiment.tracing import inner_jaxprs

# How often a `while` loop is taken to turn, and the operations in 32 random bits.
_TURNS, _RANDOM_FLOPS = 20, 100
# These touch only the part that they read or write, however large the whole is.
_UPDATES = {"dynamic_update_slice": 1, "scatter": 2, "scatter-add": 2, "scatter_add": 2}
_FACTORIZATIONS = {"cholesky", "lu", "geqrf", "qr", "eigh", "svd"}
# A kernel factors without LAPACK's blocks, so it falls behind at a size this much smaller.
_UNBLOCKED = 8


class Work(NamedTuple):
    """`turns` counts those of loops. The other two are of its largest array and matrix product."""

    flops: int = 0
    turns: int = 0
    array_bytes: int = 0
    matrix_size: int = 0

    def plus(self, other: "Work", times: int = 1) -> "Work":
        return Work(
            self.flops + times * other.flops,
            self.turns + times * other.turns,
            max(self.array_bytes, other.array_bytes),
            max(self.matrix_size, other.matrix_size),
        )


def work_of(jaxpr: Any) -> Work:
    total = Work()
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(inner_jaxprs(equation))
        times = {"scan": equation.params.get("length"), "while": _TURNS}.get(name)
        made = sum(bytes_of(output.aval) for output in equation.outvars)
        total = total.plus(Work(turns=times or 0, array_bytes=made))
        for each in inner:
            total = total.plus(work_of(each), 1 if times is None else times)
        if not inner:
            total = total.plus(_work_of_primitive(equation))
    return total


def bytes_of(array: Any) -> int:
    return _size(array) * int(array.dtype.itemsize) if hasattr(array, "dtype") else 0


def _work_of_primitive(equation: Any) -> Work:
    name = equation.primitive.name
    inputs, outputs = (
        [_size(v.aval) for v in side] for side in (equation.invars, equation.outvars)
    )
    if name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
        return Work(2 * outputs[0] * depth, matrix_size=min(*inputs, *outputs))
    if name == "conv_general_dilated":
        filters = equation.invars[1].aval.shape[equation.params["dimension_numbers"].rhs_spec[0]]
        return Work(2 * outputs[0] * inputs[1] // max(filters, 1))
    if name in _FACTORIZATIONS:
        side = equation.invars[0].aval.shape[-1]
        return Work(inputs[0] * side, matrix_size=_UNBLOCKED * side**2)
    if name in _UPDATES:
        return Work(inputs[_UPDATES[name]])
    if name.startswith(("reduce", "arg")):
        return Work(sum(inputs))
    return Work(sum(outputs) * (_RANDOM_FLOPS if name.startswith("random") else 1))


def _size(array: Any) -> int:
    return math.prod(getattr(array, "shape", ()))
