"""Networks and plans as JSON and arrays."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxnet.checks import has_x64
from jaxnet.engine.measures import solved
from jaxnet.network.activations import get_activation
from jaxnet.network.losses import get_loss
from jaxnet.network.mlp import MLP, Layer
from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.sweeps.folds import Fold
from jaxnet.sweeps.functions import Finder, Missing, encode_value, name_functions
from jaxnet.sweeps.plan import Plan
from jaxnet.training.architecture import MLPArchitecture, ModelArchitecture
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.task import Data, Task, tasks_among
from jaxnet.training.knobs import Knobs, MissingFunctionError
from jaxnet.training.recipe import Recipe
from jaxnet.training.skeleton import NamedArrays, Skeleton

Encoded: TypeAlias = tuple[Any, Arrays]

_USUAL_THRESHOLD = 0.5
_CONTAINERS: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple}


class Decoder(Finder):
    """Turns what was saved back into networks and plans."""

    def network(self, activations: list[Any], arrays: Arrays) -> MLP:
        return MLP(
            [
                Layer(arrays[f"{index}/weights"], arrays[f"{index}/bias"], self.value(activation))
                for index, activation in enumerate(activations)
            ],
            float(arrays.get("threshold", _USUAL_THRESHOLD)),
        )

    def plan(self, saved: dict[str, Any], arrays: Arrays) -> Plan:
        data, options, stored = saved["data"], saved["options"], unnest("data", arrays)
        datasets = [self._data(index, data, stored) for index in range(len(data["classes"]))]
        count, folds = len(data["train"]), None
        if data["folds"]:
            folds = tuple(
                [
                    Fold(*(stored[f"folds/{index}/{fold}/{side}"] for side in Fold._fields))
                    for fold in range(data["folds"])
                ]
                for index in range(count)
            )
        given = unnest("start", arrays)
        start, mask = (NamedArrays(unnest(name, given)) or None for name in ("arrays", "mask"))
        until = options.get("until")
        plan = Plan(
            fields=tuple(saved["settings"]["fields"]),
            settings=self._settings(saved["settings"]),
            names=self.value(data["names"]),
            datasets=tuple(datasets[index] for index in data["train"]),
            tests=data["test"] and tuple(datasets[index] for index in data["test"]),
            folds=folds,
            seeds=arrays["seeds/values"],
            start=self.network(saved["start"], given) if saved["start"] else start,
            mask=mask,
            tolerance=options["tolerance"],
            keep_best=options["keep_best"],
            keep_nets=options["keep_nets"],
            record={name: Missing(name) for name in options["record"]},
            record_at=self.value(options["record_at"]),
            until=solved if until == "solved" else self.value(until),
        )
        for each in saved.get("architectures", ()):
            if architecture := _decode_architecture(each, plan):
                plan.architectures[each["setting"], each["dataset"]] = architecture
        return plan

    def _settings(self, grid: dict[str, Any]) -> tuple[Recipe, ...]:
        base = vars(Recipe()) | {name: self.value(each) for name, each in grid["recipe"].items()}
        knobs = dict(base.pop("knobs"))

        def setting(values: list[Any]) -> Recipe:
            own = base | knobs | dict(zip(grid["fields"], self.value(values), strict=True))
            return Recipe(knobs=Knobs({name: own.pop(name) for name in knobs}), **own)

        return tuple(map(setting, grid["values"]))

    def _data(self, index: int, saved: dict[str, Any], arrays: Arrays) -> Data:
        classes = saved["classes"][index]
        if task := saved.get("tasks", {}).get(str(index)):
            draw, setup = (task[part] and self.part(part, task[part]) for part in ("draw", "setup"))
            return Task(draw, task["rows"], fresh=task["fresh"], setup=setup, classes=classes)
        x, y, weights = (arrays.get(f"{index}/{part}") for part in ("x", "y", "weights"))
        # What was saved in float64 must open whole, whether or not the switch is on now.
        with jax.enable_x64(True):
            return Dataset(x, y, weights, classes=classes)


def encode_network(net: MLP, names: Mapping[Any, str]) -> Encoded:
    arrays = {
        f"{index}/{part}": np.asarray(getattr(layer, part))
        for index, layer in enumerate(net.layers)
        for part in ("weights", "bias")
    }
    if net.threshold != _USUAL_THRESHOLD:
        arrays["threshold"] = np.array(net.threshold)
    return [encode_value(layer.activation, names) for layer in net.layers], arrays


def encode_plan(plan: Plan) -> dict[str, Encoded]:
    """The plan in parts, so that a message can say in which one two plans differ.

    Checkpoints hold a digest of each part, so what a plan doesn't use must leave no mark in it.
    """
    names = plan.function_names

    def values(setting: Recipe, fields: Iterable[str]) -> list[Any]:
        return [encode_value(setting.value_of(field), names) for field in fields]

    settings = {
        "recipe": {name: encode_value(v, names) for name, v in plan.settings[0].in_use.items()},
        "fields": plan.fields,
        "values": [values(setting, plan.fields) for setting in plan.settings],
    }
    options: dict[str, Any] = {
        "tolerance": plan.tolerance,
        "keep_best": plan.keep_best,
        "keep_nets": plan.keep_nets,
        "record": list(plan.record),
        "record_at": plan.record_at,
    }
    if plan.until:
        options["until"] = "solved" if plan.until is solved else encode_value(plan.until, names)
    layers, start = None, nest("arrays", plan.start if isinstance(plan.start, dict) else {})
    if isinstance(plan.start, MLP):
        layers, start = encode_network(plan.start, names)
    return {
        "settings": (settings, {}),
        "data": _encode_data(plan),
        "seeds": (None, {"values": plan.seeds_of(np.arange(len(plan.seeds)))}),
        "start": (layers, start | nest("mask", plan.mask or {})),
        "options": (options, {}),
    }


def encode_architectures(plan: Plan) -> list[dict[str, Any]]:
    """Those that only a user's function could tell again, so that networks open without it."""
    saved = []
    for (setting, dataset), net in plan.architectures.items():
        entry: dict[str, Any] = {"setting": setting, "dataset": dataset, "sizes": net.sizes}
        if isinstance(net, ModelArchitecture):
            zeros = np.broadcast_to(0.0, net.skeleton.size)
            tree = _encode_tree(net.skeleton.whole(net.skeleton.unflatten(zeros)))
            saved.append(entry | {"units": net.units, "shapes": net.skeleton.shapes, "tree": tree})
        elif isinstance(plan.datasets[dataset], Task):
            saved.append(entry)
    return saved


def _decode_architecture(saved: dict[str, Any], plan: Plan) -> Any:
    recipe, sizes = plan.as_trained(plan.settings[saved["setting"]]), tuple(saved["sizes"])
    if recipe.model is None:
        if isinstance(plan.start, MLP):
            return MLPArchitecture.of_start(recipe, plan.start)
        return MLPArchitecture.of(recipe, sizes[0], sizes[-1])
    try:
        with jax.enable_x64(has_x64() or recipe.dtype == "float64"):
            architecture = ModelArchitecture.of(recipe, sizes[0])
    except MissingFunctionError:
        if (tree := _decode_tree(saved["tree"])) is None:
            return None
        output = get_activation(get_loss(recipe.loss).output)
        return ModelArchitecture(recipe.model, sizes, (output,), saved["units"], Skeleton.of(tree))
    shapes = {path: tuple(shape) for path, shape in saved["shapes"]}
    if dict(architecture.skeleton.shapes) != shapes:
        raise ValueError(
            f"the model {recipe.model.name!r} now has the arrays "
            f"{dict(architecture.skeleton.shapes)}, but the saved networks have {shapes}"
        )
    return architecture


def _encode_tree(tree: Any) -> Any:
    """Of plain containers and arrays. Anything else is None, and takes its model to rebuild."""
    kind = type(tree).__name__
    if isinstance(tree, np.ndarray):
        return {"array": tree.shape}
    if type(tree) is not _CONTAINERS.get(kind):
        return None
    if isinstance(tree, dict):
        plain = all(isinstance(key, str | int) for key in tree)
        return {kind: [[k, _encode_tree(v)] for k, v in tree.items()]} if plain else None
    return {kind: list(enumerate(map(_encode_tree, tree)))}


def _decode_tree(saved: Any) -> Any:
    if saved is None:
        return None
    ((kind, content),) = saved.items()
    if kind == "array":
        return np.broadcast_to(0.0, content)
    items = {key: _decode_tree(each) for key, each in content}
    if any(item is None for item in items.values()):
        return None
    return items if kind == "dict" else _CONTAINERS[kind](items.values())


def _encode_data(plan: Plan) -> Encoded:
    distinct = list(dict.fromkeys((*plan.datasets, *(plan.tests or ()))))
    places = {dataset: index for index, dataset in enumerate(distinct)}
    arrays: Arrays = {}
    for index, data in enumerate(distinct):
        if isinstance(data, Dataset):
            parts = {"x": data.x, "y": data.y, "weights": data.weights}
            arrays |= nest(
                str(index), {k: np.asarray(v) for k, v in parts.items() if v is not None}
            )
    for index, folds in enumerate(plan.folds or ()):
        for number, fold in enumerate(folds):
            arrays |= nest(f"folds/{index}/{number}", fold._asdict())
    metadata: dict[str, Any] = {
        "names": plan.names and _encode_name(plan.names),
        "classes": [dataset.classes for dataset in distinct],
        "train": [places[dataset] for dataset in plan.datasets],
        "test": plan.tests and [places[dataset] for dataset in plan.tests],
        "folds": plan.folds and plan.shape[2],
    }
    if tasks := tasks_among(distinct):
        draws, setups = (
            name_functions(t.draw for t in tasks),
            name_functions(t.setup for t in tasks),
        )
        metadata["tasks"] = {
            str(places[task]): {
                "draw": draws[task.draw],
                "setup": setups.get(task.setup),
                "rows": task.rows,
                "fresh": task.fresh,
            }
            for task in tasks
        }
    return metadata, arrays


def _encode_name(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [_encode_name(part) for part in name]
    plain = name.item() if isinstance(name, np.generic) else name
    return plain if isinstance(plain, str | int | float | None) else str(plain)
