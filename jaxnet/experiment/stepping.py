"""An experiment as a loop for the engine: its keys, its averages, and what counts as diverged."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

from jaxnet.checks import Numbers
from jaxnet.compiler.cost import Cost, bytes_of, work_of
from jaxnet.compiler.program import is_key
from jaxnet.experiment.functions import Context, TracedFunctions
from jaxnet.experiment.loop import Measurements, RunInputs, Step, Target
from jaxnet.experiment.numbers import Scores
from jaxnet.experiment.tracing import Trace, depends_on, equations, scalar
from jaxnet.storage.archive import Arrays, nest, unnest

# `jax.random.key(s)` has the bits (0, s). These take the place of the 0, so no split or fold of
# that key is one of theirs.
_STEP_KEYS, _MEASURE_KEYS, _FINAL_KEYS = np.arange(3, dtype=np.uint32) + 0x6A617800


class Shared(NamedTuple):
    data: list[Numbers]
    steps: Int[Numbers, ""]


class KahanSum(NamedTuple):
    """Kahan's sum: `lost` makes up for rounding, which would swamp the last of a million steps."""

    total: Float[Array, "..."]
    lost: Float[Array, "..."]

    def plus(self, value: Shaped[Array, "..."]) -> "KahanSum":
        term = value.astype(self.total.dtype) + self.lost
        total = self.total + term
        return KahanSum(total, jnp.where(jnp.isfinite(total), term - (total - self.total), 0))


class State(NamedTuple):
    """The user's arrays, and the step's numbers over the `steps` since the last record."""

    arrays: list[Array]
    sums: dict[str, KahanSum]
    steps: Int[Array, ""]


class ExperimentLoop:
    """An `Experiment` as the engine's `Loop`. Two are equal if their traces are."""

    def __init__(self, functions: TracedFunctions, until: Callable[..., Any] | None) -> None:
        self.functions, self.until = functions, None
        self.traces = [functions.init, functions.step, functions.measure, functions.keep]
        averages = {name: _average_type(a) for name, a in functions.step.results[1].items()}
        self.numbers = {name: functions.measure.results[name] for name in functions.measured}
        self.numbers |= {name: averages[name] for name in functions.averaged}
        self.numbers |= {name: scalar(bool) for name in self.numbers if name in _FLAGS}
        if until:
            scores = self.numbers | {"diverged": scalar(bool)}
            self.until = Trace(
                functools.partial(self._until, until), scores, scalar("int32"), functions.context
            )
            self.traces.append(self.until)
        # A trace doesn't show what a callback does.
        names = {e.primitive.name for trace in self.traces for e in equations(trace.jaxpr)}
        code = functions.experiment.code if any("callback" in name for name in names) else ()
        self.digest = " ".join([*(trace.digest for trace in self.traces), *self.numbers])
        self._identity = self.digest, *map(id, code)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExperimentLoop) and self._identity == other._identity

    def is_random(self, has_start: bool) -> bool:
        """Whether a key reaches anything, so that seeds can differ."""
        functions = self.functions
        traces = [functions.step, functions.measure, *([] if has_start else [functions.init])]
        return any(any(depends_on(trace.jaxpr, [0])) for trace in traces)

    @functools.cached_property
    def cost(self) -> Cost:
        functions = self.functions
        init, step, measure = (work_of(trace.jaxpr) for trace in self.traces[:3])
        if functions.is_bare:
            step = init
        elif not functions.state.is_plain:
            # Those traces call `init` again, but use none of its numbers.
            step, measure = step.plus(init, -1), measure.plus(init, -1)
        largest = max(work.array_bytes for work in (init, step, measure))
        return Cost.of_step(
            step,
            run_bytes=sum(map(bytes_of, functions.init.results)) + largest,
            kept_bytes=sum(map(bytes_of, functions.keep.results)),
            record_bytes=sum(map(bytes_of, self.numbers.values())),
            measure_steps=max(1, measure.flops // max(step.flops, 1)),
        )

    def tracing(self) -> Any:
        return jax.numpy_rank_promotion("allow")

    def begin(self, shared: Shared, inputs: RunInputs) -> State:
        kinds = self.functions.init.results
        if inputs.given is None:
            arrays = self.functions.init(_context(shared, inputs))
        else:
            arrays = list(map(from_bits, inputs.given, kinds))
        averaged = {name: self.functions.step.results[1][name] for name in self.functions.averaged}
        sums = {
            name: KahanSum(*(jnp.zeros_like(_average_type(kind)) for _ in KahanSum._fields))
            for name, kind in averaged.items()
        }
        return State(arrays, sums, jnp.zeros((), jnp.int32))

    def bind(self, shared: Shared, inputs: RunInputs, target: Target) -> "_BoundExperiment":
        return _BoundExperiment(self, inputs.seed, _context(shared, inputs))

    def candidate(self, inputs: RunInputs, state: State) -> list[Array]:
        return state.arrays

    def finish(
        self, shared: Shared, inputs: RunInputs, target: Target, last: State, best: Any
    ) -> tuple[list[Array], Measurements]:
        """A chosen state is measured again, so that the luck which chose it isn't in its score."""
        arrays, step = (last.arrays, shared.steps) if best is None else (best.candidate, best.step)
        arguments = _key(_FINAL_KEYS, inputs.seed, step), arrays, step, _context(shared, inputs)
        kept = [jax.random.key_data(a) if is_key(a) else a for a in self.functions.keep(*arguments)]
        return kept, {} if best is None else self.functions.measure(*arguments)

    def postprocess(
        self, shared: Shared, inputs: RunInputs, columns: Arrays, kept: list[np.ndarray]
    ) -> tuple[Arrays, np.ndarray]:
        """The columns, and the kept arrays as bytes, since they may have any types."""
        runs = len(inputs.seed)
        if self.functions.is_bare:
            # It is measured once, and its curves are the arrays that it gave.
            curves = unnest("curve", columns)
            columns = {name: a for name, a in columns.items() if not name.startswith("curve/")}
            columns |= nest("curve", {name: a[:, 0] for name, a in curves.items() if a.ndim > 2})
            columns.pop("solved_at", None)
        flat = [np.ascontiguousarray(a.reshape(runs, math.prod(a.shape[1:]))) for a in kept]
        parts = [np.empty((runs, 0), np.uint8), *(array.view(np.uint8) for array in flat)]
        return columns, np.concatenate(parts, axis=1)

    def _until(
        self, until: Callable[..., Any], numbers: Measurements, step: Step, context: Context
    ) -> Bool[Array, ""]:
        scores = Scores(numbers, "measure must give it, as a bool")
        holds = scores.satisfy(until, self.functions.knobs(context))
        # Before the first step, its numbers have no values.
        return holds & (step > 0) if scores.read & set(self.functions.averaged) else holds


class _BoundExperiment(NamedTuple):
    loop: ExperimentLoop
    seed: UInt32[Numbers, ""]
    context: Context

    def advance(self, state: State, first: Step, steps: Step) -> State:
        def step(index: Step, carry: Any) -> Any:
            key = _key(_STEP_KEYS, self.seed, index)
            arrays, numbers = self.loop.functions.step(key, carry[0], index, self.context)
            return arrays, {name: carry[1][name].plus(value) for name, value in numbers.items()}

        arrays, sums = jax.lax.fori_loop(first, first + steps, step, (state.arrays, state.sums))
        return State(arrays, sums, state.steps + steps)

    def measure(self, state: State, step: Step) -> Measurements:
        key = _key(_MEASURE_KEYS, self.seed, step)
        measured = self.loop.functions.measure(key, state.arrays, step, self.context)
        means = {
            name: each.total / state.steps.astype(each.total.dtype)
            for name, each in state.sums.items()
        }
        nans = [jnp.isnan(value) for value in measured.values() if not value.shape]
        nans += [jnp.isnan(mean) & (state.steps > 0) for mean in means.values() if not mean.shape]
        flags = {name: holds(means[name]) for name, holds in _FLAGS.items() if name in means}
        diverged = functools.reduce(jnp.logical_or, nans, jnp.zeros((), bool))
        return {"diverged": diverged, **means, **flags, **measured}

    def reset(self, state: State, measured: Bool[Array, ""]) -> State:
        sums, count = jax.tree.map(lambda a: jnp.where(measured, 0, a), (state.sums, state.steps))
        return State(state.arrays, sums, count)

    def should_stop(self, measurements: Measurements, step: Step) -> Bool[Array, ""]:
        assert self.loop.until is not None
        holds: Array = self.loop.until(measurements, step, self.context)
        return holds


# From the average of a step's bool since the last record: solved throughout, or diverged once.
_FLAGS: dict[str, Callable[[Array], Array]] = {
    "solved": lambda share: share == 1,
    "diverged": lambda share: share > 0,
}


def from_bits(array: Any, kind: Any) -> Any:
    """Wrap raw key data if `kind` is a key's type, as keys are stored as integers."""
    return jax.random.wrap_key_data(array, dtype=kind.dtype) if is_key(kind) else array


def _context(shared: Shared, inputs: RunInputs) -> Context:
    return Context(jax.random.key(inputs.seed), inputs.setting, shared.data, shared.steps)


def _key(stream: np.uint32, seed: UInt32[Numbers, ""], index: Any) -> PRNGKeyArray:
    """The key for a stream, seed and step, in JAX's current generator of two words or four."""
    words = jax.eval_shape(lambda: jax.random.key_data(jax.random.key(0))).size
    bits = jnp.tile(jnp.stack([stream, seed]), words // 2)
    return jax.random.fold_in(jax.random.wrap_key_data(bits), index)


def _average_type(kind: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(kind.shape, "float64" if kind.dtype == "float64" else "float32")
