"""Running the tiles: a thread for each core, while the caller's thread watches and saves."""

import threading
from collections.abc import Iterator
from concurrent import futures

import jax
from tqdm import tqdm

from jaxnet.population.checkpoint import Checkpoint
from jaxnet.population.jobs import Job
from jaxnet.population.outcomes import Outcomes
from jaxnet.population.tile import Tile

_WATCH_SECONDS = 0.1
# How long Ctrl-C waits for calls in progress. A compilation can't be cut short.
_STOP_SECONDS = 0.75
_BAR = "{percentage:3.0f}%|{bar}| {n:,.0f}/{total:,} runs [{elapsed}<{remaining}]"


class Runner:
    def __init__(self, jobs: list[Job], outcomes: Outcomes, checkpoint: Checkpoint | None) -> None:
        self.jobs, self.outcomes, self.checkpoint = jobs, outcomes, checkpoint
        self._waiting = self._unfinished_tiles()
        self._active: set[Tile] = set()
        self._unsaved: list[Tile] = []
        self._runs_done = 0
        self._lock, self._stop = threading.Lock(), threading.Event()

    def run(self, threads: int, progress: bool) -> None:
        x64 = jax.dtypes.canonicalize_dtype(float) == "float64"
        total = sum(len(job.share) for job in self.jobs)
        hidden = None if progress and jax.process_index() == 0 else True
        executor, workers = futures.ThreadPoolExecutor(threads, "jaxnet-train"), []
        try:
            workers += [executor.submit(self._work, x64) for _ in range(threads)]
            with tqdm(total=total, disable=hidden, leave=False, delay=0.5, bar_format=_BAR) as bar:
                while not self._finished(workers):
                    with self._lock:
                        done = self._runs_done + sum(tile.runs_done for tile in self._active)
                    bar.update(min(done, total) - bar.n)
                    if self.checkpoint and self.checkpoint.is_due():
                        self._save()
        finally:
            self._stop.set()
            executor.shutdown(wait=False)
            futures.wait(workers, _STOP_SECONDS)
            self._save()

    def _finished(self, workers: list[futures.Future[None]]) -> bool:
        ended, running = futures.wait(workers, _WATCH_SECONDS, futures.FIRST_EXCEPTION)
        for worker in ended:
            worker.result()
        return not running

    def _unfinished_tiles(self) -> Iterator[Tile]:
        for job in self.jobs:
            for places in job.tiles():
                tile = Tile(job, places)
                if self.outcomes.done[tile.numbers].all():
                    self._runs_done += len(places)
                else:
                    self._active.add(tile)
                    yield tile

    def _next_tile(self) -> Tile | None:
        with self._lock:
            return None if self._stop.is_set() else next(self._waiting, None)

    def _work(self, x64: bool) -> None:
        # JAX's switches belong to a thread, so the caller's must be carried over.
        with jax.enable_x64(x64):
            while tile := self._next_tile():
                if self.checkpoint:
                    self.checkpoint.resume(tile)
                for _ in tile.train():
                    if self._stop.is_set():
                        return
                self.outcomes.put(tile.numbers, *tile.outcomes())
                with self._lock:
                    self._active.remove(tile)
                    self._runs_done += len(tile.places)
                    if self.checkpoint:
                        tile.snapshot = None
                        self._unsaved.append(tile)

    def _save(self) -> None:
        if self.checkpoint:
            with self._lock:
                finished, active = list(self._unsaved), list(self._active)
            if self.checkpoint.save(finished, active, self.outcomes):
                with self._lock:
                    del self._unsaved[: len(finished)]
