"""What NVIDIA's tools and XLA's CUDA backend can check with no GPU, where they are installed."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import run_python
from jax import lax
from jax.experimental import topologies

from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cuda, gpu

pytestmark = pytest.mark.slow

X = np.zeros((64, 4, 4), np.float32)
# So little shared memory that block mode spills.
SMALL = gpu.GpuSpec(multiprocessors=132, shared_bytes=128)
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100" dnn_version_info { major: 9 minor: 20 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 l2_cache_size: 52428800
  device_memory_size: 85000000000 memory_bandwidth: 3352320000000
}"""


def varied(x):
    """It sorts, convolves, factors, draws, takes elementary functions, and has a callback."""
    x = lax.cond(x[0, 0] < 0, lambda: jax.pure_callback(abs, jax.typeof(x), x), lambda: x)
    row = jnp.convolve(jnp.sort(x[0]), jnp.linalg.eigvalsh(x), "same")
    return x @ x, jnp.sin(row[0]) ** row[1] % jax.random.normal(jax.random.key(0), (), x.dtype)


def compile_launches():
    devices = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    # These devices have no sizes to ask for.
    cuda.spec_of = lambda devices: SMALL
    signature = Signature.of((X,), 0)
    for mode in gpu.MODES:
        launch = cuda.GpuLaunch(trace(varied, signature), signature, devices.devices, len(X), mode)
        print(mode, "__gpu$xla.gpu.ptx" in launch.compile().as_text())


def test_xla_compiles_the_launch():
    """It checks the launch's name and fields, but leaves the PTX to the driver."""
    names = (each.name for each in importlib.metadata.distributions())
    if not any(re.fullmatch(r"jax.cuda\d+.plugin", name) for name in names):
        pytest.skip("needs JAX's CUDA plugin")
    # The plugin's check of its libraries' versions fails where there is no driver.
    settings = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = run_python(__file__, **settings)
    assert output == "thread True\nblock True\n"


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("mode", gpu.MODES)
def test_ptxas_assembles_a_kernel_in_float64(x64, tmp_path, mode):
    signature = Signature.of((X.astype(float),), 0)
    kernel = gpu.kernel_for(program_of(trace(varied, signature), signature, False), SMALL, mode)
    assert bool(kernel.spilled_bytes) == (mode == "block")
    (tmp_path / "run.ptx").write_text(kernel.ptx())
    subprocess.run(["ptxas", "-arch=sm_75", "run.ptx"], cwd=tmp_path, check=True)


if __name__ == "__main__":
    compile_launches()
