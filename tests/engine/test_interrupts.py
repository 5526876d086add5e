"""Ctrl-C, as a real signal, at each moment where it could cost finished work."""

import math
import signal
import sys
import threading

import jax
import pytest
from helpers import XOR, run_python, workload

import jaxnet as jn
from jaxnet.engine import checkpoint, runner, tile, tiling
from jaxnet.engine.machine import Machine
from jaxnet.system import interrupts

RECIPE = jn.Recipe(epochs=2)


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A job in the background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def press():
    signal.raise_signal(signal.SIGINT)


def after_a_press(function):
    return lambda *arguments: press() or function(*arguments)


def interrupted(**options):
    with pytest.raises(KeyboardInterrupt) as stopped:
        jn.sweep(RECIPE, XOR, 10, **options)
    return stopped.value.result


def test_presses_while_the_result_is_put_together_lose_nothing(monkeypatch):
    monkeypatch.setattr(jn.SweepResult, "__init__", after_a_press(jn.SweepResult.__init__))
    assert len(interrupted()) == 10


def test_presses_while_the_checkpoint_is_saved_lose_nothing(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "save", after_a_press(checkpoint.Checkpoint.save))
        assert len(interrupted(checkpoint=tmp_path)) == 10
    monkeypatch.delattr(tile.Tile, "train")
    assert len(jn.sweep(RECIPE, XOR, 10, checkpoint=tmp_path)) == 10


def test_a_sweep_begun_while_handling_ctrl_c_can_be_stopped(monkeypatch):
    monkeypatch.setattr(jn.SweepResult, "__init__", after_a_press(jn.SweepResult.__init__))
    try:
        press()
    except KeyboardInterrupt:
        assert len(interrupted()) == 10


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pthread_kill")
def test_a_tile_that_ends_too_late_changes_no_result(monkeypatch, tmp_path):
    outcomes, go_on, workers = tile.Tile.outcomes, threading.Event(), []

    def late(self):
        workers.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        go_on.wait()
        return outcomes(self)

    monkeypatch.setattr(tile.Tile, "outcomes", late)
    monkeypatch.setattr(runner, "_STOP_SECONDS", 0)
    monkeypatch.setattr("jaxnet.engine.machine.count_cores", lambda: 1)
    result = interrupted()
    go_on.set()
    workers[0].join()
    jn.save(tmp_path / "result", result)
    assert len(jn.load(tmp_path / "result")) == len(result) == 0


@pytest.mark.parametrize(("patience", "finishes"), [(60, True), (0, False)])
def test_a_deferred_press_comes_afterwards_unless_saving_hangs(monkeypatch, patience, finishes):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", patience)
    saved = []
    with pytest.raises(KeyboardInterrupt), interrupts.ctrl_c_deferred():
        after_a_press(saved.append)("runs")
    assert bool(saved) == finishes


@pytest.mark.parametrize("choose", [tiling.kernel_tiling, tiling.xla_tiling])
@pytest.mark.parametrize("cores", [1, 2, 4])
@pytest.mark.parametrize(
    ("sizes", "rows", "steps"), [((2, 8, 1), 4, 200_000), ((2, 16, 16, 1), 194, 2000)]
)
def test_most_of_the_work_is_finished_runs_70_percent_of_the_way(choose, cores, sizes, rows, steps):
    machine = Machine(tuple(jax.devices("cpu")[:1]), cores, 2**21, 1e-5, 3e10)
    at_once = cores * choose(workload(sizes, rows, steps, 1000), machine).size
    assert int(0.7 * math.ceil(1000 / at_once)) * at_once >= 500


ENDLESS = """
import os, signal, sys, threading, jax, jax.numpy as jnp, jaxnet as jn
from jaxnet.engine import tile

def train(self, usual=tile.Tile.train):
    for program in self.ready.programs:
        program.compile()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    return usual(self)

signal.signal(signal.SIGINT, signal.default_int_handler)
tile.Tile.train = train
run = lambda key: jax.lax.while_loop(lambda x: x < 2, jnp.sin, jax.random.uniform(key))
try:
    jn.sweep(run, seeds=1, backend=sys.argv[1])
except jn.SweepInterrupted as stopped:
    print(len(stopped.result))
"""


@pytest.mark.slow
def test_one_press_ends_a_program_whose_loop_never_ends(backend):
    assert run_python("-c", ENDLESS, backend) == "0\n"
