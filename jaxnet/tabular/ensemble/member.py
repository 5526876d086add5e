"""One fold's trained model: a blend of networks and linear models."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnet.network.forward import propagate
from jaxnet.network.mlp import MLP
from jaxnet.tabular.ensemble.embedding import Embedding
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.schema import Cells, Outputs

# Rows always go in blocks of this size, so that one compiled program serves any number of them.
_BLOCK = 256
LARGEST_LOG = 300.0

# Encoded rows, keyed by the encoder's argument `plain`.
Encodings = dict[bool, Float[np.ndarray, "rows _"]]
EachOutputs = Float[np.ndarray, "models rows outputs"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """An MLP with its input and output transforms. A linear model is an MLP of one layer.

    Attributes:
        embedding: Gives more inputs, which follow the encoder's.
        plain: Whether the MLP takes the encoder's plain inputs.
        logarithmic: Whether the MLP gives the logarithm of the prediction.
    """

    net: MLP
    embedding: Embedding | None = None
    plain: bool = False
    logarithmic: bool = False

    def __call__(self, x: Float[np.ndarray, "rows inputs"]) -> Outputs:
        """In float64, so that a target far from zero keeps its digits."""
        embedded = 0 if self.embedding is None else self.embedding.weights[:, 0].size
        # Networks that were trained together share one input width, so the inputs are padded.
        padded = np.pad(x, ((0, -len(x) % _BLOCK), (0, self.net.sizes[0] - embedded - x.shape[1])))
        with jax.enable_x64(True):
            blocks = np.split(padded, len(padded) // _BLOCK)
            outputs = np.concatenate([_run(self.net, self.embedding, block) for block in blocks])
        outputs = outputs[: len(x)]
        return np.exp(outputs.clip(max=LARGEST_LOG)) if self.logarithmic else outputs


@dataclass(frozen=True, eq=False)
class Member:
    """A blend that gives a probability for each class, or one number within `support`."""

    encoder: Encoder
    predictors: list[Predictor]
    shares: Float[np.ndarray, " predictors"]
    support: Support

    def __call__(self, cells: Cells) -> Outputs:
        return self.blend(self.inputs(cells))

    def unbounded(self) -> "Member":
        return replace(self, support=Support())

    def inputs(self, cells: Cells) -> Encodings:
        kinds = {predictor.plain for predictor in self.predictors}
        return {plain: self.encoder(cells, plain=plain) for plain in kinds}

    def blend(self, inputs: Encodings) -> Outputs:
        return np.tensordot(self.shares, self.each(inputs), axes=1)

    def each(self, inputs: Encodings) -> EachOutputs:
        return np.stack([each(inputs[each.plain]) for each in self.predictors]).clip(*self.support)


@jax.jit
def _run(net: MLP, embed: Embedding | None, x: Float[Array, "rows _"]) -> Float[Array, "rows _"]:
    x = x if embed is None else jnp.concatenate([x, embed(x)], axis=1)
    return propagate(net, x).activations[-1]
