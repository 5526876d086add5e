"""How many of the CPU's cores this process may use."""

import functools
import math

from jaxnet.system import cgroups


@functools.cache
def count_cores() -> int:
    """joblib knows affinity and a container's own quota, but not the quotas of nested groups."""
    # Imported here, as training one network needs no count.
    import joblib

    return int(min([joblib.cpu_count(), *map(math.ceil, cgroups.cpu_quotas())]))
