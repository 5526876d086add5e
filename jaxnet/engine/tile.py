"""Taking one tile from its first step to its outcomes, in calls short enough to interrupt."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, PyTree, Shaped

from jaxnet.compiler.program import is_key, on_host
from jaxnet.engine.backends import Backend, Executable
from jaxnet.engine.columns import ChosenSteps, columns_of
from jaxnet.engine.groups import Group, Indices
from jaxnet.engine.programs import Programs
from jaxnet.engine.stages import Action, Progress, Stops
from jaxnet.experiment.stepping import from_bits
from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.system.threads import in_thread

_CALL_SECONDS = 0.25


@dataclass(eq=False)
class ReadyGroup:
    """A group with all that its tiles need. Its speed starts as a guess, and is then measured."""

    group: Group
    backend: Backend
    programs: Programs
    shared: PyTree
    tile_size: int
    run_steps_per_second: float

    def empty_history(self, runs: int) -> Arrays:
        """Zeroed arrays for the measurements of this many runs, at all their stops."""
        shape, kinds = (runs, len(self.group.stops)), self.programs.advance.results[1]
        return {name: np.zeros((*shape, *a.shape[1:]), a.dtype) for name, a in kinds.items()}

    def postprocess(
        self, indices: Indices, progress: Progress, history: Arrays, finished: Any
    ) -> tuple[Arrays, Shaped[np.ndarray, "runs kept"]]:
        """The result columns and kept arrays of some runs, without the tile's padding."""
        chosen = ChosenSteps(progress.stopped, progress.best and progress.best.step)
        chosen, history, (kept, final) = jax.tree.map(
            lambda array: np.asarray(array)[: len(indices)], (chosen, history, finished)
        )
        group, columns = self.group, columns_of(self.group, history, final, chosen)
        return group.stages.loop.postprocess(group.shared, group.inputs(indices), columns, kept)

    def empty_outcomes(self) -> tuple[Arrays, Shaped[np.ndarray, "0 kept"]]:
        """Result arrays with zero rows, which show the types and shapes before any training."""
        progress, finished = jax.tree.map(
            lambda kind: np.zeros((0, *kind.shape), int if is_key(kind) else kind.dtype),
            (self.programs.begin.results, self.programs.finish.results),
        )
        return self.postprocess(np.zeros(0, int), progress, self.empty_history(0), finished)


class Snapshot(NamedTuple):
    """A tile's state between two calls, which another thread can save in a checkpoint.

    `history` has what was measured, as (runs, stops). Its first `stops_made` never change.
    """

    step: int
    progress: Any
    history: Arrays
    stops_made: int

    @property
    def has_stopped(self) -> Bool[np.ndarray, "..."]:
        """For each run, whether `until` has held."""
        stopped = self.progress.stopped
        return np.asarray(stopped is not None and np.asarray(stopped) >= 0)

    def to_arrays(self) -> Arrays:
        # As bytes, since a state may hold keys or 16-bit floats.
        progress = {
            str(k): _to_bytes(leaf) for k, leaf in enumerate(jax.tree.leaves(self.progress))
        }
        history = {name: _to_bytes(a[:, : self.stops_made]) for name, a in self.history.items()}
        place = {"step": np.array(self.step), "stops_made": np.array(self.stops_made)}
        return place | nest("progress", progress) | nest("history", history)

    @classmethod
    def from_arrays(cls, arrays: Arrays, tile: "Tile") -> "Snapshot":
        ready, saved, made = tile.ready, unnest("progress", arrays), int(arrays["stops_made"])
        kinds, structure = jax.tree.flatten(ready.programs.begin.results)
        leaves = [_from_bytes(saved[str(k)], kind, tile.width) for k, kind in enumerate(kinds)]
        placed = ready.backend.place(jax.tree.unflatten(structure, leaves), per_run=True)
        history = ready.empty_history(len(tile.indices))
        for name, values in history.items():
            so_far = values[:, :made]
            so_far[...] = arrays[f"history/{name}"].view(values.dtype).reshape(so_far.shape)
        return cls(int(arrays["step"]), placed, history, made)


def _to_bytes(array: Any) -> np.ndarray:
    return on_host(array).ravel().view(np.uint8)


def _from_bytes(data: np.ndarray, kind: jax.ShapeDtypeStruct, runs: int) -> Any:
    stored = jax.eval_shape(jax.random.key_data, kind) if is_key(kind) else kind
    return from_bits(data.view(stored.dtype).reshape(runs, *stored.shape), kind)


class Tile:
    """Some runs of a group, which go through their steps together."""

    def __init__(self, ready: ReadyGroup, indices: Indices) -> None:
        self.ready, self.group, self.indices = ready, ready.group, indices
        self.numbers, self.width = self.group.numbers(indices), ready.backend.padded(len(indices))
        self.steps = self.group.stops * self.group.stride
        self.snapshot: Snapshot | None = None

    @property
    def runs_done(self) -> float:
        if not (snapshot := self.snapshot):
            return 0
        has_ended = snapshot.stops_made == len(self.steps) or snapshot.has_stopped.all()
        return len(self.indices) * (1 if has_ended else snapshot.step / max(int(self.steps[-1]), 1))

    def train(self) -> Iterator[None]:
        """Go on from `snapshot`, and yield whenever there is a new one."""
        ready, runs = self.ready, len(self.indices)
        # A short tile is filled up with copies of its last run.
        inputs = self.group.inputs(self.indices.take(np.arange(self.width), mode="clip"))
        self._inputs = (ready.shared, ready.backend.place(inputs, per_run=True))
        now = self.snapshot or Snapshot(
            0, _compiled(ready.programs.begin)(*self._inputs), ready.empty_history(runs), 0
        )
        advance = _compiled(ready.programs.advance)
        while now.stops_made < len(self.steps) and not now.has_stopped.all():
            planned, started = self._next_stops(now), time.perf_counter()
            stops = Stops.of(now.step, planned)
            progress, measured = advance(*self._inputs, now.progress, stops)
            step, count = planned[-1][0], int(np.count_nonzero(stops.actions))
            for name, values in measured.items():
                now.history[name][:, now.stops_made :][:, :count] = np.asarray(values)[
                    :runs, :count
                ]
            speed = self.width * max(step - now.step, 1) / (time.perf_counter() - started)
            self.snapshot = now = Snapshot(step, progress, now.history, now.stops_made + count)
            # Runs that have stopped may cost nothing, and would make the next tile look quick.
            if not now.has_stopped.any():
                ready.run_steps_per_second = speed
            yield

    def _next_stops(self, now: Snapshot) -> list[tuple[int, Action]]:
        """The stops that fit in one short call. How calls are cut doesn't affect the results."""
        limit = now.step + max(1, int(_CALL_SECONDS * self.ready.run_steps_per_second / self.width))
        slots = self.ready.programs.advance.results[1]["diverged"].shape[0]
        stops: list[tuple[int, Action]] = []
        for stop in range(now.stops_made, len(self.steps))[:slots]:
            if self.steps[stop] > limit:
                return [*stops, (limit, Action.NOTHING)]
            recorded = stop < len(self.group.recorded)
            stops.append((int(self.steps[stop]), Action.RECORD if recorded else Action.MEASURE))
        return stops

    def outcomes(self) -> tuple[Arrays, Shaped[np.ndarray, "runs kept"]]:
        """Once `train` has ended: each run's columns and curves, and what is kept of it."""
        assert self.snapshot is not None
        _, progress, history, _ = self.snapshot
        finished = _compiled(self.ready.programs.finish)(*self._inputs, progress)
        return self.ready.postprocess(self.indices, progress, history, finished)


def _compiled(program: Executable) -> Executable:
    if not program.is_compiled:
        # Python doesn't wait for a tile's thread when it exits, and LLVM must not be cut short.
        in_thread(program.compile, daemon=False).result()
    return program
