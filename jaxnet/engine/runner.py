"""Running the tiles: a thread for each core, while the caller's thread watches and saves."""

import threading
from collections.abc import Iterator
from concurrent import futures

import jax
import numpy as np

from jaxnet.checks import has_x64
from jaxnet.engine.checkpoint import Checkpoint
from jaxnet.engine.hosts import share_of
from jaxnet.engine.outcomes import Outcomes
from jaxnet.engine.queue import Queue
from jaxnet.engine.tile import Tile
from jaxnet.system.progress import progress_bar
from jaxnet.system.threads import in_thread

_WATCH_SECONDS = 0.1
# How long Ctrl-C waits for calls in progress. A compilation can't be cut short.
_STOP_SECONDS = 0.75
_BAR = "{percentage:3.0f}%|{bar}| {n:,.0f}/{total:,} runs [{elapsed}<{remaining}]"


class Runner:
    """Hands tiles to worker threads, and collects their results in `outcomes`."""

    def __init__(self, queue: Queue, outcomes: Outcomes, checkpoint: Checkpoint | None) -> None:
        self.queue, self.outcomes, self.checkpoint = queue, outcomes, checkpoint
        self._waiting = self._unfinished_tiles()
        self._active: set[Tile] = set()
        self._unsaved: list[Tile] = []
        self._runs_done, self._abandoned = 0, False
        self._lock, self._stop = threading.Lock(), threading.Event()

    def run(self, total: int, progress: bool) -> None:
        """Train all unfinished tiles. `total` is this host's number of runs, for the bar."""
        threads = self.queue.threads
        workers: list[futures.Future[None]] = []
        try:
            workers += [in_thread(self._work, has_x64()) for _ in range(threads)]
            with progress_bar(total, _BAR, progress and jax.process_index() == 0) as bar:
                while not self._finished(workers):
                    with self._lock:
                        done = self._runs_done + sum(tile.runs_done for tile in self._active)
                    bar.update(min(done, total) - bar.n)
                    if self.checkpoint and self.checkpoint.is_due():
                        self._save()
            self._save()
        except BaseException:
            self._stop.set()
            futures.wait(workers, _STOP_SECONDS)
            with self._lock:
                self._abandoned = True
            self._save()
            raise
        if self.checkpoint and not self._unsaved:
            self.checkpoint.drop_tiles()

    def in_progress(self) -> list[Tile]:
        with self._lock:
            return list(self._active)

    def _finished(self, workers: list[futures.Future[None]]) -> bool:
        ended, running = futures.wait(workers, _WATCH_SECONDS, futures.FIRST_EXCEPTION)
        for worker in ended:
            worker.result()
        return not running

    def _unfinished_tiles(self) -> Iterator[Tile]:
        for index, ready in enumerate(self.queue):
            share = share_of(ready.group.size, index)
            indices = np.arange(share.start, share.stop)
            indices = indices[~self.outcomes.done[ready.group.numbers(indices)]]
            self._runs_done += len(share) - len(indices)
            if len(indices):
                self.queue.compile_ahead(ready)
            for first in range(0, len(indices), ready.tile_size):
                tile = Tile(ready, indices[first : first + ready.tile_size])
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
                    if self._stop.is_set() and tile.runs_done < len(tile.indices):
                        return
                self._collect(tile)

    def _collect(self, tile: Tile) -> None:
        finished = tile.outcomes()
        with self._lock:
            # The caller may have made its result of the outcomes, which then must not change.
            if not self._abandoned:
                self.outcomes.put(tile.numbers, *finished)
                self._active.remove(tile)
                self._runs_done += len(tile.indices)
                tile.snapshot = None
                if self.checkpoint:
                    self._unsaved.append(tile)

    def _save(self) -> None:
        if self.checkpoint:
            with self._lock:
                finished, active = list(self._unsaved), list(self._active)
            if self.checkpoint.save(finished, active, self.outcomes):
                with self._lock:
                    del self._unsaved[: len(finished)]
