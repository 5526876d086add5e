import jax
import numpy as np
import pytest
from helpers import KEY

import jaxnet as jn


@pytest.mark.parametrize(
    ("options", "variance", "bias_variance"),
    [
        ({}, 2 / 800, 0),
        ({"activation": "relu"}, 2 / 200, 0),
        ({"initializer": "lecun"}, 1 / 200, 0),
        ({"initializer": "uniform", "init_scale": 3}, 3, 3),
        ({"initializer": "zeros"}, 0, 0),
        ({"initializer": jax.nn.initializers.normal(0.5)}, 0.25, 0),
    ],
)
def test_variances(options, variance, bias_variance):
    net = jn.init(KEY, (200, 600, 1), **options)
    assert net.sizes == (200, 600, 1)
    assert np.mean(np.square(net.layers[0].weights)) == pytest.approx(variance, rel=0.02)
    assert np.mean(np.square(net.layers[0].bias)) == pytest.approx(bias_variance, rel=0.15)
