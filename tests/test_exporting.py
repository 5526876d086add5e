import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import KEY, SINE, XOR, assert_close, random_net

import jaxnet as jn
from jaxnet.cli.main import main
from jaxnet.network.activations import ACTIVATIONS, HIDDEN

X = 3 * np.random.default_rng(0).normal(size=(50, 4))


def outputs_of(path, x):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["y"], {"x": x})[0]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_onnxruntime_agrees_for_every_activation(activation, dtype, tolerance, tmp_path, x64):
    hidden = activation if activation in HIDDEN else "tanh"
    net = random_net((4, 5, 3), hidden, activation, dtype=dtype)
    jn.export(tmp_path / "net.onnx", net)
    actual = outputs_of(tmp_path / "net.onnx", X.astype(dtype))
    assert actual.dtype == dtype
    assert_close(actual, jn.forward(net, X), tolerance)


@pytest.mark.parametrize("members", [1, 7])
def test_a_stack_is_an_averaged_ensemble_for_any_number_of_rows(members, tmp_path):
    keys = jax.random.split(KEY, members)
    stack = jax.vmap(lambda key: jn.init(key, (4, 6, 3), "relu", "softmax", "uniform"))(keys)
    assert repr(stack) == f"MLP({members} x 4-6-3: relu, softmax)"
    jn.export(tmp_path / "stack.onnx", stack)
    mean = np.mean(jax.vmap(lambda net: jn.forward(net, X))(stack), axis=0)
    for rows in (0, 1, 7, 50):
        assert_close(outputs_of(tmp_path / "stack.onnx", X[:rows].astype("f")), mean[:rows], 1e-5)


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (random_net((2, 2, 1), SINE, "linear"), "your own activation 'sine'"),
        (jn.MLP([jn.Layer(np.array([[np.nan]]), np.zeros(1), "linear")]), "diverged"),
        ({"w": np.ones(2)}, "not dict"),
    ],
)
def test_what_onnx_cant_hold_is_refused_and_the_old_file_stays(net, message, tmp_path):
    (tmp_path / "net.onnx").write_text("old")
    with pytest.raises((TypeError, ValueError), match=message):
        jn.export(tmp_path / "net.onnx", net)
    assert (tmp_path / "net.onnx").read_text("utf-8") == "old"


def test_the_command_exports_a_network_or_the_runs_that_it_is_told(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = jn.sweep(jn.Recipe(hidden=2), XOR, 8, {"learning_rate": [0.05, 1e38]})
    jn.save("runs.jaxnet", result)
    jn.save("net.jaxnet", result.net(3))
    solved = result.where(solved=True)
    for command, path, rows in [
        ("net.jaxnet", "net.onnx", [3]),
        ("runs.jaxnet one.onnx --where learning_rate=0.05 --seed 2", "one.onnx", [2]),
        ("runs.jaxnet --where solved=yes --out solved.onnx", "solved.onnx", solved),
        ("runs.jaxnet --row 0 --row 1 --row 9", "runs.onnx", [0, 1]),
    ]:
        assert main(["export", *command.split()]) == 0
        mean = np.mean([result.outputs(row, XOR.x) for row in rows], axis=0)
        assert_close(outputs_of(path, XOR.x.astype("f")), mean, 1e-5)
    assert "Left out 1 run that diverged" in capsys.readouterr().err
    for command, message in [
        ("runs.jaxnet", "differ in learning_rate"),
        ("runs.jaxnet --row 9", "diverged"),
        ("net.jaxnet --out net.jaxnet", "would overwrite"),
    ]:
        assert main(["export", *command.split()]) == 2
        assert message in capsys.readouterr().err
