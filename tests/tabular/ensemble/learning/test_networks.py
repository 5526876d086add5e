import emulator
import jax
import numpy as np
import pytest

from jaxnet.compiler.targets import cuda
from jaxnet.tabular.ensemble.learning import networks
from jaxnet.tabular.ensemble.settings import Settings

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(400, 4))


@pytest.fixture
def predictions(fold_of):
    """Of each network, for the 100 rows that it trains on and the 300 that it is stopped on."""

    def predict(y, **settings):
        fold = fold_of(X, y, 100)
        population = Settings(**settings).population(100, 4)
        (trained,) = networks.train_networks([fold], [0], population, lambda: None)
        return np.array([each(fold.encoder(fold.examples.cells))[:, 0] for each in trained])

    return predict


def test_networks_are_stopped_before_they_learn_noise_by_heart(predictions, monkeypatch):
    y = np.random.default_rng(1).normal(size=400)
    stopped = np.mean((predictions(y) - y)[:, 100:] ** 2)
    monkeypatch.setattr(networks, "_TOLERANCE", 1e9)
    assert stopped < 0.92 * np.mean((predictions(y) - y)[:, 100:] ** 2)


def test_xla_trains_the_same_networks_where_there_is_no_kernel(predictions, monkeypatch):
    y, settings = np.exp(X[:, 0]), {"steps": 32, "hidden": (8,)}
    by_kernel = predictions(y, **settings)
    on_xla = networks.fuse(networks.train_steps, networks._AXES, backend="xla")
    monkeypatch.setattr(networks, "_train", on_xla)
    np.testing.assert_allclose(predictions(y, **settings), by_kernel, atol=0.01)
    assert np.corrcoef(by_kernel.mean(axis=0), y)[0, 1] > 0.8


def test_a_machine_with_a_gpu_trains_on_the_cpus_kernel(predictions, monkeypatch):
    def spec_of(devices):
        return None if jax.config.jax_default_device == "cpu" else emulator.H100

    launches = emulator.pretend_to_have_a_gpu(monkeypatch)
    monkeypatch.setattr(cuda, "spec_of", spec_of)
    with jax.default_device(None):
        assert np.isfinite(predictions(X[:, 0], steps=32, hidden=(8,))).all()
    assert not launches
