"""What the engine needs to know of a run. An experiment and a recipe each provide it."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Array, Bool, Int, PyTree, Shaped, UInt32

from jaxnet.checks import Numbers
from jaxnet.experiment.tracing import Trace
from jaxnet.storage.archive import Arrays

Step: TypeAlias = Int[Array, ""]
Measurements: TypeAlias = dict[str, Shaped[Array, "..."]]
# What a program is compiled for: our kernels on a CPU or a GPU, or XLA.
Target: TypeAlias = Literal["cpu", "gpu", "xla"]


class RunInputs(NamedTuple):
    """The inputs that differ between the runs of a tile.

    Attributes:
        setting: A pytree of the setting's floats.
        split: Which part of the shared data the run uses, if it has parts.
        given: What the user gave for each seed, such as a start.
    """

    seed: UInt32[Numbers, "*runs"]
    setting: PyTree
    split: Int[Numbers, "*runs"]
    given: PyTree


class Cost(NamedTuple):
    """Roughly what one run takes. It only steers the choice of a back end and of a tile's size.

    Attributes:
        step_flops: The arithmetic of a step.
        run_bytes: The memory that a step touches.
        kept_bytes: The size of what is kept of it.
        record_bytes: The size of one measurement, or as much of it as is known without a trace.
        matrix_size: How many numbers its matrix products go through again and again.
        measure_steps: How many steps take as long as one measurement.
        turns: How many turns of inner loops a step takes.
        needs_xla: What it has that kernels are known not to serve.
        is_rough: Whether it may be far too low, as where a loop's length isn't known.
    """

    step_flops: int
    run_bytes: int
    kept_bytes: int
    record_bytes: int
    matrix_size: int
    measure_steps: int = 1
    turns: int = 1
    needs_xla: str = ""
    is_rough: bool = False


class BoundLoop(Protocol):
    """A loop with one run's inputs, from which it may have worked out what never changes."""

    def advance(self, state: PyTree, first: Step, steps: Step) -> PyTree:
        """Take `steps` steps, of which the first has the number `first`."""

    def measure(self, state: PyTree, step: Step) -> Measurements:
        """The engine knows two names, if they are there: the bools `solved` and `diverged`."""

    def reset(self, state: PyTree, measured: Bool[Array, ""]) -> PyTree:
        """If the state has just been `measured`, begin any running averages again."""

    def should_stop(self, measurements: Measurements, step: Step) -> Bool[Array, ""]:
        """Whether the user's `until` holds."""


class Loop(Hashable, Protocol):
    """The code of a run. Equal loops share their compiled programs.

    `shared` is a pytree of the arrays that all runs read.
    """

    @property
    def traces(self) -> Sequence[Trace]:
        """Of the users' functions in it."""

    def tracing(self) -> AbstractContextManager[Any]:
        """JAX's settings for tracing the methods below."""

    def begin(self, shared: PyTree, inputs: RunInputs) -> PyTree:
        """The first state."""

    def bind(self, shared: PyTree, inputs: RunInputs, target: Target) -> BoundLoop: ...

    def candidate(self, inputs: RunInputs, state: PyTree) -> PyTree:
        """What `keep_best` must remember of a state."""

    def finish(
        self, shared: PyTree, inputs: RunInputs, target: Target, last: PyTree, best: Any
    ) -> tuple[list[Array], Measurements]:
        """The arrays to keep, and final numbers, which replace any measurements of their names.

        `best` has the `candidate` and the `step` that `keep_best` chose, or is None.
        """

    def conclude(
        self, shared: PyTree, inputs: RunInputs, columns: Arrays, kept: list[np.ndarray]
    ) -> tuple[Arrays, Shaped[np.ndarray, "runs kept"]]:
        """On the host: from the engine's columns, and what `finish` kept, to what is saved."""
