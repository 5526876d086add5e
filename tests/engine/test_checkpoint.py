import os
import signal
import time
from unittest.mock import Mock

import chex
import jax
import pandas as pd
import pytest
import safetensors.numpy
from helpers import CLASSIC, XOR, output_of, start_python

import jaxnet as jn
from jaxnet.engine import checkpoint, runner, tile

RECIPE = CLASSIC.replace(hidden=(3,), epochs=60, batch_size=2)
LONG_RUN = """
import sys, time, jaxnet as jn
recipe, xor = jn.Recipe(hidden=(3,), batch_size=2, epochs=int(sys.argv[2])), jn.datasets.xor()
try:
    result = jn.sweep(recipe, xor, 3, test=xor, keep_best=True, checkpoint=sys.argv[1] or None)
except jn.SweepInterrupted as stopped:
    print("interrupted with", len(stopped.result))
else:
    jn.save(sys.argv[3], result)
"""


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    chex.assert_trees_all_equal(first.curves, second.curves)
    chex.assert_trees_all_equal(first.net(first.runs.index), second.net(second.runs.index))


@pytest.fixture(scope="module")
def expected():
    return jn.sweep(RECIPE, XOR, 1500)


@pytest.fixture
def steps(monkeypatch):
    """The step from which each call of a tile sets out."""
    seen, next_stops = [], tile.Tile._next_stops
    monkeypatch.setattr(
        tile.Tile, "_next_stops", lambda self, now: seen.append(now.step) or next_stops(self, now)
    )
    return seen


def test_a_finished_sweep_is_not_trained_again(tmp_path, expected, steps):
    jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path / "new" / "folder")
    steps.clear()
    assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path / "new" / "folder"), expected)
    assert not steps


@pytest.mark.slow
def test_a_read_only_folder_opens_if_it_is_finished(tmp_path, expected, steps, monkeypatch):
    jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path / "finished")
    for leftover in ("host0-tile-0.checkpoint", ".host0-runs-0.checkpoint.0.tmp"):
        (tmp_path / "finished" / leftover).touch()
    steps.clear()
    # Permissions wouldn't stop root.
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)
    monkeypatch.setattr(type(tmp_path), "unlink", Mock(side_effect=PermissionError))
    assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path / "finished"), expected)
    with pytest.raises(PermissionError, match="read-only"):
        jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path / "empty")
    assert not steps


@pytest.mark.parametrize("had_folder", [True, False])
def test_a_run_goes_on_from_where_it_was_interrupted(
    tmp_path, expected, steps, monkeypatch, had_folder
):
    train = tile.Tile.train

    def interrupt_mid_epoch(self):
        for _ in train(self):
            if self.snapshot.step == 71:
                raise KeyboardInterrupt
            yield

    with monkeypatch.context() as patch:
        patch.setattr(tile, "_CALL_SECONDS", 0)
        patch.setattr(tile.Tile, "train", interrupt_mid_epoch)
        with pytest.raises(jn.SweepInterrupted) as stopped:
            jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path if had_folder else None)
    if not had_folder:
        stopped.value.save_checkpoint(tmp_path)
    steps.clear()
    assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path), expected)
    assert 71 in steps
    assert not list(tmp_path.glob("*tile*"))


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-1] + b"?"]
)
def test_damaged_files_cost_only_their_work(tmp_path, expected, steps, damage):
    jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    steps.clear()
    assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path), expected)
    assert steps


@pytest.mark.slow
def test_a_failing_write_is_reported_and_loses_nothing(tmp_path, expected, monkeypatch):
    save_file = safetensors.numpy.save_file

    def fill_the_disk(arrays, path, header):
        save_file(arrays, path, header)
        if arrays:
            path.write_bytes(path.read_bytes()[:100])
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(safetensors.numpy, "save_file", fill_the_disk)
        patch.setattr(checkpoint, "SAVE_SECONDS", 0)
        patch.setattr(runner, "_WATCH_SECONDS", 0.001)
        with pytest.warns(UserWarning, match="No space left"):
            assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["host0-sweep.checkpoint"]
    assert_same(jn.sweep(RECIPE, XOR, 1500, checkpoint=tmp_path), expected)


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"recipe": RECIPE.replace(learning_rate=0.051)}, "recipe or grid"),
        ({"grid": {"weight_decay": [0, 1]}}, "recipe or grid"),
        ({"data": jn.datasets.xnor()}, "data"),
        ({"seeds": [0, 1, 3]}, "seeds"),
        ({"tolerance": 0.1}, "records or keeps"),
    ],
)
@pytest.mark.slow
def test_another_sweeps_folder_is_refused_and_left_alone(tmp_path, change, part):
    call = {"recipe": RECIPE, "data": XOR, "seeds": 3, "checkpoint": tmp_path}
    jn.sweep(**call)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=part):
        jn.sweep(**call | change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_other_random_settings_are_noticed(tmp_path):
    jn.sweep(RECIPE, XOR, 3, checkpoint=tmp_path)
    with jax.threefry_partitionable(False), pytest.raises(ValueError, match="random settings"):
        jn.sweep(RECIPE, XOR, 3, checkpoint=tmp_path)


@pytest.mark.slow
def test_an_edited_function_is_noticed_though_its_name_is_the_same(tmp_path, steps):
    def sweep(floor):
        recipe = RECIPE.replace(schedule=lambda progress: floor + progress)
        return jn.sweep(recipe, XOR, 3, checkpoint=tmp_path)

    first = sweep(0.5)
    steps.clear()
    assert_same(sweep(0.5), first)
    assert not steps
    with pytest.raises(ValueError, match="your own functions"):
        sweep(0.6)


def wait_for_a_tile(folder, process):
    while not list(folder.glob("*-tile-*.checkpoint")):
        assert process.poll() is None, "the sweep ended before it could be stopped"
        time.sleep(0.02)


@pytest.mark.slow
def test_sigkill_in_the_middle_of_a_run(tmp_path):
    folder, epochs = tmp_path / "checkpoint", 5_000_000
    with start_python("-c", LONG_RUN, folder, epochs, tmp_path / "never") as victim:
        wait_for_a_tile(folder, victim)
        victim.kill()
    resumed = start_python("-c", LONG_RUN, folder, epochs, tmp_path / "resumed")
    unbroken = start_python("-c", LONG_RUN, "", epochs, tmp_path / "unbroken")
    output_of(resumed), output_of(unbroken)
    assert not (tmp_path / "never").exists()
    assert_same(jn.load(tmp_path / "resumed"), jn.load(tmp_path / "unbroken"))


@pytest.mark.slow
def test_a_real_ctrl_c_stops_a_run_of_hours(tmp_path):
    handle_sigint = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start_python("-c", handle_sigint + LONG_RUN, tmp_path, 10**9, tmp_path / "never")
    wait_for_a_tile(tmp_path, process)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "interrupted with 0\n"
