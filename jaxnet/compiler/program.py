"""The front end: traces a function of one run, and lowers it to an analysed graph."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxnet.compiler import internals
from jaxnet.compiler.graph import CallbackError, Operation, Region, Tensor
from jaxnet.compiler.operations.table import ROUTINES
from jaxnet.compiler.passes import analyse
from jaxnet.compiler.reader import read

# JAX's settings that change which numbers a key gives.
RANDOM_SETTINGS = ("jax_default_prng_impl", "jax_threefry_partitionable")
TRACER_MESSAGE = (
    "a kernel takes concrete arrays, so it can't be called inside jit, vmap, grad or another "
    "transformation: put that transformation inside the function that you fuse"
)


class Signature(NamedTuple):
    """A trace's cache key, with the function: the types of one run's inputs, and JAX's settings."""

    structure: Any
    types: tuple[jax.ShapeDtypeStruct, ...]
    per_run: tuple[bool, ...]
    settings: Hashable

    @classmethod
    def of(cls, arguments: Any, in_axes: Any) -> "Signature":
        """From the arguments of many runs, or their shapes. `in_axes` is as for `vmap`."""
        leaves, structure = jax.tree.flatten(arguments)
        flags = jax.tree.map(lambda axis: axis is not None, in_axes, is_leaf=lambda a: a is None)
        per_run = tuple(jax.tree.leaves(jax.tree.broadcast(flags, arguments)))
        types = tuple(
            jax.ShapeDtypeStruct(aval.shape[mapped:], aval.dtype, weak_type=aval.weak_type)
            for aval, mapped in zip(map(jax.typeof, leaves), per_run, strict=True)
        )
        settings = tuple(str(jax.config.values[n]) for n in ("jax_enable_x64", *RANDOM_SETTINGS))
        return cls(structure, types, per_run, settings)

    def extended(self, *more: tuple[Any, bool]) -> "Signature":
        """Append arguments, each given as (one run's shapes, whether it differs among runs)."""
        arguments = (*self.structure.unflatten(self.types), *(tree for tree, _ in more))
        leaves, structure = jax.tree.flatten(arguments)
        types = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        per_run = [mapped for tree, mapped in more for _ in jax.tree.leaves(tree)]
        return Signature(structure, types, (*self.per_run, *per_run), self.settings)


class Program(NamedTuple):
    """An analysed graph. Its first arguments are the `constants`, and `per_run` covers those too.

    `results` is a pytree of one run's shapes. A region with callbacks has one more result, a flag
    that a run stopped at one. `in_lanes` says that the target puts a run in each vector lane.
    """

    region: Region
    constants: list[NDArray[Any]]
    per_run: list[bool]
    results: Any
    in_lanes: bool

    def checked(self, outputs: Sequence[Any]) -> list[Any]:
        """The kernel's outputs without the callback flag. Raises `CallbackError` if that is set."""
        count = len(jax.tree.leaves(self.results))
        if any(np.asarray(has_stopped).any() for has_stopped in outputs[count:]):
            raise CallbackError
        return list(outputs[:count])


def trace(function: Callable[..., Any], signature: Signature) -> jax.stages.Traced:
    # A new function each time, so that JAX doesn't keep the trace after we have dropped it.
    jitted = jax.jit(lambda *arguments: function(*arguments), keep_unused=True)
    return jitted.trace(*jax.tree.unflatten(signature.structure, signature.types))


def program_of(traced: jax.stages.Traced, signature: Signature, in_lanes: bool) -> Program:
    """Lower, read and analyse a trace. Tensors are marked as varying only for `in_lanes`."""
    lowered = internals.lower(traced, ROUTINES)
    region = read(lowered.compiler_ir("stablehlo"))
    constants = [on_host(each) for each in internals.hoisted_constants(lowered)]
    for inner in list(region.walk()):
        for op in [op for op in inner.operations if op.name == "constant"]:
            if not op.attributes["value"].is_splat:
                inner.operations.remove(op)
                region.arguments.insert(0, op.results[0])
                constants.insert(0, np.array(op.attributes["value"], op.results[0].dtype))
    per_run = [False] * len(constants) + list(signature.per_run)
    if len(region.arguments) > len(per_run):
        raise TypeError(f"{TRACER_MESSAGE}. Nor can that function use a Ref from outside")
    for argument, mapped in zip(region.arguments, per_run, strict=True):
        argument.varies = mapped and in_lanes
    region = analyse(region)
    if any(op.name == "callback" for op in region.all_operations()):
        region.results.append(Tensor((), np.dtype(bool)))
        region.operations.append(Operation("constant", [], region.results[-1:], {"value": False}))
    return Program(region, constants, per_run, lowered.out_info, in_lanes)


def is_key(array: Any) -> bool:
    dtype = getattr(array, "dtype", np.dtype(float))
    return not isinstance(dtype, np.dtype) and bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def on_host(array: Any) -> NDArray[Any]:
    """The array in NumPy. A PRNG key becomes its raw data."""
    return np.asarray(jax.random.key_data(array) if is_key(array) else array)
