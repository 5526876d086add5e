"""Working under `ulimit -v`, which counts memory that is only reserved."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8


def reserve_little_if_limited() -> None:
    """Keep malloc and Arrow from reserving about 1 GiB each. Call this before JAX starts."""
    if sys.platform == "linux":
        import resource

        limits = (
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        )
        if any(limit != resource.RLIM_INFINITY for limit in limits):
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
            if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
                mallopt(_M_ARENA_MAX, 1)
