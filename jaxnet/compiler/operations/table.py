"""The translation rule of each supported operation."""

from jaxnet.compiler.operations import (
    control,
    convolutions,
    elementwise,
    indexing,
    linalg,
    reductions,
    sorting,
    threefry,
    views,
    windows,
)
from jaxnet.compiler.translator import Rule

RULES: dict[str, Rule] = {
    **elementwise.RULES,
    "constant": views.constant,
    "iota": views.iota,
    "broadcast_in_dim": views.broadcast_in_dim,
    "reshape": views.reshape,
    "reverse": views.reverse,
    "slice": views.slice_,
    "transpose": views.transpose,
    "pad": views.pad,
    "concatenate": views.concatenate,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "scatter": indexing.scatter,
    "dot_general": reductions.dot_general,
    "reduce": reductions.reduce,
    "reduce_window": windows.reduce_window,
    "select_and_scatter": windows.select_and_scatter,
    "convolution": convolutions.convolution,
    "sort": sorting.sort,
    f"custom_call {threefry.NAME}": threefry.threefry,
    "callback": control.callback,
    "case": control.case,
    "while": control.while_,
}

# JAX functions that replace the primitives of these names when a program is lowered.
ROUTINES = {"threefry2x32": threefry.as_one_call, **linalg.ROUTINES}
