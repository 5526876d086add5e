"""A folder from which a sweep can go on after any interruption.

Each file is whole or absent, and says which sweep it belongs to. None depends on another, so a
damaged one costs only the work that it held.
"""

import time
import uuid
import warnings
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

from jaxnet.engine.outcomes import Outcomes, RunNumbers
from jaxnet.engine.tile import Snapshot, Tile
from jaxnet.storage import archive
from jaxnet.storage.archive import Archive, Arrays, DamagedFileError, nest, unnest
from jaxnet.storage.atomic import PathLike

SAVE_SECONDS = 2.0
_SUFFIX = ".checkpoint"


class Checkpoint:
    def __init__(self, folder: PathLike, fingerprint: dict[str, str], outcomes: Outcomes) -> None:
        """Open or create the folder, and put the runs that it holds in `outcomes`."""
        self.folder, self.fingerprint = Path(folder), fingerprint
        self._failing = False
        self._host = f"host{jax.process_index()}"
        if self.folder.is_file():
            raise NotADirectoryError(f"checkpoint must be a folder, and {folder} is a file")
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(self.folder.glob(f"*{_SUFFIX}")):
            arrays = self._read(path)
            if "numbers" in arrays:
                outcomes.put(arrays["numbers"], unnest("columns", arrays), arrays["states"])
        self._due = time.monotonic() + SAVE_SECONDS

    def claim(self) -> None:
        """Mark the folder as this sweep's, so that a read-only one is refused before training."""
        self._write(self._path("sweep"), {})
        self._remove(f".{self._host}-*{_SUFFIX}.*.tmp")

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def resume(self, tile: Tile) -> None:
        if arrays := self._read(self._path_of(tile)):
            tile.snapshot = Snapshot.from_arrays(arrays, tile)

    def save(self, finished: list[Tile], active: list[Tile], outcomes: Outcomes) -> bool:
        """Save, and say whether that worked. A full disk only warns, so that no runs are lost."""
        started = time.monotonic()
        try:
            self._save(finished, active, outcomes)
        except OSError as error:
            if not self._failing:
                warnings.warn(f"the sweep goes on, but isn't being saved: {error}", stacklevel=6)
            self._failing = True
        else:
            self._failing = False
        # On a slow disk, save less often rather than all the time.
        self._due = time.monotonic() + max(SAVE_SECONDS, 4 * (time.monotonic() - started))
        return not self._failing

    def save_all(self, active: list[Tile], outcomes: Outcomes) -> None:
        """Save everything, for an interrupted sweep that had no checkpoint."""
        self._save_runs(np.flatnonzero(outcomes.done), outcomes)
        self._save([], active, outcomes)

    def drop_tiles(self) -> None:
        """Delete half-trained tiles left by a run with other tile sizes, once all is saved."""
        self._remove(f"{self._host}-tile-*{_SUFFIX}")

    def _remove(self, pattern: str) -> None:
        for path in self.folder.glob(pattern):
            # Leftovers do no harm, and a finished sweep's folder may be read-only.
            with suppress(OSError):
                path.unlink()

    def _save(self, finished: list[Tile], active: list[Tile], outcomes: Outcomes) -> None:
        if finished:
            self._save_runs(np.concatenate([tile.numbers for tile in finished]), outcomes)
        for tile in finished:
            self._path_of(tile).unlink(missing_ok=True)
        for tile in active:
            if snapshot := tile.snapshot:
                self._write(self._path_of(tile), snapshot.to_arrays())

    def _save_runs(self, numbers: RunNumbers, outcomes: Outcomes) -> None:
        columns, states = outcomes.take(numbers)
        arrays = {"numbers": numbers, "states": states, **nest("columns", columns)}
        self._write(self._path(f"runs-{uuid.uuid4().hex}"), arrays)

    def _path(self, name: str) -> Path:
        return self.folder / f"{self._host}-{name}{_SUFFIX}"

    def _path_of(self, tile: Tile) -> Path:
        """A half-trained tile is of use only to the same runs, in the same arrangement."""
        arrangement = (
            f"{tile.ready.backend.target} {tile.width} {tile.ready.programs.begin.results}"
        )
        return self._path(f"tile-{archive.digest(arrangement, {'runs': tile.numbers})[:32]}")

    def _write(self, path: Path, arrays: Arrays) -> None:
        archive.write(path, Archive("checkpoint", self.fingerprint, arrays))

    def _read(self, path: Path) -> Arrays:
        try:
            _, fingerprint, arrays = archive.read(path)
        except (DamagedFileError, FileNotFoundError):
            return {}
        for part in self.fingerprint | fingerprint:
            saved, now = fingerprint.get(part, ""), self.fingerprint.get(part, "")
            if saved is None and now:
                warnings.warn(f"{self.folder} is too old to be checked for {part}", stacklevel=5)
            elif saved not in (None, now):
                raise ValueError(
                    f"the checkpoint in {self.folder} is from a sweep that differs in {part}: "
                    "repeat that sweep's call, or choose another folder"
                )
        return arrays
