"""Getting by under `ulimit -v`, which counts memory that is only reserved."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8


def reserve_little_if_limited() -> None:
    """Before JAX starts. Its threads' heaps and Arrow's pool would each reserve about 1 GiB."""
    if sys.platform == "linux":
        import resource

        limits = (
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        )
        if any(limit != resource.RLIM_INFINITY for limit in limits):
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
            if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
                mallopt(_M_ARENA_MAX, 1)
