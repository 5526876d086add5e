"""Taking one tile from its first step to its outcomes, in calls short enough to interrupt."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.population.jobs import Job
from jaxnet.population.plan import CLASS_TOLERANCE
from jaxnet.storage.archive import Arrays, nest, unnest

_CALL_SECONDS = 0.25


class Snapshot(NamedTuple):
    """All that a tile needs to go on. It never changes, so another thread can save it.

    `history` has what was measured at each stop so far; `kept` is the network to report, from
    stop `kept_stop`.
    """

    step: int
    progress: Any
    history: tuple[Arrays, ...]
    kept: Float[np.ndarray, "runs parameters"]
    kept_stop: Int[np.ndarray, " runs"]
    kept_loss: Float[np.ndarray, " runs"]

    def to_arrays(self) -> Arrays:
        leaves = jax.device_get(jax.tree.leaves(self.progress))
        return {
            "step": np.array(self.step),
            "kept": self.kept,
            "kept_stop": self.kept_stop,
            "kept_loss": self.kept_loss,
            **nest("progress", {str(index): leaf for index, leaf in enumerate(leaves)}),
            **nest("history", _stack(self.history)),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, job: Job) -> "Snapshot":
        saved, history = unnest("progress", arrays), unnest("history", arrays)
        leaves = [saved[str(index)] for index in range(len(saved))]
        progress = jax.tree.unflatten(jax.tree.structure(job.programs.begin.outputs), leaves)
        stops = zip(*(values.swapaxes(0, 1) for values in history.values()), strict=True)
        return cls(
            int(arrays["step"]),
            job.distribute(progress),
            tuple(dict(zip(history, values, strict=True)) for values in stops),
            *(arrays[name] for name in ("kept", "kept_stop", "kept_loss")),
        )


class Tile:
    def __init__(self, job: Job, places: range) -> None:
        self.job, self.places = job, places
        self.numbers = job.numbers(places)
        self.plan, epochs = job.group.plan, job.group.recipe.epochs
        self.recorded = self.plan.recorded_epochs(epochs)
        self.stops = sorted({*self.recorded, epochs})
        self.snapshot: Snapshot | None = None

    @property
    def runs_done(self) -> float:
        steps = self.stops[-1] * self.job.group.steps_per_epoch
        return len(self.places) * self.snapshot.step / max(steps, 1) if self.snapshot else 0

    def train(self) -> Iterator[None]:
        """Go on from `snapshot`, and yield whenever there is a new one."""
        job = self.job
        self.inputs = inputs = (job.shared, job.runs(self.places))
        now = self.snapshot or self._begin()
        for epoch in self.stops[len(now.history) :]:
            end = epoch * job.group.steps_per_epoch
            while now.step < end:
                steps = min(end - now.step, max(1, int(_CALL_SECONDS * job.steps_per_second)))
                span = np.array([now.step, now.step + steps], np.int32)
                advance, started = job.programs.advance.compiled(), time.perf_counter()
                progress = jax.block_until_ready(advance(*inputs, now.progress, span))
                job.steps_per_second = steps / (time.perf_counter() - started)
                self.snapshot = now = now._replace(step=now.step + steps, progress=progress)
                yield
            self.snapshot = now = self._measure(now, epoch)
            yield

    def _begin(self) -> Snapshot:
        width, (_, nets) = self.job.width, self.job.programs.measure.outputs
        blank = np.zeros(nets.shape, nets.dtype), np.zeros(width, int), np.full(width, np.inf)
        return Snapshot(0, self.job.programs.begin(*self.inputs), (), *blank)

    def _measure(self, now: Snapshot, epoch: int) -> Snapshot:
        measured, nets = self.job.programs.measure(*self.inputs, now.progress)
        values, stop = (
            {name: np.asarray(value) for name, value in measured.items()},
            len(now.history),
        )
        now = now._replace(history=(*now.history, values))
        if not self.plan.keep_best:
            if epoch < self.stops[-1]:
                return now
            return now._replace(kept=np.asarray(nets), kept_stop=np.full_like(now.kept_stop, stop))
        if stop >= len(self.recorded):
            return now
        better = (values["test_loss"] < now.kept_loss) | (stop == 0)
        return now._replace(
            kept=np.where(better[:, None], nets, now.kept),
            kept_stop=np.where(better, stop, now.kept_stop),
            kept_loss=np.fmin(values["test_loss"], now.kept_loss),
        )

    def outcomes(self) -> tuple[Arrays, Float[np.ndarray, "runs parameters"]]:
        """Once `train` has ended: each run's columns and curves, and its network."""
        assert self.snapshot is not None
        _, _, stops, kept, kept_stop, _ = self.snapshot
        history, each = _stack(stops), np.arange(len(kept))
        errors = history.pop("worst_error")
        columns = {name: history[name][each, kept_stop] for name in SCORES if name in history}
        norms = self.job.programs.gradient_norm(*self.inputs, self.job.distribute(kept))
        diverged = ~(np.isfinite(kept).all(axis=1) & np.isfinite(history["loss"][:, -1]))
        columns["grad_norm"] = np.asarray(norms)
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


SCORES = ("loss", "accuracy", "test_loss", "test_accuracy")


def _stack(history: tuple[Arrays, ...]) -> Arrays:
    names = history[0] if history else ()
    return {name: np.stack([stop[name] for stop in history], axis=1) for name in names}
