"""Taking one tile from its first step to its outcomes, in calls short enough to interrupt."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.compiler.program import is_key, on_host
from jaxnet.engine.backends import Backend
from jaxnet.engine.groups import Group, Places
from jaxnet.engine.measures import SCORES
from jaxnet.engine.programs import Programs
from jaxnet.engine.stages import STOPS, Action, Route, Shared
from jaxnet.storage.archive import Arrays, nest, unnest

_CALL_SECONDS = 0.25


@dataclass(eq=False)
class ReadyGroup:
    """A group with all that its tiles need. Its speed starts as a guess, and is then measured."""

    group: Group
    backend: Backend
    programs: Programs
    shared: Shared
    tile_size: int
    run_steps_per_second: float


class Snapshot(NamedTuple):
    """All that a tile needs to go on. It never changes, so another thread can save it.

    `history` has what was measured so far, as (runs, stops).
    """

    step: int
    progress: Any
    history: Arrays

    @property
    def stops_made(self) -> int:
        return self.history["loss"].shape[1] if self.history else 0

    @property
    def has_stopped(self) -> Bool[np.ndarray, "..."]:
        """For each run, whether `until` has held."""
        stopped = self.progress.stopped
        return np.asarray(stopped is not None and np.asarray(stopped) >= 0)

    def to_arrays(self) -> Arrays:
        # As bytes, since an optimizer may hold keys or 16-bit floats.
        leaves = [on_host(leaf).ravel().view(np.uint8) for leaf in jax.tree.leaves(self.progress)]
        progress = nest("progress", {str(index): leaf for index, leaf in enumerate(leaves)})
        return {"step": np.array(self.step), **progress, **nest("history", self.history)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, ready: ReadyGroup) -> "Snapshot":
        saved = unnest("progress", arrays)
        kinds, structure = jax.tree.flatten(ready.programs.begin.results)
        runs = len(arrays["history/loss"])
        leaves = [_from_bytes(saved[str(index)], kind, runs) for index, kind in enumerate(kinds)]
        placed = ready.backend.place(jax.tree.unflatten(structure, leaves), per_run=True)
        return cls(int(arrays["step"]), placed, unnest("history", arrays))


def _from_bytes(data: np.ndarray, kind: jax.ShapeDtypeStruct, runs: int) -> Any:
    stored = jax.eval_shape(jax.random.key_data, kind) if is_key(kind) else kind
    array = data.view(stored.dtype).reshape(runs, *stored.shape)
    return jax.random.wrap_key_data(array, dtype=kind.dtype) if is_key(kind) else array


class Tile:
    """It stops to be measured at the recorded epochs, and at the last."""

    def __init__(self, ready: ReadyGroup, places: Places) -> None:
        self.ready, self.group, self.places = ready, ready.group, places
        self.numbers, self.width = self.group.numbers(places), ready.backend.padded(len(places))
        self.stops = np.array(sorted({*self.group.recorded, self.group.epochs}))
        self.steps = self.stops * int(self.group.shared.steps_per_epoch)
        self.snapshot: Snapshot | None = None

    @property
    def runs_done(self) -> float:
        if not (snapshot := self.snapshot):
            return 0
        share = 1 if snapshot.has_stopped.all() else snapshot.step / max(int(self.steps[-1]), 1)
        return len(self.places) * share

    def train(self) -> Iterator[None]:
        """Go on from `snapshot`, and yield whenever there is a new one."""
        ready, programs = self.ready, self.ready.programs
        # A short tile is filled up with copies of its last run.
        own = self.group.own(self.places.take(np.arange(self.width), mode="clip"))
        self._inputs = (ready.shared, ready.backend.place(own, per_run=True))
        now = self.snapshot or Snapshot(0, programs.begin(*self._inputs), {})
        programs.advance.compile()
        while now.stops_made < len(self.stops) and not now.has_stopped.all():
            stops, started = self._next_stops(now), time.perf_counter()
            route = Route.of(now.step, stops)
            progress, measured = programs.advance(*self._inputs, now.progress, route)
            step, count = stops[-1][0], np.count_nonzero(route.actions)
            history = {name: np.asarray(values)[:, :count] for name, values in measured.items()}
            speed = self.width * max(step - now.step, 1) / (time.perf_counter() - started)
            for name, earlier in now.history.items():
                history[name] = np.concatenate([earlier, history[name]], axis=1)
            self.snapshot = now = Snapshot(step, progress, history)
            # Runs that have stopped may cost nothing, and would make the next tile look quick.
            if not now.has_stopped.any():
                ready.run_steps_per_second = speed
            yield

    def _next_stops(self, now: Snapshot) -> list[tuple[int, Action]]:
        """As far as one short call can go. Where the calls end makes no difference to a run."""
        limit = now.step + max(1, int(_CALL_SECONDS * self.ready.run_steps_per_second / self.width))
        stops: list[tuple[int, Action]] = []
        for stop in range(now.stops_made, len(self.stops))[:STOPS]:
            if self.steps[stop] > limit:
                return [*stops, (limit, Action.NOTHING)]
            recorded = stop < len(self.group.recorded)
            action = Action.RECORD if recorded else Action.MEASURE
            stops.append((int(self.steps[stop]), action))
        return stops

    def outcomes(self) -> tuple[Arrays, Float[np.ndarray, "runs parameters"]]:
        """Once `train` has ended: each run's columns and curves, and its network."""
        assert self.snapshot is not None
        group, progress, each = self.group, self.snapshot.progress, np.arange(self.width)
        kept, grad_norm, finite = map(
            np.asarray, self.ready.programs.finish(*self._inputs, progress)
        )
        last_stop = np.full(self.width, len(self.stops) - 1)
        if (stopped := self.snapshot.has_stopped).any():
            last_stop[stopped] = self.steps.searchsorted(np.asarray(progress.stopped)[stopped])
        best = progress.best
        kept_stop = self.steps.searchsorted(np.asarray(best.step)) if best else last_stop
        history = {name: self._up_to(last_stop, v) for name, v in self.snapshot.history.items()}
        errors = history.pop("worst_error")
        diverged = ~(finite & np.isfinite(history["loss"][each, last_stop]))
        columns = {"grad_norm": np.where(diverged, np.inf, grad_norm), "diverged": diverged}
        columns |= self._solved(errors, kept_stop, diverged)
        if best:
            columns["best_epoch"] = np.take(self.stops, kept_stop)
        if progress.stopped is not None:
            columns["stopped_at"] = np.where(stopped, np.take(self.stops, last_stop), np.nan)
        recorded = group.curve_epochs.searchsorted(group.recorded)
        for name, values in history.items():
            if name in SCORES:
                worst = 0 if "accuracy" in name else np.inf
                columns[name] = np.where(diverged, worst, values[each, kept_stop])
            elif values.ndim == 2:
                columns[f"record/{name}"] = values[each, kept_stop]
            shape = (self.width, len(group.curve_epochs), *values.shape[2:])
            curve = columns[f"curve/{name}"] = np.full(shape, np.nan, values.dtype)
            curve[:, recorded] = values[:, : len(recorded)]
        real = len(self.places)
        return {name: values[:real] for name, values in columns.items()}, kept[:real]

    def _up_to(
        self, last_stop: Int[np.ndarray, " runs"], values: Float[np.ndarray, "runs _ *shape"]
    ) -> Float[np.ndarray, "runs stops *shape"]:
        """With NaN at the stops after each run's last, however far its tile went on."""
        if last_stop.min() == len(self.stops) - 1:
            return values
        padded = np.full((self.width, len(self.stops), *values.shape[2:]), np.nan, values.dtype)
        padded[:, : values.shape[1]] = values
        padded[np.arange(len(self.stops)) > last_stop[:, None]] = np.nan
        return padded

    def _solved(
        self,
        errors: Float[np.ndarray, "runs stops"],
        kept_stop: Int[np.ndarray, " runs"],
        diverged: Bool[np.ndarray, " runs"],
    ) -> Arrays:
        if (tolerance := self.group.shared.tolerance) is None:
            return {}
        within, stops = errors <= tolerance, np.arange(errors.shape[1])
        since = np.where(~within & (stops <= kept_stop[:, None]), stops + 1, 0).max(axis=1)
        solved = (since <= kept_stop) & ~diverged
        epochs = np.take(self.stops, since, mode="clip")
        return {"solved": solved, "solved_at": np.where(solved, epochs, np.nan)}
