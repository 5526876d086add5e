"""How many of the CPU's cores this process may use."""

import functools
import math

from jaxnet.system import cgroups


@functools.cache
def count_cores() -> int:
    """joblib's count, which knows affinity and a container's quota, capped by nested quotas."""
    # Imported here, as training one network needs no count.
    import joblib

    return int(min([joblib.cpu_count(), *map(math.ceil, cgroups.cpu_quotas())]))
