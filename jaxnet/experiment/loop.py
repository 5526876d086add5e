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


class BoundLoop(Protocol):
    """A loop bound to one run's inputs, with whatever is constant over its steps precomputed."""

    def advance(self, state: PyTree, first: Step, steps: Step) -> PyTree:
        """Take `steps` steps, of which the first has the number `first`."""

    def measure(self, state: PyTree, step: Step) -> Measurements:
        """The run's numbers now. The engine acts on the bools `solved` and `diverged`."""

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
        """The traces of the users' functions in the loop."""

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

    def postprocess(
        self, shared: PyTree, inputs: RunInputs, columns: Arrays, kept: list[np.ndarray]
    ) -> tuple[Arrays, Shaped[np.ndarray, "runs kept"]]:
        """Turn the engine's columns and the kept arrays into the saved ones, in NumPy."""
