import re
import sys

import check_gpu
import emulator
import jax
import numpy as np
import programs
import pytest
from helpers import ROOT, run_python, start_python

import jaxnet as jn

pytestmark = pytest.mark.slow


def script(name, *arguments):
    return run_python(ROOT / "scripts" / f"{name}.py", *arguments)


def test_train_xor():
    output = script("train_xor")
    assert "from central differences: ok" in output
    assert float(re.search(r"Adam: within (\S+)", output)[1]) < 1e-6
    assert "Without a hidden layer: loss 0.693147" in output
    assert "on the kernel backend" in output
    assert "200 of 200 seeds solved" in output
    narrow, wide = map(float, re.findall(r"\d +([\d.]+)% \(", output))
    assert 42 < narrow < 53
    assert wide > 99


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("perceptron", r"xor +0\.0%"),
        ("sigmoid", r" 4 +100\.0%"),
        ("textbook", r" 8 +100\.0%"),
    ],
)
def test_train_xor_with_the_other_recipes(recipe, expected):
    assert re.search(expected, script("train_xor", "--recipe", recipe, "--seeds", 20))


@pytest.mark.parametrize("command", [("train_xor.py", "--device", "gpu"), ("check_gpu.py",)])
def test_asking_for_a_missing_gpu_is_one_line(command):
    process = start_python(ROOT / "scripts" / command[0], *command[1:], JAX_PLATFORMS="cpu")
    _, errors = process.communicate()
    assert (process.returncode, errors.count("\n")) == (2, 1)
    assert "pip install '.[cuda]'" in errors


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_check_gpu_on_an_emulated_gpu(monkeypatch, capsys):
    xor = check_gpu.STANDARD["xor"]
    short = xor._replace(recipe=xor.recipe.replace(epochs=3), seeds=2)
    emulator.pretend_to_have_a_gpu(monkeypatch, emulator.H100._replace(multiprocessors=1))
    monkeypatch.setattr(jn, "find_devices", lambda _: jax.devices("cpu"))
    monkeypatch.setattr(check_gpu, "STANDARD", {"xor": short})
    monkeypatch.setattr(check_gpu, "FILLING", {"xor": 4})
    monkeypatch.setattr(check_gpu, "CHECKS", {way: ["xor"] for way in check_gpu.CHECKS})
    monkeypatch.setattr(check_gpu, "PPO_STEPS", 512)
    monkeypatch.setattr(sys, "argv", ["check_gpu.py"])
    with jax.numpy_rank_promotion("allow"), pytest.raises(SystemExit, match="0"):
        check_gpu.main()
    output = capsys.readouterr().out
    assert re.findall(r"(?m)^(\w+) +xor +\d\.\de", output) == ["thread", "block", "xla"]
    assert re.findall(r"(?m)^xor +(\d+) .*x  kernel$", output) == ["2", "4"]
    assert re.search(r"(?m)^ppo +1 .*x  kernel$", output)


@pytest.mark.parametrize("workload", ["narrow", "tied", "residual"])
def test_the_benchmarks_sides_learn_alike(workload):
    line = script("benchmark", workload, "--pairs", 1, "--jax-only").splitlines()[-1]
    loop, sweep = map(float, line.split()[-2:])
    assert sweep == pytest.approx(loop, rel=0.2)
    assert line.split()[2] == "kernel"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_other_libraries_programs_compile_unchanged(name):
    with jax.numpy_rank_promotion("allow"):
        run = programs.ppo(512) if name == "ppo" else programs.PROGRAMS[name][0]()
        keys = jax.random.split(jax.random.key(0), 3)
        ours, theirs = (
            np.concatenate([np.ravel(each) for each in jax.tree.leaves(many(keys))])
            for many in (jn.fuse(run), jax.jit(jax.vmap(run)))
        )
    # A long run amplifies rounding, and CMA-ES draws along eigenvectors of either sign.
    assert np.median(abs(ours - theirs)) < 0.02 * np.median(abs(theirs))


def test_reproduce_sonar_on_a_made_up_file(tmp_path):
    labels = np.arange(52) % 2
    x = np.random.default_rng(0).uniform(size=(52, 60)) * 0.3 + np.outer(labels, np.arange(60) < 9)
    np.savetxt(tmp_path / "sonar.csv", np.column_stack([x, labels]), delimiter=",")
    output = script("reproduce_sonar", tmp_path / "sonar.csv", "--epochs", 20, "--seeds", 1)
    table = np.loadtxt(output.splitlines()[2:])
    assert table[:, 0].tolist() == [0, 2, 3, 6, 12, 24]
    assert table[:, 3].min() > 90


def test_grokking_memorizes_first(tmp_path):
    picture = tmp_path / "curves.png"
    output = script("grokking", "--epochs", 200, "--seeds", 1, "--decays", 0, "--picture", picture)
    _, training, test, _ = output.splitlines()[2].split()
    assert (int(training) < 200, test) == (True, "never")
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_table_benchmark_compares_losses_and_reports_coverage_by_fifths():
    output = script("benchmark_tables", "--only", "steps", "--rows", "450", "--splits", "1")
    ours, mlp, linear, *_ = map(float, re.findall(r"([\d.]+) \([\d.]+ s\)", output))
    assert ours < 0.8 * min(mlp, linear)
    pooled, *fifths = re.search(r"all \| 150 \| (.+)% \| (.+) \| (.+) \|", output).groups()
    assert 80 < float(pooled) <= 100
    for each in fifths:
        assert np.mean([*map(float, each.split())]) == pytest.approx(float(pooled), abs=1)
