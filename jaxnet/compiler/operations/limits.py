"""The variants of supported operations that their rules can't translate."""

from collections.abc import Collection

import numpy as np

from jaxnet.compiler.graph import Operation


def unsupported_form(op: Operation, enclosing: Collection[str]) -> str | None:
    """A phrase for what is unsupported, or None. `enclosing` names the operations around `op`."""
    inputs, outputs = ([each.dtype for each in side] for side in (op.operands, op.results))
    match op.name:
        case "bitcast_convert" if inputs[0].itemsize != outputs[0].itemsize:
            return "between types of two sizes"
        case "reduce_precision" if _loses_bits(op):
            return "to fewer bits"
        # The reader then falls back to StableHLO's decomposition.
        case "erf" | "erfc" | "erf_inv" if outputs[0] == np.float64:
            return "on float64"
        case "gather" if 0 in list(op.attributes["slice_sizes"]) and op.results[0].size:
            return "of an empty slice"
        case "dot_general" if "algorithm" in op.attributes:
            return "by a chosen algorithm"
        case "convolution" if any(op.attributes.get("window_reversal", ())):
            return "with a reversed window"
        case "dot_general" | "convolution" if outputs[0].kind == "b" or not all(
            np.can_cast(each, outputs[0]) for each in inputs
        ):
            return f"from {inputs[0]} to {outputs[0]}"
        case "callback" if getattr(op.attributes.get("has_side_effect"), "value", False):
            return "with side effects"
        case "callback" if {*enclosing} - {"while"} != {"case"}:
            return "outside a branch"
    return None


def _loses_bits(op: Operation) -> bool:
    info = np.finfo(op.results[0].dtype)
    exponent, mantissa = (op.attributes[n].value for n in ("exponent_bits", "mantissa_bits"))
    return bool(exponent < info.nexp or mantissa < info.nmant)
