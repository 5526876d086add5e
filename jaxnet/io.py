"""Saving and loading networks, the results of sweeps, and table models."""

from typing import Any

from jaxnet.experiment.skeleton import on_device
from jaxnet.network.mlp import MLP
from jaxnet.storage import archive
from jaxnet.storage.archive import Archive
from jaxnet.storage.atomic import PathLike
from jaxnet.supervised.codec import Decoder, encode_network
from jaxnet.supervised.result import RecipeResult
from jaxnet.sweeps.experiments.result import ExperimentResult
from jaxnet.sweeps.functions import Functions, Missing, name_functions


def save(path: PathLike, thing: Any) -> None:
    """Write an `MLP`, a sweep's result or a fitted table model. A failure leaves `path` as it was.

    The file is safetensors with JSON metadata, and holds no code. `path` may be a pipe.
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

    Your own functions, models, tasks and experiments are saved by name. Give them again in
    `functions`, as a list or by those names. A result's tables open without them.
    """
    saved = archive.read(path)
    if saved.kind == "network":
        net = Decoder(functions).network(saved.metadata["activations"], saved.arrays)
        for layer in net.layers:
            if isinstance(layer.activation.fn, Missing):
                layer.activation.fn()  # Raises an error that names the missing function.
        return on_device(net)
    for result in (RecipeResult, ExperimentResult):
        if saved.kind == result.kind:
            return result.from_archive(saved, functions)
    if saved.kind == "table model":
        # Imported here, as it needs the tabular extra.
        from jaxnet import estimators

        return estimators.from_archive(saved)
    raise ValueError(f"{path} holds a {saved.kind}, not a network, a result or a table model")
