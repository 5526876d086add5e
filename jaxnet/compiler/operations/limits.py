"""The forms of an operation that its rule doesn't translate. The reader asks about each."""

from collections.abc import Collection

import numpy as np

from jaxnet.compiler.graph import Operation


def unsupported_form(op: Operation, enclosing: Collection[str]) -> str | None:
    """What is wrong with it, if anything. `enclosing` names the operations that it is inside."""
    given, made = ([each.dtype for each in side] for side in (op.operands, op.results))
    match op.name:
        case "bitcast_convert" if given[0].itemsize != made[0].itemsize:
            return "between types of two sizes"
        case "reduce_precision" if _loses_bits(op):
            return "to fewer bits"
        # The reader then takes StableHLO's formulas for them.
        case "erf" | "erfc" | "erf_inv" if made[0] == np.float64:
            return "on float64"
        case "gather" if 0 in list(op.attributes["slice_sizes"]) and op.results[0].size:
            return "of an empty slice"
        case "dot_general" if "algorithm" in op.attributes:
            return "by a chosen algorithm"
        case "convolution" if any(op.attributes.get("window_reversal", ())):
            return "with a reversed window"
        case "dot_general" | "convolution" if made[0].kind == "b" or not all(
            np.can_cast(each, made[0]) for each in given
        ):
            return f"from {given[0]} to {made[0]}"
        case "callback" if getattr(op.attributes.get("has_side_effect"), "value", False):
            return "with side effects"
        case "callback" if {*enclosing} - {"while"} != {"case"}:
            return "outside a branch"
    return None


def _loses_bits(op: Operation) -> bool:
    kind, wanted = np.finfo(op.results[0].dtype), op.attributes
    return bool(
        wanted["exponent_bits"].value < kind.nexp or wanted["mantissa_bits"].value < kind.nmant
    )
