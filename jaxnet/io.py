"""Saving and loading networks, the results of sweeps, and table models."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from jaxnet.network.mlp import MLP
from jaxnet.storage import archive
from jaxnet.storage.archive import Archive
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.codec import Decoder, encode_network
from jaxnet.sweeps.functions import Functions, Missing, name_functions
from jaxnet.sweeps.results.result import SweepResult, on_device
from jaxnet.sweeps.single_runs import loss_again
from jaxnet.training.data.task import tasks_among
from jaxnet.training.knobs import MissingFunctionError


def save(path: PathLike, thing: Any) -> None:
    """Write an `MLP`, a sweep's result or a fitted table model. A failure leaves `path` as it was.

    The file is safetensors with JSON metadata, and holds no code. A pipe or a device is written to.
    """
    if isinstance(thing, MLP):
        names = name_functions(layer.activation for layer in thing.layers)
        activations, arrays = encode_network(thing, names)
        archive.write(path, Archive("network", {"activations": activations}, arrays))
    elif hasattr(thing, "to_archive"):
        archive.write(path, thing.to_archive())
    else:
        raise TypeError(
            "save(path, thing) takes an MLP, a sweep's result or a fitted table model, "
            f"not {type(thing).__name__}"
        )


def load(path: PathLike, functions: Functions = ()) -> Any:
    """Read what `save` wrote.

    Your own functions, models and tasks are saved by name. Give them again in `functions`, as a
    list or by those names. A result's tables open without them.
    """
    saved = archive.read(path)
    if saved.kind == "network":
        net = Decoder(functions).network(saved.metadata["activations"], saved.arrays)
        for layer in net.layers:
            if isinstance(layer.activation.fn, Missing):
                layer.activation.fn()
        return on_device(net)
    if saved.kind == "sweep":
        result = SweepResult.from_archive(saved, functions)
        if functions:
            _check_unchanged(result)
        return result
    if saved.kind == "table model":
        # Imported here, as it needs the tabular extra.
        from jaxnet import estimators

        return estimators.from_archive(saved)
    raise ValueError(f"{path} holds a {saved.kind}, not a network, a result or a table model")


def _check_unchanged(result: SweepResult) -> None:
    """A model or a task may have been edited since, and would then tell of other runs."""
    plan, losses = result.plan, result.runs["loss"].to_numpy()
    finite = np.flatnonzero(np.isfinite(losses))
    if not (plan.keep_nets and len(finite)):
        return
    recipe = result.recipe(row := int(finite[losses[finite].argmax()]))
    if (recipe.model or tasks_among(plan.datasets)) and recipe.dtype == "float32":
        with suppress(MissingFunctionError):
            now = loss_again(plan, result.numbers(row), result.net(row))
            if not math.isclose(now, losses[row], rel_tol=0.01, abs_tol=1e-5):
                warnings.warn(
                    f"these functions aren't those that the sweep had: row {row}'s loss was "
                    f"{losses[row]:.4g}, and they make it {now:.4g}",
                    stacklevel=3,
                )
