"""Several devices and hosts, each in processes of their own, since JAX sets these up only once."""

import socket

import jax
import pandas as pd
import pytest
from helpers import ROOT, assert_close, output_of, run_python, start_python
from walks import DESCENT

import jaxnet as jn

SWEEP = """
recipe = jn.Recipe(epochs=8, batch_size=8)
grid = {"hidden": [(3,), (200,)], "learning_rate": [0.01, 0.03]}
result = jn.sweep(recipe, jn.datasets.circles(25), SEEDS, grid, folds=3, keep_best=True, **options)
"""
ON_DEVICES = f"""
import sys, jaxnet as jn
SEEDS, options = 7, {{}}
{SWEEP}
jn.save(sys.argv[1], result)
"""
ON_HOSTS = f"""
import sys, jax, jaxnet as jn
address, host, SEEDS, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
jax.distributed.initialize(address, 2, host, coordinator_bind_address=address)
options = {{"checkpoint": folder + "/checkpoint"}}
try:
    exec({SWEEP!r})
except ValueError as error:
    print(error)
else:
    jn.save(f"{{folder}}/{{host}}", result)
"""
# A collective gives up on a late host, so none may begin until the other is about to begin it too.
FAR_APART = """
import pathlib, sys, time, jax, jaxnet as jn
from jaxnet.engine import hosts, runner
address, host, folder = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[4])
jax.distributed.initialize(address, 2, host, coordinator_bind_address=address)

def late(owner, name, slow_host, then=lambda: None):
    usual = getattr(owner, name)
    def call(*arguments):
        if host == slow_host:
            time.sleep(1)
            (folder / name).touch()
            then()
        return usual(*arguments)
    setattr(owner, name, call)

def only_after(name, collective):
    usual = getattr(hosts, collective)
    def call(*arguments):
        assert (folder / name).exists()
        return usual(*arguments)
    setattr(hosts, collective, call)

late(jn, "sweep", 1), only_after("sweep", "check_agreement")
late(runner.Runner, "run", 0), only_after("run", "exchange")
sweep = lambda: jn.sweep(jn.Recipe(epochs=2), jn.datasets.xor(), 10)
print("whole:", len(sweep()))
late(runner.Runner, "run", 1, then=lambda: 1 / 0)
try:
    sweep()
except jn.SweepInterrupted as stopped:
    print("kept:", len(stopped.result), stopped.__cause__)
except ZeroDivisionError:
    print("failed")
"""


@pytest.fixture(scope="module")
def expected():
    names = {"jn": jn, "SEEDS": 7, "options": {"devices": "cpu"}}
    exec(SWEEP, names)
    return names["result"]


def assert_same_but_for_rounding(result, expected):
    pd.testing.assert_frame_equal(result.runs, expected.runs, rtol=1e-3, atol=1e-4)
    assert_close(result.curves, expected.curves, 1e-3)
    for rows in (expected.where(hidden=3), expected.where(hidden=200)):
        assert_close(*jax.device_get((result.net(rows), expected.net(rows))), 1e-3)


def start_hosts(folder, seeds, program=ON_HOSTS):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        start_python(
            *("-c", program, address, host, seeds[host], folder),
            JAX_PLATFORMS="cpu",
            JAX_NUM_CPU_DEVICES="2",
        )
        for host in range(2)
    ]


@pytest.mark.slow
def test_four_devices(tmp_path, expected):
    run_python("-c", ON_DEVICES, tmp_path / "result", JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    result = jn.load(tmp_path / "result")
    assert result.environment["devices"] == "4 x cpu"
    assert_same_but_for_rounding(result, expected)


@pytest.mark.slow
def test_two_hosts_share_the_work_and_each_ends_with_all_of_it(tmp_path, expected):
    for process in start_hosts(tmp_path, seeds=(7, 7)):
        output_of(process)
    for host in range(2):
        assert_same_but_for_rounding(jn.load(tmp_path / str(host)), expected)
        assert list(tmp_path.glob(f"checkpoint/host{host}-runs-*"))


EXPERIMENT_ON_HOSTS = f"""
import sys, jax, jaxnet as jn
sys.path.append({str(ROOT / "tests")!r})
from walks import DESCENT
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
result = jn.sweep(DESCENT, seeds=7, grid={{"width": [2, 3]}}, backend="xla")
jn.save(f"{{sys.argv[4]}}/{{sys.argv[2]}}", result)
"""


@pytest.mark.slow
def test_an_experiment_is_shared_among_hosts_and_their_devices(tmp_path):
    for process in start_hosts(tmp_path, (7, 7), EXPERIMENT_ON_HOSTS):
        output_of(process)
    expected = jn.sweep(DESCENT, seeds=7, grid={"width": [2, 3]})
    for host in range(2):
        result = jn.load(tmp_path / str(host))
        pd.testing.assert_frame_equal(result.runs, expected.runs, rtol=1e-4)
        assert_close(*(each.state(range(7, 14))["place"] for each in (result, expected)), 1e-5)


@pytest.mark.slow
def test_the_quicker_host_waits_unless_the_other_has_left(tmp_path):
    first, second = map(output_of, start_hosts(tmp_path, (10, 10), FAR_APART))
    assert "whole: 10\nkept: 5 host 1 left the sweep with ZeroDivisionError" in first
    assert "whole: 10\nfailed" in second


@pytest.mark.slow
def test_hosts_that_were_asked_different_things_say_so(tmp_path):
    for process in start_hosts(tmp_path, seeds=(7, 8)):
        assert "they differ in its seeds" in output_of(process)
