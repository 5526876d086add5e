"""A recipe as a loop for the engine."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.checks import Numbers, has_x64
from jaxnet.compiler.cost import LARGE_MATRIX
from jaxnet.experiment.loop import Measurements, RunInputs, Step, Target
from jaxnet.experiment.tracing import Trace, in_full_precision, traces_of
from jaxnet.storage.archive import Arrays
from jaxnet.supervised.held_out import held_out_columns
from jaxnet.supervised.scores import SCORES, Scorer, gradient_norm
from jaxnet.training.architecture import Architecture, Params, flatten
from jaxnet.training.data.batches import Count, Rows, batch_layout
from jaxnet.training.data.randomness import bits_of
from jaxnet.training.data.task import Draws, Source, are_valid, rows_of
from jaxnet.training.loop import Learner
from jaxnet.training.objective import Objective
from jaxnet.training.preparation import check_drawn_rows
from jaxnet.training.step import State, init_state, trained_net

# How many rows a program takes at a time. Each chunk adds its gradient to a total, so a network
# with many parameters wants longer ones.
_CPU_CHUNK, _GPU_CHUNK, _XLA_CHUNK, _MANY_PARAMETERS = 32, 64, 128, 500


class Shared(NamedTuple):
    """What all the runs of a group have in common. A `tolerance` says what counts as solved."""

    train: Source
    test: Source | None
    tolerance: Float[Numbers, ""] | None
    steps_per_epoch: Count
    all_steps: Count


class StartAndMask(NamedTuple):
    """A run's own starting weights and mask, if the user gave any."""

    start: Float[Numbers, "*runs parameters"] | None
    mask: Bool[Numbers, "*runs parameters"] | None


class Training(NamedTuple):
    """A run's state. With a fresh task, `bad_epoch` is an epoch with invalid rows, or -1."""

    state: State
    bad_epoch: Int[Array, ""] | None


@dataclass(frozen=True)
class RecipeLoop:
    """A recipe as the engine's `Loop`. `version` is the digest of any functions of the user's."""

    architecture: Architecture
    scorer: Scorer
    dtype: str
    best_by: tuple[str, int] | None
    version: str
    traces: tuple[Trace, ...] = field(compare=False)
    _frozen: list[tuple[bool, ...]] = field(default_factory=list, compare=False)

    @property
    def scalar_records(self) -> list[str]:
        kinds = self.traces[-1].results if self.scorer.record else []
        return [
            name
            for (name, _), kind in zip(self.scorer.record, kinds, strict=False)
            if not kind.shape
        ]

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        # The x64 switch would put stray float64 in our own float32 code. Users' functions are
        # traced under it all the same, as it changes what they draw.
        x64 = has_x64() and (self.dtype == "float64" or bool(self.version))
        with (
            jax.enable_x64(x64),
            jax.numpy_rank_promotion("allow"),
            in_full_precision(),
            traces_of(self.version),
        ):
            yield

    def begin(self, shared: Shared, inputs: RunInputs) -> Training:
        state = init_state(inputs.setting, first_network(self.architecture, inputs))
        is_fresh = isinstance(shared.train, Draws) and shared.train.task.fresh
        return Training(state, jnp.full((), -1, jnp.int32) if is_fresh else None)

    def bind(self, shared: Shared, inputs: RunInputs, target: Target) -> "_BoundRecipe":
        objective, bits = self._objective(inputs), bits_of(jax.random.key(inputs.seed))
        lengths = shared.steps_per_epoch, shared.all_steps, self._chunk(shared, inputs, target)
        learner = Learner.of(objective, shared.train, inputs.split, bits, *lengths)
        test = rows_of(shared.test, inputs.setting, bits, inputs.split) if shared.test else None
        return _BoundRecipe(learner, test, self.scorer, shared.tolerance, inputs.split)

    def candidate(self, inputs: RunInputs, training: Training) -> Params:
        is_optax = callable(inputs.setting.optimizer)
        return (
            trained_net(self._objective(inputs), training.state) if is_optax else training.state.net
        )

    def finish(
        self, shared: Shared, inputs: RunInputs, target: Target, last: Training, best: Any
    ) -> tuple[list[Array], Measurements]:
        recipe, bits = inputs.setting, bits_of(jax.random.key(inputs.seed))
        net = self.candidate(inputs, last) if best is None else best.candidate
        rows = rows_of(shared.train, recipe, bits, inputs.split)
        chunks = rows.whole(self._chunk(shared, inputs, target))
        norm = gradient_norm(self._objective(inputs), net, chunks)
        # Adam's squares, or the norm that clipping takes, can overflow and stop a run dead.
        start = init_state(recipe, jax.tree.map(jnp.zeros_like, last.state.net))
        finite = [
            (jnp.isfinite(now) | ~jnp.isfinite(then)).all()
            for now, then in zip(*map(jax.tree.leaves, (last.state, start)), strict=True)
            if jnp.issubdtype(now.dtype, jnp.floating)
        ]
        numbers = {
            "grad_norm": norm,
            "diverged": ~functools.reduce(operator.and_, finite, norm < jnp.inf),
        }
        if last.bad_epoch is not None:
            numbers["bad_epoch"] = last.bad_epoch
        if isinstance(shared.train, Draws):
            numbers["valid_train"] = are_valid(rows.pool, recipe)
        if isinstance(shared.test, Draws):
            numbers["valid_test"] = are_valid(rows_of(shared.test, recipe, bits, None).pool, recipe)
        return [flatten(net)], numbers

    def postprocess(
        self, shared: Shared, inputs: RunInputs, columns: Arrays, kept: list[np.ndarray]
    ) -> tuple[Arrays, Float[np.ndarray, "runs parameters"]]:
        """A run that diverged has the worst scores, so that it ranks last in any table."""
        self._refuse_invalid_rows(shared, inputs, columns)
        diverged, columns = columns["diverged"], columns | held_out_columns(columns, self.best_by)
        saved = {
            "solved": np.full(len(diverged), np.nan, np.float32),
            "solved_at": np.full(len(diverged), np.nan),
        }
        for name, values in columns.items():
            kind, _, own = name.partition("/")
            if kind == "last" and own in (*SCORES, "grad_norm"):
                saved[own] = np.where(diverged, 0 if "accuracy" in own else np.inf, values)
            elif own.startswith("record/"):
                saved[own if kind == "last" else f"curve/{own.removeprefix('record/')}"] = values
            elif not own or own in SCORES:
                saved["best_epoch" if name == "best_step" else name] = values
        return saved, kept[0]

    def _refuse_invalid_rows(self, shared: Shared, inputs: RunInputs, columns: Arrays) -> None:
        """Raise if any run drew invalid rows, which would otherwise pass for divergence."""
        faults: list[Any] = [
            (source, run, source.stream)
            for source, name in ((shared.train, "valid_train"), (shared.test, "valid_test"))
            if isinstance(source, Draws)
            for run in np.flatnonzero(columns[f"last/{name}"] == 0)[:1]
        ]
        epochs = columns.get("last/bad_epoch", np.zeros(0))
        faults += [(shared.train, run, int(epochs[run])) for run in np.flatnonzero(epochs >= 0)[:1]]
        for source, run, where in faults:
            seed, recipe = inputs.seed[run], jax.tree.map(operator.itemgetter(run), inputs.setting)
            try:
                with self.tracing():
                    bits = bits_of(jax.random.key(seed))
                    check_drawn_rows(source.task, bits, where, recipe, self.architecture)
            except ValueError as error:
                raise ValueError(f"with seed {seed}, {error}") from None

    def _objective(self, inputs: RunInputs) -> Objective:
        recipe, mask = inputs.setting, inputs.given.mask
        # Finding the frozen arrays takes a trace, which the first program makes for the others.
        if not self._frozen:
            self._frozen.append(Objective.for_training(recipe, self.architecture, None).frozen)
        return Objective(recipe, self.architecture, mask, self._frozen[0])

    def _chunk(self, shared: Shared, inputs: RunInputs, target: Target) -> int:
        if target == "cpu":
            size = self.architecture.skeleton.size
            return _CPU_CHUNK * (1 if size < _MANY_PARAMETERS else 2 if size <= LARGE_MATRIX else 8)
        batch_size, _ = batch_layout(shared.train.most_rows, inputs.setting.batch_size)
        return _GPU_CHUNK if target == "gpu" else max(batch_size, _XLA_CHUNK)


class _BoundRecipe(NamedTuple):
    learner: Learner
    test: Rows | None
    scorer: Scorer
    tolerance: Float[Numbers, ""] | None
    split: Int[Numbers, ""]

    def advance(self, training: Training, first: Step, steps: Step) -> Training:
        state, _, bad_epoch = self.learner.advance(training.state, first, steps)
        earlier = training.bad_epoch
        return Training(state, None if earlier is None else jnp.maximum(earlier, bad_epoch))

    def measure(self, training: Training, step: Step) -> Measurements:
        objective, chunk = self.learner.objective, self.learner.chunk
        rows = self.learner.rows.whole(chunk), self.test and self.test.whole(chunk)
        net = trained_net(objective, training.state)
        return self.scorer.measure(objective, net, *rows, self.tolerance, self.split)

    def reset(self, training: Training, measured: Bool[Array, ""]) -> Training:
        return training

    def should_stop(self, measurements: Measurements, step: Step) -> Bool[Array, ""]:
        return self.scorer.should_stop(self.learner.objective.recipe.knobs, measurements)


def first_network(architecture: Architecture, inputs: RunInputs) -> Params:
    start, mask = inputs.given
    return Objective(inputs.setting, architecture, mask).init_params(
        jax.random.key(inputs.seed), start
    )
