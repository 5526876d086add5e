"""`fuse`: what `jit(vmap(...))` gives, from one kernel."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxnet.checks import check_name
from jaxnet.compiler.cost import Cost
from jaxnet.compiler.fallback import BACKENDS, on_backend
from jaxnet.compiler.program import TRACED, Signature, is_key, on_host, program_of, trace
from jaxnet.compiler.targets import cards, cpu
from jaxnet.compiler.targets.sharding import default_devices, sharding_of
from jaxnet.system.cores import count_cores
from jaxnet.system.threads import in_thread


def fuse(
    function: Callable[..., Any], in_axes: Any = 0, *, backend: str = "kernel"
) -> Callable[..., Any]:
    """What `jax.jit(jax.vmap(function, in_axes))` gives, from one kernel for all the runs.

    That is many times faster where `function` loops over small arrays. An axis is 0 or None.
    An operation that the compiler lacks raises `NotImplementedError`, which names it. With
    `backend="auto"`, XLA runs such a function instead, and with `"xla"` it runs any. A kernel runs
    on JAX's default devices if those are NVIDIA GPUs, and otherwise on the CPU's cores.

    >>> halve = fuse(lambda x, times: jax.lax.fori_loop(0, times, lambda _, x: x / 2, x), (0, None))
    >>> halve(np.array([8.0, 20.0]), 2).tolist()
    [2.0, 5.0]
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function of one run, not {type(function).__name__}")
    if any(type(axis) is not int or axis != 0 for axis in jax.tree.leaves(in_axes)):
        raise ValueError(f"each of fuse's in_axes must be 0 or None, unlike {in_axes}")
    check_name("backend", backend, BACKENDS)
    axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    on_xla, left_to_xla = jax.jit(jax.vmap(function, axes)), set[Signature]()

    @functools.lru_cache(maxsize=8)
    def traced_for(signature: Signature) -> jax.stages.Traced:
        return trace(lambda args, kwargs: function(*args, **kwargs), signature)

    @functools.lru_cache(maxsize=8)
    def cost_for(signature: Signature) -> Cost:
        return Cost.of_whole_run(traced_for(signature).jaxpr)

    @functools.lru_cache(maxsize=8)
    def for_cpu(signature: Signature, in_lanes: bool) -> cpu.CpuKernel:
        return cpu.CpuKernel(program_of(traced_for(signature), signature, in_lanes), cpu.host())

    @functools.lru_cache(maxsize=8)
    def for_gpus(signature: Signature, devices: tuple[Any, ...], runs: int) -> cards.OnCards:
        return cards.OnCards(traced_for(signature), signature, devices, runs)

    def on_kernel(leaves: list[Any], signature: Signature, runs: int) -> Any:
        if runs and cards.card_of(devices := tuple(default_devices())):
            padded = runs + -runs % len(devices)
            picks = np.minimum(np.arange(padded), runs - 1)
            placed = [
                jax.device_put(a[picks] if own and padded > runs else a, sharding_of(devices, own))
                for a, own in zip(leaves, signature.per_run, strict=True)
            ]
            results = for_gpus(signature, devices, padded)(placed)
            return jax.tree.map(lambda array: array[:runs], results)
        at_once = cost_for(signature).runs_at_once(runs, cpu.host().lanes, count_cores())
        kernel = for_cpu(signature, at_once > 1)
        arrays = _on_all_cores(kernel, list(map(_as_numpy, leaves)), signature, runs)
        kinds, structure = jax.tree.flatten(kernel.program.results)
        return jax.tree.unflatten(structure, map(_as_jax, arrays, kinds))

    @functools.wraps(function)
    def many(*args: Any, **kwargs: Any) -> Any:
        leaves = jax.tree.leaves((args, kwargs))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            if backend == "kernel":
                raise TypeError(TRACED)
            return on_xla(*args, **kwargs)
        try:
            signature = Signature.of((args, kwargs), (axes, 0))
        except ValueError as error:
            raise ValueError(f"in_axes={in_axes} doesn't fit the arguments: {error}") from None
        results, used = on_backend(
            "xla" if signature in left_to_xla else backend,
            functools.partial(on_kernel, leaves, signature, _count_runs(leaves, signature)),
            lambda: on_xla(*args, **kwargs),
        )
        if used != "kernel":
            left_to_xla.add(signature)
        return results

    return many


def _count_runs(leaves: list[Any], signature: Signature) -> int:
    shapes = [np.shape(leaf) for leaf, own in zip(leaves, signature.per_run, strict=True) if own]
    if not shapes:
        raise ValueError("fuse needs an argument with an axis of runs: one whose in_axes is 0")
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(
            f"the arguments whose in_axes is 0 must have one length, the number of runs, and "
            f"their shapes are {', '.join(map(str, shapes))}"
        )
    return int(shapes[0][0])


def _on_all_cores(
    kernel: cpu.CpuKernel, arrays: list[NDArray[Any]], signature: Signature, runs: int
) -> list[NDArray[Any]]:
    lanes, cores = kernel.at_once, count_cores()
    share = lanes * max(1, -(-runs // (lanes * cores)))

    def call(first: int) -> list[NDArray[Any]]:
        pairs = zip(arrays, signature.per_run, strict=True)
        return kernel(*(array[first : first + share] if own else array for array, own in pairs))

    if runs:
        kernel.compile()
    calls = [in_thread(call, first) for first in range(0, max(runs, 1), share)]
    parts = [each.result() for each in calls]
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]


def _as_numpy(leaf: Any) -> NDArray[Any]:
    """In the precision that JAX would give it."""
    return on_host(leaf) if is_key(leaf) else np.asarray(leaf, jax.typeof(leaf).dtype)


def _as_jax(array: NDArray[Any], kind: jax.ShapeDtypeStruct) -> Any:
    if kind.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, kind.dtype)
    placed: jax.Array = jax.device_put(array)
    return jax.random.wrap_key_data(placed, dtype=kind.dtype) if is_key(kind) else placed
