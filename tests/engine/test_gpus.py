"""Sweeps on GPU kernels: emulated, assembled by ptxas, and on a real GPU where there is one."""

import dataclasses
import re
import shutil
import subprocess

import benchmark
import chex
import emulator
import jax
import pytest
from helpers import (
    KEY,
    ROOT,
    XOR,
    assert_close,
    assert_equals_solo_runs,
    blobs,
    real_gpus,
    run_python,
)
from own import FRESH, SMALL
from walks import DESCENT

import jaxnet as jn
from jaxnet.compiler.targets import cuda, gpu
from jaxnet.engine import programs, runner, tile

TINY = jn.Recipe(hidden=(2,), epochs=5)
CALLS = {
    "thread": {"recipe": TINY, "data": XOR, "seeds": 3},
    "block": {
        "recipe": jn.Recipe(hidden=(20, 9), epochs=2, batch_size=6, clip_norm=1),
        "data": blobs(22),
        "seeds": 1,
        "folds": 2,
        "keep_best": True,
    },
}
ON_TWO_CARDS = f"""
import sys, pytest, jax, numpy as np, jaxnet as jn
sys.path.append({str(ROOT / "tests")!r})
import emulator
emulator.pretend_to_have_a_gpu(pytest.MonkeyPatch())
print(jn.fuse(lambda x: x + 1)(np.arange(5)))
jn.save(sys.argv[1], jn.sweep(jn.Recipe(hidden=(2,), epochs=5), jn.datasets.xor(), 70))
"""


@pytest.fixture(autouse=True)
def no_programs_from_other_tests(monkeypatch):
    monkeypatch.setattr(programs, "_alive", {})
    monkeypatch.setattr(programs, "_refusals", [])


@pytest.mark.parametrize("mode", ["thread", pytest.param("block", marks=pytest.mark.slow)])
def test_a_sweep_on_an_emulated_gpu_is_the_cpus_to_the_bit(mode, monkeypatch):
    on_cpu = jn.sweep(**CALLS[mode])
    launches = emulator.pretend_to_have_a_gpu(monkeypatch)
    monkeypatch.setattr(tile, "_CALL_SECONDS", 0)
    result = jn.sweep(**CALLS[mode])
    assert (result.environment["backend"], launches[1].mode) == ("kernel", mode)
    chex.assert_trees_all_equal(result.curves, on_cpu.curves)
    chex.assert_trees_all_equal(result.net([0, 1]), on_cpu.net([0, 1]))


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, 24])
def test_so_is_one_of_a_users_model_with_a_mask_fresh_rows_and_a_stop(width, monkeypatch):
    recipe = jn.Recipe(model=SMALL, loss="mse", knobs={"width": width, "dropout": 0.2}, epochs=6)
    mask = jax.tree.map(lambda array: array > -1, SMALL.init(KEY, width=width))
    task = dataclasses.replace(FRESH, rows=width)
    options = {"mask": mask, "until": lambda scores: scores["loss"] < 1}
    on_cpu = jn.sweep(recipe, task, 6, **options)
    launches = emulator.pretend_to_have_a_gpu(monkeypatch)
    result = jn.sweep(recipe, task, 6, **options)
    assert (result.environment["backend"], bool(launches)) == ("kernel", True)
    assert result.runs["stopped_at"].nunique(dropna=False) > 1
    assert result.runs.equals(on_cpu.runs)


@pytest.mark.slow
def test_so_is_one_of_an_experiment(monkeypatch):
    options = {"seeds": 5, "until": "solved", "keep_best": True, "minimize": "error"}
    on_cpu = jn.sweep(DESCENT, **options)
    launches = emulator.pretend_to_have_a_gpu(monkeypatch)
    result = jn.sweep(DESCENT, **options)
    assert (result.environment["backend"], bool(launches)) == ("kernel", True)
    assert result.runs.equals(on_cpu.runs)


@pytest.mark.slow
def test_a_gpu_that_miscalculates_is_not_used(monkeypatch):
    emulator.pretend_to_have_a_gpu(monkeypatch)
    text = gpu._text
    monkeypatch.setattr(gpu, "_text", lambda *parts: text(*parts).replace("fdiv", "fmul"))
    with pytest.warns(UserWarning, match="XLA is used.*other results on this GPU"):
        result = jn.sweep(TINY, XOR, 3)
    assert result.environment["backend"] == "xla (other results on this GPU than on the CPU)"
    assert_equals_solo_runs(result, range(3))


@pytest.mark.slow
def test_a_launch_that_fails_goes_to_xla(monkeypatch):
    # The launch is the real one, which a CPU can't make.
    monkeypatch.setattr(cuda, "spec_of", lambda devices: emulator.H100)
    with pytest.warns(UserWarning, match="a launch that failed"):
        assert_equals_solo_runs(jn.sweep(TINY, XOR, 3), range(3))
    with pytest.raises(NotImplementedError, match="a launch that failed"):
        jn.sweep(TINY, XOR, 3, backend="kernel")


@pytest.mark.slow
def test_what_a_gpu_cannot_hold_goes_to_xla(monkeypatch):
    emulator.pretend_to_have_a_gpu(monkeypatch, gpu.GpuSpec(40, 2**16))
    monkeypatch.setattr(gpu, "_MAX_SPILLED_BYTES", 2**10)
    result = jn.sweep(jn.Recipe(hidden=(80, 80), epochs=1), XOR, 1)
    assert re.fullmatch(r"xla \(\d+ KB of shared memory.* 64 KB\)", result.environment["backend"])


@pytest.mark.slow
def test_a_checkpoint_takes_a_tile_off_the_gpu_and_back(monkeypatch, tmp_path):
    expected, train = jn.sweep(TINY, XOR, 3), tile.Tile.train
    launches = emulator.pretend_to_have_a_gpu(monkeypatch)
    monkeypatch.setattr(tile, "_CALL_SECONDS", 0)

    def interrupted(self):
        for _ in train(self):
            if self.snapshot.step == 4:
                raise KeyboardInterrupt
            yield

    with monkeypatch.context() as patch, pytest.raises(jn.SweepInterrupted):  # noqa: PT012
        patch.setattr(tile.Tile, "train", interrupted)
        jn.sweep(TINY, XOR, 3, checkpoint=tmp_path)
    launches.clear()
    chex.assert_trees_all_equal(jn.sweep(TINY, XOR, 3, checkpoint=tmp_path).curves, expected.curves)
    assert len(launches) == 2, "the last step, and the finish"


@pytest.mark.slow
def test_two_gpus(tmp_path):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_python("-c", ON_TWO_CARDS, tmp_path / "result", **devices) == "[1 2 3 4 5]\n"
    result = jn.load(tmp_path / "result")
    assert (result.environment["devices"], result.environment["backend"]) == ("2 x cpu", "kernel")
    chex.assert_trees_all_equal(result.curves, jn.sweep(TINY, XOR, 70).curves)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("name", benchmark.STANDARD)
def test_the_benchmarks_kernels_assemble_without_spills(name, monkeypatch, tmp_path):
    emulator.pretend_to_have_a_gpu(monkeypatch)
    monkeypatch.setattr(programs, "_try_out", lambda *_: None)
    monkeypatch.setattr(runner.Runner, "run", lambda *_: None)
    jn.sweep(*benchmark.WORKLOADS[name], backend="kernel")
    for program in programs._latest[-1]:
        (tmp_path / "run.ptx").write_text(program.kernel.ptx())
        for arch in ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90"):
            command = ["ptxas", "-v", f"-arch={arch}", "run.ptx"]
            log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
            assert set(re.findall(r"(\d+) bytes spill", log.stderr + log.stdout)) == {"0"}


@pytest.mark.parametrize("mode", CALLS)
def test_a_sweep_on_a_real_gpu(mode):
    result = jn.sweep(**CALLS[mode], devices=real_gpus(), backend="kernel")
    assert_close(result.curves, jn.sweep(**CALLS[mode]).curves, 1e-4)


@pytest.mark.parametrize("devices", ["cpu", "gpu"])
def test_a_callback_goes_to_xla_where_a_real_gpu_is_the_default(devices, capsys):
    def run(key):
        jax.debug.print("started")
        return {"score": jax.random.uniform(key)}

    with jax.default_device(real_gpus()[0]):
        result = jn.sweep(run, seeds=2, maximize="score", devices=devices)
    assert result.environment["backend"].startswith("xla (")
    assert "started" in capsys.readouterr().out
