"""`fuse`: what `jit(vmap(...))` gives, from one kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxnet.checks import check_name
from jaxnet.compiler.cost import Cost
from jaxnet.compiler.fallback import BACKENDS, on_backend
from jaxnet.compiler.program import TRACED, Signature, is_key, on_host, program_of, trace
from jaxnet.compiler.targets import cpu, cuda
from jaxnet.compiler.targets.sharding import Sharded, default_devices, in_batches, sharding_of
from jaxnet.system.cores import count_cores
from jaxnet.system.threads import map_in_threads

# A core that is slow, or has the longer runs, then takes fewer of them.
_PARTS_PER_CORE = 4


def fuse(
    function: Callable[..., Any], in_axes: Any = 0, *, backend: str = "kernel"
) -> Callable[..., Any]:
    """What `jax.jit(jax.vmap(function, in_axes))` gives, from one kernel for all the runs.

    That is many times faster where `function` loops over small arrays. An axis is 0 or None.
    An operation that the compiler lacks raises `NotImplementedError`, which names it. With
    `backend="auto"`, XLA runs such a function instead, and any other on which it is the quicker.
    With `"xla"` it runs them all. A kernel runs on JAX's default devices if those are NVIDIA GPUs,
    and otherwise on the CPU's cores.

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
    vmapped, left_to_xla = jax.jit(jax.vmap(function, axes)), set[Signature]()

    @functools.lru_cache(maxsize=8)
    def repeated(signature: Signature) -> _Repeated:
        return _Repeated(lambda args, kwargs: function(*args, **kwargs), signature)

    @functools.wraps(function)
    def many(*args: Any, **kwargs: Any) -> Any:
        leaves = jax.tree.leaves((args, kwargs))
        try:
            signature = Signature.of((args, kwargs), (axes, 0))
        except ValueError as error:
            raise ValueError(f"in_axes={in_axes} doesn't fit the arguments: {error}") from None
        runs, ways = _count_runs(leaves, signature), repeated(signature)
        if ways.captures_tracers or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            if backend == "kernel":
                raise TypeError(TRACED)
            return vmapped(*args, **kwargs)
        prefers_xla = backend == "auto" and ways.cost.why_xla_is_quicker(runs, count_cores())

        def on_xla() -> Any:
            program = ways.for_xla(runs, default_devices()[0])
            return ways.on_xla(program, leaves, runs) if program else vmapped(*args, **kwargs)

        results, used = on_backend(
            "xla" if prefers_xla or signature in left_to_xla else backend,
            functools.partial(ways.on_kernel, leaves, runs),
            on_xla,
        )
        if used.startswith("xla ("):
            left_to_xla.add(signature)
        return results

    return many


class _Repeated:
    """A function with one signature, and the programs that have been made to run it many times."""

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self.function, self.signature = function, signature
        self.traced = trace(function, signature)
        self.cost = Cost.of_whole_run(self.traced.jaxpr)
        # JAX makes arguments of those.
        self.captures_tracers = len(self.traced.jaxpr.in_avals) > len(signature.types)
        remembered = functools.lru_cache(maxsize=8)
        self.for_cpu, self.for_xla = remembered(self._for_cpu), remembered(self._for_xla)
        self.for_gpus = remembered(functools.partial(cuda.GpuLaunch, self.traced, signature))

    def on_kernel(self, leaves: list[Any], runs: int) -> Any:
        if runs and cuda.spec_of(devices := tuple(default_devices())):
            padded = runs + -runs % len(devices)
            placed = self._placed(leaves, devices, np.minimum(np.arange(padded), runs - 1))
            return jax.tree.map(lambda array: array[:runs], self.for_gpus(devices, padded)(placed))
        cores, arrays = count_cores(), list(map(_as_numpy, leaves))
        kernel = self.for_cpu(self.cost.runs_at_once(runs, cpu.host().lanes, cores) > 1)
        share = kernel.at_once * max(1, -(-runs // (kernel.at_once * cores * _PARTS_PER_CORE)))

        def call(first: int) -> list[NDArray[Any]]:
            pairs = zip(arrays, self.signature.per_run, strict=True)
            return kernel(*(array[first : first + share] if own else array for array, own in pairs))

        if runs:
            kernel.compile()
        return self._joined(map_in_threads(call, range(0, max(runs, 1), share), cores), runs)

    def on_xla(self, program: Sharded, leaves: list[Any], runs: int) -> Any:
        share, devices = -(-runs // count_cores()), default_devices()[:1]
        parts = [
            self._placed(leaves, devices, np.minimum(np.arange(first, first + share), runs - 1))
            for first in range(0, runs, share)
        ]

        def call(placed: list[Any]) -> list[NDArray[Any]]:
            return list(map(on_host, jax.tree.leaves(program(placed))))

        program.compile()
        return self._joined(map_in_threads(call, parts, len(parts)), runs)

    def _for_cpu(self, in_lanes: bool) -> cpu.CpuKernel:
        return cpu.CpuKernel(program_of(self.traced, self.signature, in_lanes), cpu.host())

    def _for_xla(self, runs: int, device: Any) -> Sharded | None:
        """A program for each core's share of the runs, unless plain `vmap` must do them all."""
        if device.platform != "cpu" or not runs or self.traced.jaxpr.effects:
            return None
        many = in_batches(self.function, self.signature, self.cost.xla_batch)
        program = Sharded(many, self.signature, [device], -(-runs // count_cores()))
        return None if program.must_run_alone else program

    def _placed(self, leaves: list[Any], devices: Sequence[Any], picks: NDArray[Any]) -> list[Any]:
        """These runs' arguments, on the devices."""
        return [
            jax.device_put(leaf[picks] if own else leaf, sharding_of(devices, own))
            for leaf, own in zip(leaves, self.signature.per_run, strict=True)
        ]

    def _joined(self, parts: list[list[NDArray[Any]]], runs: int) -> Any:
        kinds, structure = jax.tree.flatten(self.traced.out_info)
        arrays = (np.concatenate(pieces)[:runs] for pieces in zip(*parts, strict=True))
        return jax.tree.unflatten(structure, map(_as_jax, arrays, kinds))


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


def _as_numpy(leaf: Any) -> NDArray[Any]:
    """In the precision that JAX would give it."""
    return on_host(leaf) if is_key(leaf) else np.asarray(leaf, jax.typeof(leaf).dtype)


def _as_jax(array: NDArray[Any], kind: jax.ShapeDtypeStruct) -> Any:
    if kind.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, kind.dtype)
    placed: jax.Array = jax.device_put(array)
    return jax.random.wrap_key_data(placed, dtype=kind.dtype) if is_key(kind) else placed
