"""Using any optax optimizer in a recipe, including those that need special handling."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree
from optax.contrib import SAMState, ScheduleFreeState, schedule_free_eval_params

from jaxnet.experiment.knobs import Knobs, name_of
from jaxnet.training.architecture import Params

_USE_AN_EXPERIMENT = "To use it, write the step yourself, in a jaxnet.Experiment"


def make(
    function: Callable[..., Any], rate: float | Float[Array, ""], knobs: Knobs
) -> optax.GradientTransformation:
    """Build the user's optimizer, wrapped so that its errors name it and suggest a remedy."""
    who, made = f"the optimizer {name_of(function)!r}", knobs.give("the optimizer", function)(rate)
    if not isinstance(made, optax.GradientTransformation):
        raise TypeError(
            f"{who} gets the learning rate, and must give an optax.GradientTransformation"
        )

    def explained(part: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return part(*arguments)
            except Exception as error:
                raise TypeError(
                    f"{who} failed on a network and its gradient, which are all that a recipe "
                    "gives it. It may be one that needs more than gradients and plain weights, "
                    f"as optax.lbfgs and optax.lookahead do. {_USE_AN_EXPERIMENT}. It raised "
                    f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
                ) from error

        return call

    return optax.GradientTransformation(explained(made.init), explained(made.update))


def update(
    optimizer: optax.GradientTransformation, gradients: Params, state: PyTree, net: Params
) -> tuple[Params, PyTree]:
    def keeps_rate(node: Any) -> bool:
        return hasattr(node, "hyperparams")

    def with_this_rate(old: Any, new: Any) -> Any:
        return old._replace(hyperparams=new.hyperparams) if keeps_rate(old) else old

    given = state
    # `optax.inject_hyperparams` keeps the rate in its state, where a schedule wouldn't reach it.
    if any(map(keeps_rate, jax.tree.leaves(state, keeps_rate))):
        given = jax.tree.map(with_this_rate, state, optimizer.init(net), is_leaf=keeps_rate)
    updates, after = optimizer.update(gradients, given, net)
    # A loop's state must keep its types.
    return updates, jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state)


def strongly_typed(state: PyTree) -> PyTree:
    """Drop weak types, which would change after the first step and cause a recompilation."""
    return jax.tree.map(lambda array: jnp.asarray(array, array.dtype), state)


def evaluation_weights(state: PyTree, net: Params) -> Params:
    """The weights to evaluate: `net`, except under schedule-free and SAM optimizers."""
    for node in jax.tree.leaves(state, lambda node: type(node) in _EVALUATORS):
        if evaluator := _EVALUATORS.get(type(node)):
            try:
                net = evaluator(node, net)
            except ValueError as error:
                raise TypeError(
                    f"an optimizer with a {type(node).__name__} must train the whole network, or "
                    f"the weights to score can't be told. {_USE_AN_EXPERIMENT}"
                ) from error
    return net


def _before_ascent(state: SAMState, net: Params) -> Params:
    """Undo the ascent that sharpness-aware minimization makes between its real updates."""
    is_synced = state.steps_since_sync == 0
    return jax.tree.map(lambda now, then: jnp.where(is_synced, now, then), net, state.cache)


_EVALUATORS: dict[type, Callable[[Any, Params], Params]] = {
    ScheduleFreeState: schedule_free_eval_params,
    SAMState: _before_ascent,
}
