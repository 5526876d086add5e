"""Noticing batch normalization in a model, which sees one row at a time and so can't have it."""

from typing import Any

from jax.extend.core import Literal

from jaxnet.experiment.tracing import equations

# On as many numbers as they give, these change none of them.
_COPIES = {"broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "stop_gradient"}


def has_batch_norm(jaxpr: Any) -> bool:
    """Whether it takes from an array its mean over one row, or calls a library's layer."""
    # Each copy of an array, with the original and whether it is a mean of that.
    copies: dict[int, tuple[int, bool]] = {}
    for equation in equations(jaxpr):
        name, inputs = equation.primitive.name, equation.invars
        sources = [copies.get(id(each), (id(each), False)) for each in inputs]
        if name == "sub" and sources[0][0] == sources[1][0] and sources[1][1]:
            return True
        if name in ("rsqrt", "sqrt") and _is_within_a_layer(equation):
            return True
        is_over_one = name == "div" and isinstance(inputs[1], Literal) and (inputs[1].val == 1)
        if is_over_one or name in (*_COPIES, "reduce_sum"):
            (output,) = equation.outvars
            if output.aval.size == inputs[0].aval.size:
                copies[id(output)] = sources[0][0], sources[0][1] or name == "reduce_sum"
    return False


def _is_within_a_layer(equation: Any) -> bool:
    frames = getattr(equation.source_info.traceback, "frames", ())
    return any(frame.function_name.endswith("BatchNorm.__call__") for frame in frames)
