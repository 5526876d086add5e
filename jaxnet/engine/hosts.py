"""Sharing a sweep among the processes of `jax.distributed`.

Each host trains its own share of every group, and they meet twice: to check that they were asked
the same, and to exchange their results.
"""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from numpy.typing import NDArray

from jaxnet.engine.groups import Group
from jaxnet.engine.outcomes import Outcomes

_NUMBERS_PER_MESSAGE = 2**22


def share_of(runs: int, group: int, host: int | None = None) -> range:
    """A host's places in a group. Shares rotate, so that groups of one run are spread too."""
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
        batch = max(1, _NUMBERS_PER_MESSAGE // (recorded + group.stages.architecture.parameters))
        for first in range(0, longest, batch):
            # Messages must be of one size, so a short share is padded, and cut again on arrival.
            offsets = np.arange(first, min(first + batch, longest))
            numbers = [group.numbers((share.start + offsets) % group.size) for share in shares]
            columns, parameters = outcomes.take(numbers[jax.process_index()])
            message = (columns, parameters.reshape(len(offsets), parameters.size // len(offsets)))
            gathered = jax.tree.map(_gather, message)
            for host in hosts:
                real = (host, offsets < len(shares[host]))
                columns = {name: values[real] for name, values in gathered[0].items()}
                outcomes.put(numbers[host][real[1]], columns, gathered[1][real])


def _gather(array: NDArray[Any]) -> NDArray[Any]:
    """Every host's `array`, stacked. As bytes, which JAX won't round to 32 bits."""
    shape = (jax.process_count(), *array.shape)
    if array.size == 0:
        return np.empty(shape, array.dtype)
    gathered = multihost_utils.process_allgather(array.ravel().view(np.uint8))
    return np.asarray(gathered).view(array.dtype).reshape(shape)
