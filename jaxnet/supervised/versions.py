"""Checking that users' functions still compute what they did in a sweep, before they run again."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import jax

from jaxnet.checks import has_x64
from jaxnet.experiment.knobs import MissingFunctionError, name_of
from jaxnet.experiment.tracing import Trace
from jaxnet.supervised.plan import RecipePlan
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.task import Task, tasks_among
from jaxnet.training.fingerprints import trace_of_network, trace_of_task, trace_of_user_code
from jaxnet.training.recipe import Recipe

# What a digest can be of: a run's outputs, its training rows, its held-out rows, or all learning.
NETWORK, ROWS, TEST_ROWS, LEARNING = ROLES = "network", "rows", "test rows", "learning"


class ChangedFunctionError(MissingFunctionError):
    """The function that a sweep had is gone, as it now computes something else."""


def note_version(
    user_code: Trace | None, recipe: Recipe, architecture: Architecture
) -> dict[str, str]:
    """The digests to keep, by role, other than those of the rows."""
    if user_code is None:
        return {}
    digests = {NETWORK: trace_of_network(recipe, architecture).digest, LEARNING: user_code.digest}
    return digests | {"x64": str(has_x64())}


def check_unchanged(plan: RecipePlan, setting: int, dataset: int, *roles: str) -> str:
    """Raise if a function in these roles has changed. Gives the first role's digest, if any."""
    recipe, known = (
        plan.settings[setting],
        plan.digests.setdefault(plan.key_of(setting, dataset), {}),
    )
    architecture, digests = plan.architecture(setting, dataset), []
    train = plan.datasets[dataset]
    test = plan.tests[dataset] if plan.tests else train if plan.folds else None
    for role in roles:
        trace: Trace | None = None
        functions = _network_functions(recipe, architecture)
        # The switch changes a trace, though the functions are the same.
        with jax.enable_x64(known.setdefault("x64", str(has_x64())) == "True"):
            if role == NETWORK and functions:
                trace = trace_of_network(recipe, architecture)
            elif role == LEARNING:
                functions = [f for f in recipe.functions if f not in functions] or functions
                # A task that only the held-out rows need may be missing.
                with suppress(MissingFunctionError):
                    trace = trace_of_user_code(
                        recipe.replace(epochs=0), architecture, tasks_among([train, test])
                    )
            elif isinstance(task := {ROWS: train, TEST_ROWS: test}.get(role), Task):
                trace, functions = trace_of_task(task, recipe, architecture), task.functions
        if trace and known.setdefault(role, trace.digest) != trace.digest:
            raise ChangedFunctionError(_explain(functions))
        digests.append(trace.digest if trace else "")
    return digests[0]


def warn_of_changes(plan: RecipePlan) -> None:
    """Warn if the functions given to `load` aren't the sweep's, and accept them from now on."""
    checked = set()
    for (setting, dataset), known in plan.digests.items():
        for role in (role for role in ROLES if role in known and known[role] not in checked):
            checked.add(known[role])
            try:
                check_unchanged(plan, setting, dataset, role)
            except ChangedFunctionError as error:
                warnings.warn(
                    f"these functions aren't those that the sweep had: {error}", stacklevel=4
                )
                plan.digests.clear()
                return
            except MissingFunctionError:
                continue


def _network_functions(recipe: Recipe, architecture: Architecture) -> list[Callable[..., Any]]:
    own = [each.fn for each in dict.fromkeys(architecture.activations) if not each.is_built_in]
    return [recipe.model.apply, *own] if recipe.model else own


def _explain(functions: Iterable[Callable[..., Any]]) -> str:
    def with_variables(function: Callable[..., Any]) -> str:
        read: dict[str, Any] = {}
        if inspect.isfunction(function):
            variables = inspect.getclosurevars(function)
            read = {**variables.globals, **variables.nonlocals}
        names = [name for name, value in read.items() if not inspect.ismodule(value)]
        return repr(name_of(function)) + (f" (which reads {', '.join(names)})" if names else "")

    return (
        f"your function {' or '.join(map(with_variables, functions))} has changed since the sweep, "
        "and would tell of other runs: put back its code and the variables that it reads, or sweep "
        "again"
    )
