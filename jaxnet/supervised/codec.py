"""Networks and plans as JSON and arrays."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxnet import __version__
from jaxnet.checks import has_x64
from jaxnet.experiment.knobs import Knobs, MissingFunctionError
from jaxnet.experiment.numbers import solved
from jaxnet.experiment.skeleton import NamedArrays, Skeleton
from jaxnet.network.activations import get_activation
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.mlp import MLP, Layer
from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.supervised.folds import Fold
from jaxnet.supervised.functions import RecipeEncoder, RecipeFinder
from jaxnet.supervised.plan import RecipePlan
from jaxnet.sweeps.functions import Missing, name_functions
from jaxnet.sweeps.plan import Encoded
from jaxnet.sweeps.trees import describe_tree, rebuild_tree
from jaxnet.training.architecture import MLPArchitecture, ModelArchitecture
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.task import Data, Task, tasks_among
from jaxnet.training.recipe import Recipe

# The digest of a trace holds only under the code that made the trace.
_TRACED_BY = f"jaxnet {__version__}, JAX {jax.__version__}"


class Decoder(RecipeFinder):
    """Turns what was saved back into networks and plans."""

    def network(self, activations: list[Any], arrays: Arrays) -> MLP:
        return MLP(
            [
                Layer(arrays[f"{index}/weights"], arrays[f"{index}/bias"], self.value(activation))
                for index, activation in enumerate(activations)
            ],
            float(arrays.get("threshold", Loss.threshold)),
        )

    def plan(self, saved: dict[str, Any], arrays: Arrays) -> RecipePlan:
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
        self.thresholds = saved["thresholds"]
        plan = RecipePlan(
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
            directions=saved["directions"],
            saved_loss_knobs=tuple(saved["loss_knobs"]),
        )
        for each in saved["architectures"]:
            if architecture := _decode_architecture(each, plan):
                plan.architectures[each["setting"], each["dataset"]] = architecture
        for setting, dataset, known in saved["digests"].get(_TRACED_BY, ()):
            plan.digests[setting, dataset] = known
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
    if net.threshold != Loss.threshold:
        arrays["threshold"] = np.array(net.threshold)
    return [RecipeEncoder(names).value(layer.activation) for layer in net.layers], arrays


def encode_plan(plan: RecipePlan) -> dict[str, Encoded]:
    names, encoder = plan.function_names, RecipeEncoder(plan.function_names)

    def values(setting: Recipe, fields: Iterable[str]) -> list[Any]:
        return [encoder.value(setting.value_of(field)) for field in fields]

    settings = {
        "recipe": {name: encoder.value(v) for name, v in plan.settings[0].in_use.items()},
        "fields": plan.fields,
        "values": [values(setting, plan.fields) for setting in plan.settings],
    }
    options: dict[str, Any] = {
        "tolerance": plan.tolerance,
        "keep_best": plan.keep_best,
        "keep_nets": plan.keep_nets,
        "record": list(plan.record),
        **plan.encode_options(encoder),
    }
    layers, start = None, nest("arrays", plan.start if isinstance(plan.start, dict) else {})
    if isinstance(plan.start, MLP):
        layers, start = encode_network(plan.start, names)
    return {
        "settings": (settings, {}),
        "data": _encode_data(plan),
        "seeds": plan.encode_seeds(),
        "start": (layers, start | nest("mask", plan.mask or {})),
        "options": (options, {}),
    }


def encode_extras(plan: RecipePlan) -> dict[str, Encoded]:
    """What a saved result has beyond the parts that a checkpoint is matched by."""
    digests = [[*key, known] for key, known in plan.digests.items() if known]
    return {
        "architectures": (_encode_architectures(plan), {}),
        "thresholds": (plan.thresholds, {}),
        "loss_knobs": (plan.loss_knobs, {}),
        "digests": ({_TRACED_BY: digests}, {}),
    }


def _encode_architectures(plan: RecipePlan) -> list[dict[str, Any]]:
    """The shapes that come from a user's function, so that networks open without it."""
    saved = []
    for (setting, dataset), net in plan.architectures.items():
        entry: dict[str, Any] = {"setting": setting, "dataset": dataset, "sizes": net.sizes}
        if isinstance(net, ModelArchitecture):
            zeros = net.skeleton.unflatten(np.broadcast_to(0.0, net.skeleton.size))
            tree = describe_tree(zeros) if net.skeleton.is_plain else None
            saved.append(entry | {"units": net.units, "shapes": net.skeleton.shapes, "tree": tree})
        elif isinstance(plan.datasets[dataset], Task):
            saved.append(entry)
    return saved


def _decode_architecture(saved: dict[str, Any], plan: RecipePlan) -> Any:
    recipe, sizes = plan.as_trained(plan.settings[saved["setting"]]), tuple(saved["sizes"])
    if recipe.model is None:
        if isinstance(plan.start, MLP):
            return MLPArchitecture.of_start(recipe, plan.start)
        return MLPArchitecture.of(recipe, sizes[0], sizes[-1])
    shapes = {path: tuple(shape) for path, shape in saved["shapes"]}
    try:
        with jax.enable_x64(has_x64() or recipe.dtype == "float64"):
            architecture = ModelArchitecture.of(recipe, sizes[0], arrays=shapes)
    except MissingFunctionError:
        if saved["tree"] is None:
            return None
        skeleton = Skeleton.of(rebuild_tree(saved["tree"], lambda kind: kind))
        output = get_activation(get_loss(recipe.loss).output)
        return ModelArchitecture(recipe.model, sizes, (output,), saved["units"], skeleton)
    if dict(architecture.skeleton.shapes) != shapes:
        raise ValueError(
            f"the model {recipe.model.name!r} now has the arrays "
            f"{dict(architecture.skeleton.shapes)}, but the saved networks have {shapes}"
        )
    return architecture


def _encode_data(plan: RecipePlan) -> Encoded:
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
