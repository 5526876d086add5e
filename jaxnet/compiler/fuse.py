"""`fuse`: the equivalent of `jit(vmap(...))`, compiled into one kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxnet.checks import check_name
from jaxnet.compiler.cost import Cost
from jaxnet.compiler.fallback import BACKENDS, on_backend
from jaxnet.compiler.indices import ceil_div
from jaxnet.compiler.program import TRACER_MESSAGE, Signature, is_key, on_host, program_of, trace
from jaxnet.compiler.targets import cpu, cuda
from jaxnet.compiler.targets.sharding import Sharded, default_devices, in_batches, sharding_of
from jaxnet.system.cores import count_cores
from jaxnet.system.threads import map_in_threads

# Several chunks a core balance the load, where a core is slow or runs differ in length.
_CHUNKS_PER_CORE = 4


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
    def specialize(signature: Signature) -> _Specialization:
        return _Specialization(lambda args, kwargs: function(*args, **kwargs), signature)

    @functools.wraps(function)
    def many(*args: Any, **kwargs: Any) -> Any:
        leaves = jax.tree.leaves((args, kwargs))
        try:
            signature = Signature.of((args, kwargs), (axes, 0))
        except ValueError as error:
            raise ValueError(f"in_axes={in_axes} doesn't fit the arguments: {error}") from None
        runs, special = _count_runs(leaves, signature), specialize(signature)
        if special.captures_tracers or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            if backend == "kernel":
                raise TypeError(TRACER_MESSAGE)
            return vmapped(*args, **kwargs)
        prefers_xla = backend == "auto" and special.cost.why_xla_is_quicker(runs, count_cores())

        def on_xla() -> Any:
            program = special.for_xla(runs, default_devices()[0])
            return special.on_xla(program, leaves, runs) if program else vmapped(*args, **kwargs)

        results, used = on_backend(
            "xla" if prefers_xla or signature in left_to_xla else backend,
            functools.partial(special.on_kernel, leaves, runs),
            on_xla,
        )
        if used.startswith("xla ("):
            left_to_xla.add(signature)
        return results

    return many


class _Specialization:
    """A function traced for one signature, with its cached executables for each backend."""

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self.function, self.signature = function, signature
        self.traced = trace(function, signature)
        self.cost = Cost.of_whole_run(self.traced.jaxpr)
        # JAX turns captured tracers into extra arguments.
        self.captures_tracers = len(self.traced.jaxpr.in_avals) > len(signature.types)
        cached = functools.lru_cache(maxsize=8)
        self.for_cpu, self.for_xla = cached(self._for_cpu), cached(self._for_xla)
        self.for_gpus = cached(functools.partial(cuda.GpuLaunch, self.traced, signature))

    def on_kernel(self, leaves: list[Any], runs: int) -> Any:
        if runs and cuda.spec_of(devices := tuple(default_devices())):
            padded = runs + -runs % len(devices)
            launch = self.for_gpus(devices, padded)
            if padded == runs:
                return launch(self._placed(leaves, devices))
            placed = self._placed(leaves, devices, np.minimum(np.arange(padded), runs - 1))
            return jax.tree.map(lambda array: array[:runs], launch(placed))
        cores, arrays = count_cores(), list(map(_as_numpy, leaves))
        kernel = self.for_cpu(self.cost.runs_at_once(runs, cpu.host().lanes, cores) > 1)
        chunk = kernel.at_once * max(1, ceil_div(runs, kernel.at_once * cores * _CHUNKS_PER_CORE))

        def call(first: int) -> list[NDArray[Any]]:
            pairs = zip(arrays, self.signature.per_run, strict=True)
            return kernel(*(a[first : first + chunk] if mapped else a for a, mapped in pairs))

        if runs:
            kernel.compile()
        return self._joined(map_in_threads(call, range(0, max(runs, 1), chunk), cores), runs)

    def on_xla(self, program: Sharded, leaves: list[Any], runs: int) -> Any:
        chunk, devices = ceil_div(runs, count_cores()), default_devices()[:1]
        chunks = [
            self._placed(leaves, devices, np.minimum(np.arange(first, first + chunk), runs - 1))
            for first in range(0, runs, chunk)
        ]

        def call(placed: list[Any]) -> list[NDArray[Any]]:
            return list(map(on_host, jax.tree.leaves(program(placed))))

        program.compile()
        return self._joined(map_in_threads(call, chunks, len(chunks)), runs)

    def _for_cpu(self, in_lanes: bool) -> cpu.CpuKernel:
        return cpu.CpuKernel(program_of(self.traced, self.signature, in_lanes), cpu.host())

    def _for_xla(self, runs: int, device: Any) -> Sharded | None:
        """An executable for one core's chunk of the runs, or None if plain `vmap` is needed."""
        if device.platform != "cpu" or not runs or self.traced.jaxpr.effects:
            return None
        many = in_batches(self.function, self.signature, self.cost.xla_batch)
        program = Sharded(many, self.signature, [device], ceil_div(runs, count_cores()))
        return None if program.must_run_alone else program

    def _placed(self, leaves: list[Any], devices: Sequence[Any], picks: Any = None) -> list[Any]:
        """Put the arguments of the runs numbered `picks`, or of all runs, on the devices."""
        return [
            jax.device_put(
                leaf[picks] if mapped and picks is not None else leaf, sharding_of(devices, mapped)
            )
            for leaf, mapped in zip(leaves, self.signature.per_run, strict=True)
        ]

    def _joined(self, chunks: list[list[NDArray[Any]]], runs: int) -> Any:
        avals, structure = jax.tree.flatten(self.traced.out_info)
        arrays = (np.concatenate(pieces)[:runs] for pieces in zip(*chunks, strict=True))
        return jax.tree.unflatten(structure, map(_as_jax, arrays, avals))


def _count_runs(leaves: list[Any], signature: Signature) -> int:
    shapes = [np.shape(a) for a, mapped in zip(leaves, signature.per_run, strict=True) if mapped]
    if not shapes:
        raise ValueError("fuse needs an argument with an axis of runs: one whose in_axes is 0")
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(
            f"the arguments whose in_axes is 0 must have one length, the number of runs, and "
            f"their shapes are {', '.join(map(str, shapes))}"
        )
    return int(shapes[0][0])


def _as_numpy(leaf: Any) -> NDArray[Any]:
    """The leaf in NumPy, with the dtype that JAX would give it."""
    return on_host(leaf) if is_key(leaf) else np.asarray(leaf, jax.typeof(leaf).dtype)


def _as_jax(array: NDArray[Any], aval: jax.ShapeDtypeStruct) -> Any:
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, aval.dtype)
    placed: jax.Array = jax.device_put(array)
    return jax.random.wrap_key_data(placed, dtype=aval.dtype) if is_key(aval) else placed
