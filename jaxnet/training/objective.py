"""What one run minimizes, and which of its weights may move."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from optax.tree_utils import tree_add

from jaxnet.checks import Numbers
from jaxnet.network.losses import Loss, get_loss
from jaxnet.training.architecture import Architecture, Gradient, Inputs, Sums, in_full_precision
from jaxnet.training.data.batches import Chunks
from jaxnet.training.knobs import name_of
from jaxnet.training.recipe import Recipe
from jaxnet.training.skeleton import Params


class Objective(NamedTuple):
    recipe: Recipe
    architecture: Architecture
    mask: Bool[Numbers, " parameters"] | None = None

    @property
    def loss(self) -> Loss:
        """With the knobs that it reads."""
        loss, give = loss_of(self.recipe, self.architecture), self.recipe.knobs.give
        if loss is not self.recipe.loss:
            return loss
        gradient = loss.gradient and give(f"the {loss.name} loss's gradient", loss.gradient)
        value = give(f"the {loss.name} loss's value", loss.value)
        return dataclasses.replace(loss, value=value, gradient=gradient)

    def first(self, key: PRNGKeyArray, start: Float[Numbers, " parameters"] | None) -> Params:
        """The network that the run begins with."""
        if start is None:
            return self.masked(self.architecture.first(self.recipe, key))
        return self.masked(self.architecture.skeleton.unflatten(start))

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
        return value, self.masked(gradient)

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

    def masked(self, params: Params) -> Params:
        if self.mask is None:
            return params
        mask = self.architecture.skeleton.unflatten(self.mask)
        return jax.tree.map(lambda keep, array: jnp.where(keep, array, 0), mask, params)

    def whole(self, params: Params) -> object:
        return self.architecture.skeleton.whole(params)


def loss_of(recipe: Recipe, architecture: Architecture) -> Loss:
    return get_loss(recipe.loss, architecture.activations[-1])
