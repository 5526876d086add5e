"""Shared test data, and networks and losses written with JAX and optax alone."""

import dataclasses
import itertools
import os
import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnet as jn
from jaxnet.compiler.targets.cuda import spec_of
from jaxnet.engine.tiling import Workload
from jaxnet.supervised.grouping import cost_of

ROOT = Path(__file__).parent.parent
XOR = jn.datasets.xor()
KEY = jax.random.key(0)
CLASSIC = jn.Recipe(initializer="uniform")
SINE = jn.Activation("sine", jnp.sin, jnp.cos)

FUNCTIONS = {
    "linear": lambda z: z,
    "step": lambda z: jnp.where(z >= 0, 1.0, 0.0),
    "sine": jnp.sin,
    **{
        name: getattr(jax.nn, name)
        for name in ("sigmoid", "tanh", "relu", "leaky_relu", "gelu", "silu", "softmax")
    },
}


def reference_loss(net, x, y, loss, weights=None):
    for layer in net.layers:
        z = x @ layer.weights + layer.bias[None]
        x = FUNCTIONS[layer.activation.name](z)
    rows = {
        "mse": lambda: optax.squared_error(x, y).mean(axis=1),
        "bce": lambda: optax.sigmoid_binary_cross_entropy(z, y).mean(axis=1),
        "cross_entropy": lambda: optax.softmax_cross_entropy(z, y),
        "hinge": lambda: optax.hinge_loss(z, 2 * y - 1).mean(axis=1),
        "perceptron": lambda: ((x - y) * z).sum(axis=1),
    }[loss]()
    return jnp.average(rows, weights=weights)


def random_net(sizes, activation, output, seed=0, dtype=np.float64):
    random = np.random.default_rng(seed)
    names = [activation] * (len(sizes) - 2) + [output]
    return jn.MLP(
        [
            jn.Layer(*(random.uniform(-1, 1, s).astype(dtype) for s in (shape, shape[1:])), name)
            for *shape, name in zip(sizes, sizes[1:], names, strict=False)
        ]
    )


def blobs(rows, inputs=3, classes=2, seed=0, weights=None):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return jn.Dataset(random.normal(size=(rows, inputs)) + y[:, None], y, weights)


def assert_close(actual, expected, tolerance):
    chex.assert_trees_all_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_equals_solo_runs(result, rows, tolerance=1e-4):
    """Each row's network is the one that `train` gives for its setting, data and seed."""
    for row in rows:
        key = jax.random.key(int(result.runs["seed"][row]))
        solo = jn.train(result.recipe(row), result.data(row), key, result.plan.start)
        assert_close(result.net(row), solo.net, tolerance)


def interrupted(result, finished):
    """The result as it would be if only these runs had finished."""
    outcomes = dataclasses.replace(result._outcomes, done=np.asarray(finished))
    return result.plan.result(outcomes, result.environment)


def workload(sizes, batch_size, steps, runs):
    """Of an MLP in float32, on one batch of rows."""
    parameters = sum((a + 1) * b for a, b in itertools.pairwise(sizes))
    cost = cost_of((parameters, sizes[0], sum(sizes[1:])), batch_size, batch_size, 0, "float32")
    return Workload(cost, steps, runs)


def real_gpus():
    """Skips the test where there are none."""
    devices = jax.local_devices()
    if not spec_of(devices):
        pytest.skip("needs an NVIDIA GPU")
    return devices


def start_python(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output


def run_python(*arguments, **environment):
    return output_of(start_python(*arguments, **environment))
