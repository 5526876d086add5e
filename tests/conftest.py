import os

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from jaxnet.engine.backends import GpuBackend, KernelBackend, XlaBackend

# On a machine with a GPU, each worker would reserve most of its memory. Tests use the CPU unless
# they or JAX_DEFAULT_DEVICE ask for a GPU, and so do the programs that they start.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_default_device", os.environ.setdefault("JAX_DEFAULT_DEVICE", "cpu"))
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _compile_quickly(request):
    """Quick tests spend their time in XLA's compiler, and hardly any in what it makes."""
    jax.config.update("jax_disable_most_optimizations", "slow" not in request.keywords)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows whenever XLA compiles, in any thread."""
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def builds(monkeypatch):
    """A list that grows whenever a sweep builds a program, on any backend."""
    built = []

    def spy_on(backend, build):
        monkeypatch.setattr(backend, "build", lambda *args: built.append(args) or build(*args))

    for backend in (KernelBackend, GpuBackend, XlaBackend):
        spy_on(backend, backend.build)
    return built


@pytest.fixture(params=["kernel", pytest.param("xla", marks=pytest.mark.slow)])
def backend(request):
    return request.param
