"""One interface to the built-in MLP and to a user's model: initialize, apply, differentiate."""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnet.checks import is_traced
from jaxnet.experiment.knobs import Knobs, keywords_of, name_of
from jaxnet.experiment.skeleton import NamedArrays, Skeleton
from jaxnet.experiment.tracing import fresh_traces, in_full_precision
from jaxnet.network.activations import Activation, get_activation
from jaxnet.network.backprop import backward, last_delta
from jaxnet.network.examples import Batch
from jaxnet.network.forward import mean_loss, propagate
from jaxnet.network.initializers import init
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, Layer, check_output
from jaxnet.training.batch_norm import has_batch_norm
from jaxnet.training.model import Model
from jaxnet.training.recipe import Recipe

# A network's pytree with only its arrays. Any other leaf, such as a module's activation, is None.
Params: TypeAlias = PyTree
Inputs = Float[Array, "rows inputs"]
Sums = Float[Array, "rows outputs"]
Gradient: TypeAlias = tuple[Float[Array, ""], Params]


@dataclass(frozen=True)
class MLPArchitecture:
    """An MLP's structure, without its parameters. Its gradient is the hand-written backprop."""

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    threshold: float
    takes_key: ClassVar[bool] = False
    knob_paths: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, recipe: Recipe, inputs: int, outputs: int) -> "MLPArchitecture":
        loss = get_loss(recipe.loss, recipe.output)
        hidden = (get_activation(recipe.activation),) * len(recipe.hidden)
        output = get_activation(loss.output)
        check_output(output, outputs)
        return cls((inputs, *recipe.hidden, outputs), (*hidden, output), loss.threshold)

    @classmethod
    def of_start(cls, recipe: Recipe, start: MLP) -> "MLPArchitecture":
        activations = tuple(layer.activation for layer in start.layers)
        return cls(start.sizes, activations, get_loss(recipe.loss, start.output).threshold)

    @property
    def units(self) -> int:
        return sum(self.sizes[1:])

    @functools.cached_property
    def skeleton(self) -> Skeleton:
        layers = [
            Layer(np.broadcast_to(0.0, shape), np.broadcast_to(0.0, shape[1:]), activation)
            for shape, activation in zip(pairwise(self.sizes), self.activations, strict=True)
        ]
        return Skeleton.of(MLP(layers, self.threshold))

    def init_params(self, recipe: Recipe, key: PRNGKeyArray) -> Params:
        draw = recipe.initializer
        draw = recipe.knobs.give("the initializer", draw) if callable(draw) else draw
        output = self.activations[-1]
        net = init(
            key, self.sizes, recipe.activation, output, draw, recipe.init_scale, recipe.dtype
        )
        return MLP(net.layers, self.threshold)

    def sums(self, knobs: Knobs, params: Params, x: Inputs) -> Sums:
        return propagate(params, x).weighted_sums[-1]

    def backward(
        self, knobs: Knobs, params: Params, batch: Batch, loss: Loss, key: PRNGKeyArray | None
    ) -> Gradient:
        return backward(params, batch, loss)


@dataclass(frozen=True)
class ModelArchitecture:
    """A user's model, without its parameters. Its gradient comes from autodiff.

    `sizes` is (inputs, outputs), `activations` holds only the output activation, and `units`
    estimates the values computed for a row. The leaves at `knob_paths` are not parameters, but
    float knobs that a module stores, which tracing has turned into arrays.
    """

    model: Model
    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    units: int
    skeleton: Skeleton
    knob_paths: tuple[str, ...] = ()

    @classmethod
    def of(cls, recipe: Recipe, inputs: int, arrays: Collection[str] = ()) -> "ModelArchitecture":
        """Trace the model, so that its mistakes show before any training.

        When a saved network is being loaded, `arrays` has the paths of its arrays.
        """
        model, skeletons = recipe.model, []
        assert model is not None

        def run(knobs: Knobs, key: PRNGKeyArray, x: Float[Array, " inputs"]) -> Any:
            tree = _init(model, knobs, key)
            skeletons.append(Skeleton.of(tree, arrays))
            params = skeletons[0].bare(_float_arrays(model, skeletons[0], tree, recipe.dtype))
            sums = [_apply(model, knobs, skeletons[0].whole(params), x, k) for k in (key, None)]
            return sums[0] + sums[1]

        row = jax.ShapeDtypeStruct((inputs,), recipe.dtype)
        key = jax.eval_shape(jax.random.key, 0)
        with fresh_traces():
            traced = jax.make_jaxpr(run)(abstract_knobs(recipe.knobs, recipe.dtype), key, row)
            knob_paths = _knob_paths(model, recipe.knobs, skeletons[0])
        if not arrays and has_batch_norm(traced):
            raise ValueError(
                f"the model {model.name!r} has batch normalization, but a Model's apply sees one "
                "row at a time, and keeps no running averages: write its step in a "
                "jaxnet.Experiment, or use layer normalization"
            )
        (outputs,) = traced.out_avals[0].shape
        output = get_activation(get_loss(recipe.loss).output)
        check_output(output, outputs)
        units = _count_units(traced.jaxpr)
        return cls(model, (inputs, outputs), (output,), units, skeletons[0], knob_paths)

    @property
    def takes_key(self) -> bool:
        return "key" in keywords_of(self.model.apply)

    def init_params(self, recipe: Recipe, key: PRNGKeyArray) -> Params:
        tree = _init(self.model, recipe.knobs, key)
        return self.skeleton.bare(_float_arrays(self.model, self.skeleton, tree, recipe.dtype))

    def sums(self, knobs: Knobs, params: Params, x: Inputs, keys: Array | None = None) -> Sums:
        apply = functools.partial(_apply, self.model, knobs, self.skeleton.whole(params))
        return jax.vmap(apply)(x, keys)

    def backward(
        self, knobs: Knobs, params: Params, batch: Batch, loss: Loss, key: PRNGKeyArray | None
    ) -> Gradient:
        keys = None
        if key is not None and batch.positions is not None:
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, batch.positions)
        z, pull_back = jax.vjp(lambda params: self.sums(knobs, params, batch.x, keys), params)
        return mean_loss(z, batch, loss), pull_back(last_delta(z, batch, loss))[0]


Architecture: TypeAlias = MLPArchitecture | ModelArchitecture


def abstract_knobs(knobs: Knobs, dtype: str) -> Knobs:
    """The knobs with each float replaced by its shape, so that one trace serves all values."""
    shapes: Knobs = jax.tree.map(lambda _: jax.ShapeDtypeStruct((), dtype), knobs)
    return shapes


def to_user_tree(architecture: Architecture, params: Params) -> PyTree:
    """The network in the user's form: non-array leaves restored, and knobs as Python floats."""
    arrays = zip(architecture.skeleton.paths, jax.tree.leaves(params), strict=True)
    return architecture.skeleton.whole(
        [
            # By way of text, so that 0.1 comes back as 0.1.
            float(str(np.asarray(array)))
            if path in architecture.knob_paths and not (array.shape or is_traced(array))
            else array
            for path, array in arrays
        ]
    )


def flatten(params: Params) -> Float[Array, " parameters"]:
    """All the parameters as one vector: for an MLP, each layer's weights and then its bias."""
    return jnp.concatenate([array.reshape(-1) for array in jax.tree.leaves(params)])


def _knob_paths(model: Model, knobs: Knobs, skeleton: Skeleton) -> tuple[str, ...]:
    """The paths of the leaves that are arrays only because the float knobs are traced."""
    if all(shape for _, shape in skeleton.shapes) or not jax.tree.leaves(knobs):
        return ()
    floats, arrays = jax.tree.map(lambda knob: 0.5 if is_traced(knob) else knob, knobs), set[str]()
    key = jax.eval_shape(jax.random.key, 0)
    jax.eval_shape(lambda key: arrays.update(NamedArrays.of(_init(model, floats, key))), key)
    return tuple(path for path in skeleton.paths if path not in arrays)


def _init(model: Model, knobs: Knobs, key: PRNGKeyArray) -> Any:
    with in_full_precision():
        return knobs.give("the model's init", model.init)(key)


def _float_arrays(model: Model, skeleton: Skeleton, tree: Any, dtype: str) -> list[Array]:
    who, arrays = f"the model's init {name_of(model.init)!r}", NamedArrays.of(tree)
    if not sum(array.size for array in arrays.values()):
        raise ValueError(f"{who} must give a pytree of arrays to train, and gave {tree!r}")
    for path, array in arrays.items():
        if not jnp.issubdtype(array.dtype, jnp.floating):
            raise TypeError(
                f"{who} gave {array.dtype} at {path or 'its root'}, but all its arrays are "
                "trained, and so must be floats: keep constants outside, and take randomness "
                "from apply's key. Other state, such as batch normalization's, needs a "
                "jaxnet.Experiment"
            )
    return [jnp.asarray(array, dtype) for array in skeleton.arrays(tree)]


def _apply(
    model: Model, knobs: Knobs, tree: Any, x: Float[Array, " inputs"], key: PRNGKeyArray | None
) -> Float[Array, " outputs"]:
    keyword = {"key": key} if "key" in keywords_of(model.apply) else {}
    measured = "when it is measured, with key=None, " * bool(keyword and key is None)
    role = f"{measured}the model's apply"
    with in_full_precision():
        z = knobs.give(role, model.apply, "key")(tree, x, **keyword)
    if not isinstance(z, jax.Array | np.ndarray) or z.ndim > 1:
        raise ValueError(
            f"the model's apply {name_of(model.apply)!r} gets one row of shape {x.shape}, and must "
            f"give one array of shape (outputs,), not {jax.tree.map(np.shape, z)}"
        )
    return jnp.asarray(z, x.dtype).reshape(-1)


def _count_units(jaxpr: Any) -> int:
    """Estimate the units: each makes about three values, and `jaxpr` applies the model twice."""
    shapes: Sequence[Any] = [v.aval.shape for each in jaxpr.eqns for v in each.outvars]
    return max(1, sum(math.prod(shape) for shape in shapes if len(shape) == 1) // 6)
