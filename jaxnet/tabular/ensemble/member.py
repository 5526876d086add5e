"""One fold's trained model. It runs in NumPy's float64, so predicting compiles nothing."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import expit, softmax

from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.schema import Cells

ACTIVATION = "silu"

Matrix = Float[np.ndarray, "rows columns"]


@dataclass(frozen=True, eq=False)
class Network:
    """The layers of an MLP whose hidden units are `ACTIVATION` and whose outputs are linear."""

    weights: list[Matrix]
    biases: list[Float[np.ndarray, " units"]]

    def sums(self, first: Matrix) -> list[Matrix]:
        """Every layer's weighted sums, from the inputs times the first weights."""
        sums = [first + self.biases[0]]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            sums.append((sums[-1] * expit(sums[-1])) @ weights + bias)
        return sums

    def sensitivities(self, x: Matrix, rng: np.random.Generator) -> Float[np.ndarray, " inputs"]:
        """The root mean square of the outputs' slope along each input."""
        *hidden, outputs = self.sums(x @ self.weights[0])
        # A random direction a row stands in for a backward pass from every output.
        slopes = rng.choice([-1.0, 1.0], outputs.shape)
        for weights, z in zip(self.weights[:0:-1], hidden[::-1], strict=True):
            slopes = (slopes @ weights.T) * expit(z) * (1 + z * expit(-z))
        return np.asarray(np.sqrt(np.mean((slopes @ self.weights[0].T) ** 2, axis=0)))


@dataclass(frozen=True, eq=False)
class Member:
    """A blend of networks. It gives a probability for each class, or one number."""

    encoder: Encoder
    networks: list[Network]
    shares: Float[np.ndarray, " networks"]
    classifies: bool

    def __call__(self, cells: Cells) -> Matrix:
        return self.finish(self.begin(self.encoder(cells)))

    def begin(
        self, x: Matrix, inputs: slice | np.ndarray = np.s_[:]
    ) -> Float[np.ndarray, "networks rows units"]:
        """What `x`, the values of some inputs or of all, adds to each network's first sums."""
        return np.stack([x @ network.weights[0][inputs] for network in self.networks])

    def finish(self, firsts: Float[np.ndarray, "networks rows units"]) -> Matrix:
        pairs = zip(self.networks, firsts, strict=True)
        outputs = np.stack([network.sums(first)[-1] for network, first in pairs])
        outputs = softmax(outputs, axis=-1) if self.classifies else outputs
        return np.tensordot(self.shares, outputs, axes=1)
