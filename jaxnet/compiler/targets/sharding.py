"""Runs a batched function under XLA, with the runs sharded across JAX's devices."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxnet.compiler.program import Signature

_OPERATION = re.compile(r"stablehlo\.(custom_call @[\w.]+|\w+)")
# These block on XLA's thread pool from inside it, so two at once can deadlock.
_WAITS_FOR_THREADS = re.compile(r"fft|custom_call @(?!Sharding|SPMD|xla\.sdy|mhlo)")
_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA would leave half of an AVX-512 register unused.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Atomic sums and autotuning would make a sweep irreproducible.
    "gpu": {"xla_gpu_exclude_nondeterministic_ops": True, "xla_gpu_autotune_level": 0},
}


def default_devices() -> list[Any]:
    """This host's devices of the default kind, or the one that `jax.default_device` names."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    if default is None or isinstance(default, str):
        return list(jax.local_devices(backend=default))
    return [default]


def sharding_of(devices: Sequence[Any], per_run: bool) -> NamedSharding:
    mesh = Mesh(np.array(devices), ("runs",))
    return NamedSharding(mesh, PartitionSpec("runs") if per_run else PartitionSpec())


def in_batches(function: Callable[..., Any], signature: Signature, size: int) -> Callable[..., Any]:
    """Map `function` over runs, `size` at a time. The result takes the signature's leaves."""

    def many(*leaves: Any) -> Any:
        def one(given: dict[int, Any]) -> Any:
            arguments = [given.get(k, leaf) for k, leaf in enumerate(leaves)]
            return function(*signature.structure.unflatten(arguments))

        mapped = {k: leaf for k, leaf in enumerate(leaves) if signature.per_run[k]}
        if 1 < len(next(iter(mapped.values()))) <= size:
            return jax.vmap(one)(mapped)
        return jax.lax.map(one, mapped, batch_size=size if size > 1 else None)

    return many


class Sharded:
    """`function`, which takes a signature's leaves for many runs, under `shard_map`.

    It is lowered on construction and compiled on first use. `results` has one run's shapes.
    """

    def __init__(
        self, function: Callable[..., Any], signature: Signature, devices: Sequence[Any], runs: int
    ) -> None:
        by_run = sharding_of(devices, True)
        shardings = tuple(sharding_of(devices, mapped) for mapped in signature.per_run)
        on_each = jax.shard_map(
            function,
            mesh=by_run.mesh,
            in_specs=tuple(sharding.spec for sharding in shardings),
            out_specs=by_run.spec,
            check_vma=False,
        )
        shapes = [
            jax.ShapeDtypeStruct((runs,) * mapped + a.shape, a.dtype, weak_type=a.weak_type)
            for a, mapped in zip(signature.types, signature.per_run, strict=True)
        ]
        self.traced = jax.jit(on_each, in_shardings=shardings, out_shardings=by_run).trace(*shapes)
        self._lowered = self.traced.lower()
        self.results = jax.tree.map(
            lambda aval: jax.ShapeDtypeStruct(aval.shape[1:], aval.dtype), self._lowered.out_info
        )
        on_cpu = devices[0].platform == "cpu"
        self.operations = set(_OPERATION.findall(self._lowered.as_text()))
        self.must_run_alone = on_cpu and any(map(_WAITS_FOR_THREADS.match, self.operations))
        self._options = _OPTIONS.get(devices[0].platform)
        self._lock = threading.Lock()
        self._compiled: Callable[..., Any] | None = None

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def compile(self) -> Callable[..., Any]:
        with self._lock:
            if self._compiled is None:
                self._compiled = self._lowered.compile(self._options)
            return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        return self.compile()(*jax.tree.leaves(arguments))
