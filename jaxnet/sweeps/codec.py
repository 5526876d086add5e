"""Networks and plans as JSON and arrays. Users' functions are stored by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

import jax
import numpy as np

from jaxnet.network.activations import Activation, get_activation
from jaxnet.network.losses import Loss
from jaxnet.network.mlp import MLP, Layer
from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.sweeps.folds import Fold
from jaxnet.sweeps.grid import is_code, name_of
from jaxnet.sweeps.plan import Plan
from jaxnet.training.dataset import Dataset
from jaxnet.training.recipe import FIELDS, Recipe

Functions: TypeAlias = Mapping[str, Any] | Iterable[Any]
Encoded: TypeAlias = tuple[Any, Arrays]

_USUAL_THRESHOLD = 0.5


class MissingFunctionError(ValueError):
    """Something needed a user's function that wasn't given to `load`."""


class Missing:
    """Stands for a user's function that wasn't given to `load`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arguments: Any) -> NoReturn:
        name = self.__name__
        raise MissingFunctionError(
            f"{name!r} is your own function, saved by name only: "
            f"give it again with jaxnet.load(path, functions={{{name!r}: ...}})"
        )


class Decoder:
    """Turns saved values back into Python's, finding users' functions by name."""

    def __init__(self, functions: Functions = ()) -> None:
        named = isinstance(functions, Mapping)
        self._known = dict(functions) if named else {name_of(code): code for code in functions}

    def value(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return tuple(map(self.value, saved))
        if not isinstance(saved, dict):
            return saved
        name = saved["name"]
        if name not in self._known:
            missing = Missing(name)
            if saved["code"] == "activation":
                self._known[name] = Activation(name, missing, missing)
            elif saved["code"] == "loss":
                self._known[name] = Loss(name, missing, missing, self.value(saved["output"]))
            else:
                self._known[name] = missing
        return self._known[name]

    def network(self, activations: list[Any], arrays: Arrays) -> MLP:
        return MLP(
            [
                Layer(arrays[f"{index}/weights"], arrays[f"{index}/bias"], self.value(activation))
                for index, activation in enumerate(activations)
            ],
            float(arrays.get("threshold", _USUAL_THRESHOLD)),
        )

    def plan(self, saved: dict[str, Any], arrays: Arrays) -> Plan:
        grid, data, options = saved["settings"], saved["data"], saved["options"]
        base = {field: self.value(value) for field, value in grid["recipe"].items()}
        fields = tuple(grid["fields"])
        settings = tuple(
            Recipe(**base | dict(zip(fields, self.value(values), strict=True)))
            for values in grid["values"]
        )
        stored = unnest("data", arrays)
        datasets = [_decode_dataset(i, each, stored) for i, each in enumerate(data["classes"])]
        count, folds = len(data["train"]), None
        if data["folds"]:
            folds = tuple(
                [
                    Fold(*(stored[f"folds/{index}/{fold}/{side}"] for side in Fold._fields))
                    for fold in range(data["folds"])
                ]
                for index in range(count)
            )
        start = saved["start"] and self.network(saved["start"], unnest("start", arrays))
        return Plan(
            fields=fields,
            settings=settings,
            names=self.value(data["names"]),
            datasets=tuple(datasets[index] for index in data["train"]),
            tests=data["test"] and tuple(datasets[index] for index in data["test"]),
            folds=folds,
            seeds=arrays["seeds/values"],
            start=start,
            tolerance=options["tolerance"],
            keep_best=options["keep_best"],
            keep_nets=options["keep_nets"],
            record={name: Missing(name) for name in options["record"]},
            record_at=self.value(options["record_at"]),
        )


def encode_value(value: Any, names: Mapping[Any, str]) -> Any:
    if isinstance(value, Activation) and value.is_built_in:
        return value.name
    if not is_code(value):
        return value
    name = names.get(value) or name_of(value)
    if isinstance(value, Loss):
        output = encode_value(get_activation(value.output), names)
        return {"code": "loss", "name": name, "output": output}
    return {"code": "activation" if isinstance(value, Activation) else "function", "name": name}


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
    """The plan in parts, so that a message can say in which one two plans differ."""
    names = plan.function_names

    def values(setting: Recipe, fields: Iterable[str]) -> list[Any]:
        return [encode_value(getattr(setting, field), names) for field in fields]

    settings = {
        "recipe": dict(zip(FIELDS, values(plan.settings[0], FIELDS), strict=True)),
        "fields": plan.fields,
        "values": [values(setting, plan.fields) for setting in plan.settings],
    }
    options = {
        "tolerance": plan.tolerance,
        "keep_best": plan.keep_best,
        "keep_nets": plan.keep_nets,
        "record": list(plan.record),
        "record_at": plan.record_at,
    }
    return {
        "settings": (settings, {}),
        "data": _encode_data(plan),
        "seeds": (None, {"values": plan.seeds_of(np.arange(len(plan.seeds)))}),
        "start": (None, {}) if plan.start is None else encode_network(plan.start, names),
        "options": (options, {}),
    }


def _encode_data(plan: Plan) -> Encoded:
    distinct = list(dict.fromkeys((*plan.datasets, *(plan.tests or ()))))
    places = {dataset: index for index, dataset in enumerate(distinct)}
    arrays: Arrays = {}
    for index, dataset in enumerate(distinct):
        parts = {"x": dataset.x, "y": dataset.y, "weights": dataset.weights}
        arrays |= nest(str(index), {k: np.asarray(v) for k, v in parts.items() if v is not None})
    for index, folds in enumerate(plan.folds or ()):
        for number, fold in enumerate(folds):
            arrays |= nest(f"folds/{index}/{number}", fold._asdict())
    metadata = {
        "names": plan.names and _encode_name(plan.names),
        "classes": [dataset.classes for dataset in distinct],
        "train": [places[dataset] for dataset in plan.datasets],
        "test": plan.tests and [places[dataset] for dataset in plan.tests],
        "folds": plan.folds and plan.shape[2],
    }
    return metadata, arrays


def _encode_name(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [_encode_name(part) for part in name]
    plain = name.item() if isinstance(name, np.generic) else name
    return plain if isinstance(plain, str | int | float | None) else str(plain)


def _decode_dataset(index: int, classes: int | None, arrays: Arrays) -> Dataset:
    x, y, weights = (arrays.get(f"{index}/{part}") for part in ("x", "y", "weights"))
    # What was saved in float64 must open whole, whether or not the switch is on now.
    with jax.enable_x64(True):
        return Dataset(x, y, weights, classes=classes)
