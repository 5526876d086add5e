"""The machine that a sweep runs on: its devices, what sizes its tiles, and its versions."""

import functools
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax

from jaxnet import __version__
from jaxnet.checks import check_name, whole_number
from jaxnet.compiler.targets.sharding import default_devices
from jaxnet.engine.backends import Backend
from jaxnet.system.cores import count_cores

Devices: TypeAlias = str | int | Sequence[Any] | None

_CACHE_SIZE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")


class Machine(NamedTuple):
    """The devices in use. `step_seconds` and `flops` are rough figures for sizing XLA's tiles."""

    devices: tuple[Any, ...]
    cores: int
    tile_bytes: int
    step_seconds: float
    flops: float

    @property
    def is_cpu(self) -> bool:
        return bool(self.devices[0].platform == "cpu")

    def threads(self, backend: Backend) -> int:
        """How many tiles to train at a time. XLA keeps a loop of small steps on one core."""
        if not self.is_cpu:
            return 1
        return self.cores if backend.target != "xla" else max(1, self.cores // len(self.devices))


def find_devices(devices: Devices = None) -> list[Any]:
    """This host's devices: all of the default kind, all of "cpu" or "gpu", a count, or a list."""
    if devices is None:
        return default_devices()
    if isinstance(devices, str):
        return _devices_of_kind(devices)
    if isinstance(devices, int):
        found = find_devices()
        if whole_number("devices", devices) > len(found):
            raise ValueError(f"{devices} devices were asked for, and JAX finds {len(found)}")
        return found[:devices]
    listed: list[Any] = list(devices) if isinstance(devices, Sequence) else [devices]
    if not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(f"devices must be 'cpu', 'gpu', a count or JAX devices, not {devices!r}")
    local = [d for d in dict.fromkeys(listed) if d.process_index == jax.process_index()]
    if not local:
        raise ValueError("devices names no device of this host")
    return local


def _devices_of_kind(kind: str) -> list[Any]:
    check_name("device", kind, ("cpu", "gpu", "tpu"))
    try:
        return list(jax.local_devices(backend=kind))
    except RuntimeError:
        raise ValueError(
            f"JAX finds no {kind.upper()}; for an NVIDIA GPU, install its support from "
            "jaxnet's folder with: pip install '.[cuda]'"
        ) from None


def inspect_machine(devices: Devices) -> Machine:
    found = tuple(find_devices(devices))
    if found[0].platform == "cpu":
        # A tile may spill a little from a core's own cache: fewer, longer calls make up for it.
        budget = max(2 * _core_cache(), 2**21)
        return Machine(found, count_cores(), budget, 1e-5, 3e10)
    memory = min((device.memory_stats() or {}).get("bytes_limit", 2**32) for device in found)
    return accelerator(found, memory)


def accelerator(devices: tuple[Any, ...], memory: int) -> Machine:
    """Launches cost more than arithmetic here, so tiles are as large as memory safely allows."""
    return Machine(devices, count_cores(), memory // 16, 5e-5, 5e12)


def describe_environment(machine: Machine) -> dict[str, str]:
    devices = f"{len(machine.devices)} x {machine.devices[0].device_kind}"
    return _versions() | {"devices": devices, "hosts": str(jax.process_count())}


@functools.cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("jax", "jaxlib", "llvmlite", "optax")}
    return {"jaxnet": __version__} | packages | {"python": platform.python_version()}


def _core_cache() -> int:
    try:
        return int(_CACHE_SIZE.read_text().strip().removesuffix("K")) * 1024
    except (OSError, ValueError):
        return 2**20
