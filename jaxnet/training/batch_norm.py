"""Detecting batch normalization, which can't work in a model that sees one row at a time."""

from typing import Any

from jax.extend.core import Literal

from jaxnet.experiment.tracing import equations

# Primitives that only copy their input, provided that the output has the same size.
_COPIES = {"broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "stop_gradient"}


def has_batch_norm(jaxpr: Any) -> bool:
    """Whether the jaxpr subtracts a mean over a batch of one, or calls a library's BatchNorm."""
    # From each copy's id to its original's id, and whether a sum over one element made the copy.
    copies: dict[int, tuple[int, bool]] = {}
    for equation in equations(jaxpr):
        name, inputs = equation.primitive.name, equation.invars
        sources = [copies.get(id(each), (id(each), False)) for each in inputs]
        if name == "sub" and sources[0][0] == sources[1][0] and sources[1][1]:
            return True
        if name in ("rsqrt", "sqrt") and _is_in_batch_norm_layer(equation):
            return True
        divides_by_one = name == "div" and isinstance(inputs[1], Literal) and (inputs[1].val == 1)
        if divides_by_one or name in (*_COPIES, "reduce_sum"):
            (output,) = equation.outvars
            if output.aval.size == inputs[0].aval.size:
                copies[id(output)] = sources[0][0], sources[0][1] or name == "reduce_sum"
    return False


def _is_in_batch_norm_layer(equation: Any) -> bool:
    frames = getattr(equation.source_info.traceback, "frames", ())
    return any(frame.function_name.endswith("BatchNorm.__call__") for frame in frames)
