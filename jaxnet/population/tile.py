"""Taking one tile from its first step to its outcomes, in calls short enough to interrupt."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.population.jobs import Job
from jaxnet.population.kernel import Action
from jaxnet.population.plan import CLASS_TOLERANCE
from jaxnet.population.programs import LEGS
from jaxnet.storage.archive import Arrays, nest, unnest

SCORES = ("loss", "accuracy", "test_loss", "test_accuracy")
_CALL_SECONDS = 0.25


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

    def to_arrays(self) -> Arrays:
        leaves = jax.device_get(jax.tree.leaves(self.progress))
        progress = nest("progress", {str(index): leaf for index, leaf in enumerate(leaves)})
        return {"step": np.array(self.step), **progress, **nest("history", self.history)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, job: Job) -> "Snapshot":
        saved = unnest("progress", arrays)
        leaves = [saved[str(index)] for index in range(len(saved))]
        progress = jax.tree.unflatten(jax.tree.structure(job.programs.begin.outputs), leaves)
        return cls(int(arrays["step"]), job.distribute(progress), unnest("history", arrays))


class Tile:
    """Its *stops* are the epochs at which it is measured: the recorded ones, and the last."""

    def __init__(self, job: Job, places: range) -> None:
        self.job, self.places = job, places
        self.numbers = job.numbers(places)
        self.plan, epochs = job.group.plan, job.group.recipe.epochs
        self.recorded = self.plan.recorded_epochs(epochs)
        self.stops = np.array(sorted({*self.recorded, epochs}))
        self.steps = self.stops * job.group.steps_per_epoch
        self.snapshot: Snapshot | None = None

    @property
    def runs_done(self) -> float:
        snapshot = self.snapshot
        return len(self.places) * snapshot.step / max(int(self.steps[-1]), 1) if snapshot else 0

    def train(self) -> Iterator[None]:
        """Go on from `snapshot`, and yield whenever there is a new one."""
        job = self.job
        self._inputs = (job.shared, job.runs(self.places))
        now = self.snapshot or Snapshot(0, job.programs.begin(*self._inputs), {})
        advance = job.programs.advance.compiled()
        while now.stops_made < len(self.stops):
            legs, started = self._itinerary(now), time.perf_counter()
            progress, measured = advance(*self._inputs, now.progress, legs)
            stops = np.sum(legs[:, 1] >= Action.MEASURE)
            history = {name: np.asarray(values)[:, :stops] for name, values in measured.items()}
            step = int(legs[:, 0].max())
            job.steps_per_second = max(step - now.step, 1) / (time.perf_counter() - started)
            for name, earlier in now.history.items():
                history[name] = np.concatenate([earlier, history[name]], axis=1)
            self.snapshot = now = Snapshot(step, progress, history)
            yield

    def _itinerary(self, now: Snapshot) -> Int[np.ndarray, "legs 2"]:
        """As far as one short call can go. Where the calls end makes no difference to a run."""
        limit = now.step + max(1, int(_CALL_SECONDS * self.job.steps_per_second))
        legs = np.full((LEGS, 2), Action.END, np.int32)
        for leg, stop in enumerate(range(now.stops_made, len(self.stops))[:LEGS]):
            if self.steps[stop] > limit:
                legs[leg] = limit, Action.PAUSE
                break
            recorded = stop < len(self.recorded)
            legs[leg] = (
                self.steps[stop],
                Action.MEASURE_AND_KEEP_BEST if recorded else Action.MEASURE,
            )
        return legs

    def outcomes(self) -> tuple[Arrays, Float[np.ndarray, "runs parameters"]]:
        """Once `train` has ended: each run's columns and curves, and its network."""
        assert self.snapshot is not None
        ending = self.job.programs.finish(*self._inputs, self.snapshot.progress)
        kept, kept_step, grad_norm, finite = map(np.asarray, ending)
        history, kept_stop = dict(self.snapshot.history), self.steps.searchsorted(kept_step)
        errors, each = history.pop("worst_error"), np.arange(len(kept))
        columns = {name: history[name][each, kept_stop] for name in SCORES if name in history}
        columns["grad_norm"] = grad_norm
        diverged = ~(finite & np.isfinite(history["loss"][:, -1]))
        for name, values in columns.items():
            columns[name] = np.where(diverged, 0 if "accuracy" in name else np.inf, values)
        columns |= {"diverged": diverged, **self._solved(errors, kept_stop, diverged)}
        if self.plan.keep_best:
            columns["best_epoch"] = np.take(self.stops, kept_stop)
        for name, values in history.items():
            curve = np.full((len(kept), len(self.plan.epochs), *values.shape[2:]), np.nan)
            curve[:, self.plan.epochs.searchsorted(self.recorded)] = values[:, : len(self.recorded)]
            columns[f"curve/{name}"] = curve
        real = len(self.places)
        return {name: values[:real] for name, values in columns.items()}, kept[:real]

    def _solved(
        self,
        errors: Float[np.ndarray, "runs stops"],
        kept_stop: Int[np.ndarray, " runs"],
        diverged: Bool[np.ndarray, " runs"],
    ) -> Arrays:
        tolerance = self.plan.tolerance
        if tolerance is None and self.job.group.task.targets == "numbers":
            return {}
        within = errors <= (CLASS_TOLERANCE if tolerance is None else tolerance)
        stops = np.arange(errors.shape[1])
        since = np.where(~within & (stops <= kept_stop[:, None]), stops + 1, 0).max(axis=1)
        solved = (since <= kept_stop) & ~diverged
        epochs = np.take(self.stops, since, mode="clip")
        return {"solved": solved, "solved_at": np.where(solved, epochs, np.nan)}
