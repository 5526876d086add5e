"""Sharing a sweep among the processes of `jax.distributed`.

Each host trains its own share of every group. They check that they were asked the same, and in the
end exchange their results.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from numpy.typing import NDArray

from jaxnet.compiler import internals
from jaxnet.engine.groups import Group
from jaxnet.engine.outcomes import Outcomes

_NUMBERS_PER_MESSAGE = 2**22
_LONGEST_PAUSE_SECONDS = 0.5
_sweep_numbers = itertools.count()


class HostLeft(KeyboardInterrupt):
    """Another host gave up the sweep, which interrupts this one's."""


class Barrier:
    """Makes the hosts of one sweep wait for each other, with no timeout.

    JAX's collectives give up on a late host after 30 seconds, so a barrier comes before them. It
    polls the coordinator's key-value store, which Ctrl-C can interrupt.
    """

    def __init__(self) -> None:
        self._job: Any = jax.distributed.is_initialized() and internals.distributed.global_state
        self._store: Any = self._job and self._job.client
        self._prefix = f"jaxnet/{next(_sweep_numbers)}" if self._store else ""

    def wait(self, name: str) -> None:
        if not self._store:
            return
        pause = 0.001
        try:
            self._store.key_value_set(self._own_key(name), "here")
            while len(self._notes(name)) < self._job.num_processes:
                if left := self._notes("left"):
                    raise HostLeft(left[0])
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
        except KeyboardInterrupt:
            self._store.key_value_delete(self._own_key(name))
            raise

    @contextmanager
    def participating(self) -> Iterator[None]:
        """A host that leaves this block early tells the others, who would wait for ever."""
        try:
            self.wait("arrived")
            yield
        except BaseException as error:
            if self._store:
                note = f"host {self._job.process_id} left the sweep with {error!r}"
                with suppress(jax.errors.JaxRuntimeError):
                    self._store.key_value_set(self._own_key("left"), note)
            raise

    def _own_key(self, topic: str) -> str:
        return f"{self._prefix}/{topic}/{self._job.process_id}"

    def _notes(self, topic: str) -> list[str]:
        return [note for _, note in self._store.key_value_dir_get(f"{self._prefix}/{topic}/")]


def share_of(runs: int, group: int, host: int | None = None) -> range:
    """A host's indices in a group. Shares rotate, so that groups of one run are spread too."""
    hosts = jax.process_count()
    turn = ((jax.process_index() if host is None else host) + group) % hosts
    return range(runs * turn // hosts, runs * (turn + 1) // hosts)


def check_agreement(fingerprint: dict[str, str]) -> None:
    for part, digest in fingerprint.items():
        digests = _gather(np.frombuffer(digest.encode(), np.uint8))
        if (digests != digests[0]).any():
            raise ValueError(f"every host must run the same sweep, and they differ in {part}")


def exchange(groups: list[Group], outcomes: Outcomes) -> None:
    """Give every host the runs of all the others."""
    hosts = range(jax.process_count())
    recorded = sum(values[0].size for values in outcomes.columns.values())
    for index, group in enumerate(groups):
        shares = [share_of(group.size, index, host) for host in hosts]
        longest = max(map(len, shares))
        batch = max(1, _NUMBERS_PER_MESSAGE // (recorded + group.cost.kept_bytes // 4))
        for first in range(0, longest, batch):
            # Messages must be of one size, so a short share is padded, and cut again on arrival.
            offsets = np.arange(first, min(first + batch, longest))
            numbers = [group.numbers((share.start + offsets) % group.size) for share in shares]
            columns, states = outcomes.take(numbers[jax.process_index()])
            message = (columns, states.reshape(len(offsets), states.size // len(offsets)))
            gathered = jax.tree.map(_gather, message)
            for host in hosts:
                real = (host, offsets < len(shares[host]))
                columns = {name: values[real] for name, values in gathered[0].items()}
                outcomes.put(numbers[host][real[1]], columns, gathered[1][real])


def _gather(array: NDArray[Any]) -> NDArray[Any]:
    """Every host's `array`, stacked. It is sent as bytes, which JAX won't round to 32 bits."""
    shape = (jax.process_count(), *array.shape)
    if array.size == 0:
        return np.empty(shape, array.dtype)
    gathered = multihost_utils.process_allgather(array.ravel().view(np.uint8))
    return np.asarray(gathered).view(array.dtype).reshape(shape)
