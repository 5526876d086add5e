"""The two ways in which a function of one run becomes a program for a tile of many."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import numpy as np

from jaxnet.compiler.program import Signature, on_host, program_of, trace
from jaxnet.compiler.targets.cpu import CpuKernel
from jaxnet.compiler.targets.cuda import GpuLaunch
from jaxnet.compiler.targets.llvm import Processor
from jaxnet.compiler.targets.sharding import Sharded, in_batches, sharding_of
from jaxnet.experiment.loop import Target


class Executable(Protocol):
    """A tile's program. It is traced at once, so that errors come early, and compiled lazily.

    `results` has the shapes of one run's results. One that `must_run_alone` can hang if another
    is called at the same time.
    """

    results: Any
    must_run_alone: bool

    @property
    def is_compiled(self) -> bool: ...

    def compile(self) -> Any: ...

    def __call__(self, *arguments: Any) -> Any: ...


class Backend(Protocol):
    """Compiles a function of one run for a whole tile. Equal backends share their programs."""

    target: ClassVar[Target]

    def padded(self, runs: int) -> int:
        """The size to which a tile of this many runs is padded."""

    def place(self, tree: Any, per_run: bool) -> Any:
        """Put arrays where programs read them."""

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable: ...


@dataclass(frozen=True)
class KernelBackend:
    """Our compiler on a CPU. A program takes any number of runs: `in_lanes`, or one at a time."""

    target: ClassVar[Target] = "cpu"
    processor: Processor
    in_lanes: bool

    def padded(self, runs: int) -> int:
        return runs + -runs % self.processor.lanes if self.in_lanes else runs

    def place(self, tree: Any, per_run: bool) -> Any:
        return jax.tree.map(lambda array: np.asarray(on_host(array), order="C"), tree)

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable:
        program = program_of(trace(function, signature), signature, self.in_lanes)
        return _KernelExecutable(CpuKernel(program, self.processor))


class _KernelExecutable:
    must_run_alone = False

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
    """XLA on `size` runs for each device, of which `vmap` takes a `batch` at a time."""

    target: ClassVar[Target] = "xla"
    devices: tuple[Any, ...]
    size: int
    batch: int

    def padded(self, runs: int) -> int:
        return self.size * len(self.devices)

    def place(self, tree: Any, per_run: bool) -> Any:
        return jax.device_put(tree, sharding_of(self.devices, per_run))

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable:
        def taking(batch: int) -> Sharded:
            many = in_batches(function, signature, batch)
            return Sharded(many, signature, self.devices, self.padded(1))

        program = taking(self.batch)
        # Under `vmap`, the rbg generators would give all runs numbers from the first one's key.
        return taking(1) if "rng_bit_generator" in program.operations else program


@dataclass(frozen=True)
class GpuBackend(XlaBackend):
    """Our compiler on GPUs. XLA holds the arrays and launches the kernels."""

    target: ClassVar[Target] = "gpu"

    def build(self, function: Callable[..., Any], signature: Signature) -> Executable:
        return GpuLaunch(trace(function, signature), signature, self.devices, self.padded(1))
