import jax
import numpy as np

import jaxnet as jn
from jaxnet.tabular.ensemble.member import ACTIVATION, Network


def test_a_network_in_numpy_agrees_with_the_engine_in_outputs_and_slopes():
    net = jn.init(jax.random.key(0), (3, 5, 4, 1), ACTIVATION, "linear", "uniform")
    network = Network(
        [np.asarray(layer.weights) for layer in net.layers],
        [np.asarray(layer.bias) for layer in net.layers],
    )
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)).astype(np.float32)
    outputs, pull_back = jax.vjp(jax.jit(lambda x: jn.forward(net, x)), x)
    (slopes,) = pull_back(np.ones_like(outputs))
    np.testing.assert_allclose(network.sums(x @ network.weights[0])[-1], outputs, atol=1e-5)
    expected = np.sqrt(np.mean(np.square(slopes), axis=0))
    np.testing.assert_allclose(network.sensitivities(x, rng), expected, rtol=1e-4)
