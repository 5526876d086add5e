"""The two ways in which a function of one run becomes a program for a tile of many."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets.cpu import CpuKernel
from jaxnet.compiler.targets.llvm import Processor


class Executable(Protocol):
    """Traced when it is made, so that users' errors come early, and compiled when it is needed.

    `results` has the shapes of one run's results.
    """

    results: Any

    @property
    def is_compiled(self) -> bool: ...

    def compile(self) -> Any: ...

    def __call__(self, *arguments: Any) -> Any: ...


class Backend(Protocol):
    """`chunk` is how many rows it best takes at a time. Equal back ends share their programs."""

    name: ClassVar[str]

    @property
    def chunk(self) -> int: ...

    def padded(self, runs: int) -> int:
        """How many runs a tile is filled up to."""

    def place(self, tree: Any, per_run: bool) -> Any:
        """Put arrays where programs read them."""

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable: ...


@dataclass(frozen=True)
class KernelBackend:
    """Our compiler. A program takes any number of runs."""

    name: ClassVar[str] = "kernel"
    processor: Processor
    chunk: int

    def padded(self, runs: int) -> int:
        return runs + -runs % self.processor.lanes

    def place(self, tree: Any, per_run: bool) -> Any:
        return jax.tree.map(lambda array: np.asarray(array, order="C"), tree)

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable:
        program = program_of(trace(function, signature), signature, in_lanes=True)
        return _KernelExecutable(CpuKernel(program, self.processor))


class _KernelExecutable:
    def __init__(self, kernel: CpuKernel) -> None:
        self.kernel, self.results = kernel, kernel.program.results
        self._structure = jax.tree.structure(self.results)

    @property
    def is_compiled(self) -> bool:
        return self.kernel.is_compiled

    def compile(self) -> Any:
        return self.kernel.compile()

    def __call__(self, *arguments: Any) -> Any:
        return jax.tree.unflatten(self._structure, self.kernel(*jax.tree.leaves(arguments)))


@dataclass(frozen=True)
class XlaBackend:
    """`jit(vmap(...))` on `size` runs for each device. Devices never communicate."""

    name: ClassVar[str] = "xla"
    mesh: Mesh
    size: int
    chunk: int

    def padded(self, runs: int) -> int:
        return self.size * int(self.mesh.size)

    def place(self, tree: Any, per_run: bool) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, _spec(per_run)))

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable:
        def flat(*leaves: Any) -> Any:
            return function(*signature.structure.unflatten(leaves))

        many = jax.vmap(flat, tuple(0 if own else None for own in signature.per_run))
        return ShardedExecutable(many, signature, self.mesh, self.padded(1))


class ShardedExecutable:
    """A function of flat arrays of many runs, which each device applies to its part of them."""

    def __init__(
        self, function: Callable[..., Any], signature: Signature, mesh: Mesh, runs: int
    ) -> None:
        specs = tuple(map(_spec, signature.per_run))
        sharded = jax.jit(
            jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_BY_RUN, check_vma=False),
            in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
            out_shardings=NamedSharding(mesh, _BY_RUN),
        )
        self.traced = sharded.trace(
            *(
                jax.ShapeDtypeStruct((runs,) * own + kind.shape, kind.dtype)
                for kind, own in zip(signature.types, signature.per_run, strict=True)
            )
        )
        self._lowered = self.traced.lower()
        self.results = jax.tree.map(
            lambda kind: jax.ShapeDtypeStruct(kind.shape[1:], kind.dtype), self._lowered.out_info
        )
        # XLA would leave half of an AVX-512 register unused.
        on_cpu = mesh.devices.flat[0].platform == "cpu"
        self._options = {"xla_cpu_prefer_vector_width": 512} if on_cpu else None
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


_BY_RUN = PartitionSpec("runs")


def _spec(per_run: bool) -> PartitionSpec:
    return _BY_RUN if per_run else PartitionSpec()
