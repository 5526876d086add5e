"""What one run minimizes, and which of its weights may move."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from optax.tree_utils import tree_add

from jaxnet.checks import Numbers
from jaxnet.experiment.knobs import name_of
from jaxnet.experiment.tracing import depends_on, in_full_precision
from jaxnet.network.losses import Loss, get_loss
from jaxnet.training.architecture import (
    Architecture,
    Gradient,
    Inputs,
    ModelArchitecture,
    Params,
    Sums,
)
from jaxnet.training.data.batches import Chunks
from jaxnet.training.recipe import Recipe


class Objective(NamedTuple):
    """A run's loss, penalty and mask. `frozen` flags the arrays that training mustn't change."""

    recipe: Recipe
    architecture: Architecture
    mask: Bool[Numbers, " parameters"] | None = None
    frozen: tuple[bool, ...] = ()

    @classmethod
    def for_training(
        cls, recipe: Recipe, architecture: Architecture, mask: Bool[Numbers, " parameters"] | None
    ) -> "Objective":
        """Freeze arrays that hold knobs or get no gradient: weight decay would move them."""
        objective, skeleton = cls(recipe, architecture, mask), architecture.skeleton
        if not isinstance(architecture, ModelArchitecture):
            return objective

        def minimized(params: Params) -> Float[Array, ""]:
            x, keys = jnp.zeros((1, architecture.sizes[0]), recipe.dtype), jax.random.key(0)[None]
            total = architecture.sums(recipe.knobs, params, x, keys).sum()
            return total + objective.penalty(params) if recipe.penalty else total

        def gradient(slope: Float[Array, ""], flat: Float[Array, " parameters"]) -> Any:
            return jax.vjp(minimized, skeleton.unflatten(flat))[1](slope)

        kinds = (jax.ShapeDtypeStruct(shape, recipe.dtype) for shape in ((), (skeleton.size,)))
        paths = zip(skeleton.paths, depends_on(jax.make_jaxpr(gradient)(*kinds), [0]), strict=True)
        frozen = tuple(path in architecture.knob_paths or not moves for path, moves in paths)
        return objective._replace(frozen=frozen if any(frozen) else ())

    @property
    def loss(self) -> Loss:
        """The recipe's loss, with the knobs that it reads bound to its functions."""
        loss, give = loss_of(self.recipe, self.architecture), self.recipe.knobs.give
        if loss is not self.recipe.loss:
            return loss
        gradient = loss.gradient and give(f"the {loss.name} loss's gradient", loss.gradient)
        value = give(f"the {loss.name} loss's value", loss.value)
        return dataclasses.replace(loss, value=value, gradient=gradient)

    def init_params(self, key: PRNGKeyArray, start: Float[Numbers, " parameters"] | None) -> Params:
        """The run's initial parameters: random, or `start` if that is given."""
        architecture = self.architecture
        if start is None:
            return self.masked(architecture.init_params(self.recipe, key))
        net = architecture.skeleton.unflatten(start)
        if architecture.knob_paths:
            are_knobs = [path in architecture.knob_paths for path in architecture.skeleton.paths]
            net = _select(are_knobs, architecture.init_params(self.recipe, key), net)
        return self.masked(net)

    def sums(self, params: Params, x: Inputs) -> Sums:
        return self.architecture.sums(self.recipe.knobs, params, x)

    def outputs(self, sums: Sums) -> Sums:
        return jax.vmap(self.architecture.activations[-1].fn)(sums)

    def gradient(self, params: Params, rows: Chunks, key: PRNGKeyArray | None = None) -> Gradient:
        """The rows' mean loss, and the gradient of that plus the penalty."""
        backward = functools.partial(self.architecture.backward, self.recipe.knobs, params)
        value, gradient = rows.reduce(functools.partial(backward, loss=self.loss, key=key))
        if self.recipe.penalty is not None:
            gradient = tree_add(gradient, jax.grad(self.penalty)(params))
        zeros = jax.tree.map(jnp.zeros_like, gradient) if self.frozen else gradient
        return value, self.constrained(gradient, zeros)

    def penalty(self, params: Params) -> Float[Array, ""]:
        function = self.recipe.penalty
        assert function is not None
        with in_full_precision():
            value = self.recipe.knobs.give("the penalty", function)(self.whole(params))
        if value is None or jax.tree.leaves(jax.tree.map(jnp.size, value)) != [1]:
            raise ValueError(
                f"the penalty {name_of(function)!r} must give one number, not shapes "
                f"{jax.tree.map(jnp.shape, value)}: sum them"
            )
        return jnp.asarray(value, self.recipe.dtype).reshape(())

    def constrained(self, moved: Params, before: Params) -> Params:
        """`moved`, with frozen arrays restored from `before`, and masked weights zeroed."""
        return self.masked(_select(self.frozen, before, moved) if self.frozen else moved)

    def masked(self, params: Params) -> Params:
        if self.mask is None:
            return params
        mask = self.architecture.skeleton.unflatten(self.mask)
        return jax.tree.map(lambda keep, array: jnp.where(keep, array, 0), mask, params)

    def whole(self, params: Params) -> object:
        return self.architecture.skeleton.whole(params)


def _select(picks: Sequence[bool], picked: Params, others: Params) -> Params:
    choices = zip(picks, jax.tree.leaves(picked), jax.tree.leaves(others), strict=True)
    return jax.tree.unflatten(jax.tree.structure(others), (a if p else b for p, a, b in choices))


def loss_of(recipe: Recipe, architecture: Architecture) -> Loss:
    return get_loss(recipe.loss, architecture.activations[-1])
