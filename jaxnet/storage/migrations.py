"""Upgrades files saved in older formats, so that no other code need know of them."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Contents: TypeAlias = tuple[dict[str, Any], dict[str, NDArray[Any]]]


def migrate(kind: str, contents: Contents, version: int) -> Contents:
    """Apply, in order, each migration of this `kind` of file that is newer than `version`."""
    for (changed, since), migration in _MIGRATIONS.items():
        if changed == kind and since > version:
            contents = migration(*contents)
    return contents


def _table_model_to_2(old: dict[str, Any], numbered: dict[str, NDArray[Any]]) -> Contents:
    """Format 1 numbered the arrays, and pointed to each from the JSON as {"array": number}."""
    arrays: dict[str, NDArray[Any]] = {}
    unbounded = np.array([-np.inf, np.inf])

    def moved(place: str, record: dict[str, Any] | None) -> dict[str, Any] | None:
        """Move the record's arrays to `arrays`, under `place`, and return its other fields."""
        if record is None:
            return None
        pointers = {name: value for name, value in record.items() if isinstance(value, dict)}
        arrays.update({f"{place}/{name}": numbered[p["array"]] for name, p in pointers.items()})
        return {name: value for name, value in record.items() if name not in pointers}

    def predictor(place: str, network: dict[str, Any], classifies: bool) -> dict[str, Any]:
        layers = zip(network["weights"], network["biases"], strict=True)
        for index, (weights, bias) in enumerate(layers):
            moved(f"{place}/network/{index}", {"weights": weights, "bias": bias})
        hidden = ["silu"] * (len(network["biases"]) - 1)
        last = "softmax" if classifies else "linear"
        return {"network": [*hidden, last], "bins": None, "plain": False, "logarithmic": False}

    def member(place: str, saved: dict[str, Any]) -> dict[str, Any]:
        arrays[f"{place}/support"] = unbounded
        moved(place, {"shares": saved["shares"]})
        predictors = [
            predictor(f"{place}/predictors/{index}", network, saved["classifies"])
            for index, network in enumerate(saved["networks"])
        ]
        return {"encoder": moved(f"{place}/encoder", saved["encoder"]), "predictors": predictors}

    classes, calibration = old["classes"], None
    if classes is None:
        arrays["calibration/support"] = unbounded
        conformal = moved("calibration/conformal", old["calibration"])
        calibration = {"conformal": conformal, "noise": None, "drift": None, "logarithmic": False}
    else:
        labels = numbered[classes["array"]] if "array" in classes else np.array(classes["items"])
        dtype = "|O" if classes.get("are_objects") else labels.dtype.str
        classes = {"labels": classes.get("items") or labels.tolist(), "dtype": dtype}
    arrays["importances"] = numbered[old["importances"]["array"]]
    conventions = {name: old.get(name) for name in ("date_order", "decimal")}
    new = {
        "schema": old["schema"] | conventions | {"units": old.get("units") or {}},
        "members": [member(f"members/{k}", each) for k, each in enumerate(old["members"])],
        "classes": classes,
        "calibration": calibration,
        "experience": moved("experience", old["experience"] | {"time": None}),
        "imputer": moved("imputer", old.get("filler")),
    }
    return new | {name: old[name] for name in ("settings", "cv_score", "has_names")}, arrays


def _checkpoint_to_2(fingerprint: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Contents:
    """Mark as unknown the digests that a format 1 checkpoint lacks, or computed differently."""
    fingerprint.pop("what your own functions compute", None)
    unknown = ["JAX's random settings", "the code or variables of your own functions"]
    return dict.fromkeys(unknown) | fingerprint, arrays


def _checkpoint_to_3(fingerprint: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Contents:
    """Format 2 had no digest of a loss's threshold."""
    return fingerprint | {"the threshold of its loss": None}, _rename_runs(arrays)


def _sweep_to_3(old: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Contents:
    """In format 2, a model's tree had null for any node but a dict, list or tuple, and no types."""

    def typed(tree: Any) -> Any:
        if tree is None or "array" in tree:
            return tree and tree | {"dtype": "float32"}
        ((kind, items),) = tree.items()
        items = [[key, typed(each)] for key, each in items]
        return None if any(each is None for _, each in items) else {kind: items}

    architectures = [
        each | {"tree": typed(each.get("tree"))} for each in old.get("architectures", ())
    ]
    new = {"architectures": architectures, "directions": {}, "thresholds": {}, "digests": {}}
    new |= {"added": [], "loss_knobs": []}
    return old | new, _rename_runs(arrays)


def _rename_runs(old: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Rename the arrays, and add each scalar record's column where format 1 had only its curve."""
    names = {"parameters": "states", "epochs": "steps"}
    arrays = {names.get(name, name): array for name, array in old.items()}
    for name, curve in old.items():
        record = name.removeprefix("columns/curve/")
        is_score = record in ("loss", "accuracy", "test_loss", "test_accuracy")
        if record != name and not is_score and curve.ndim == 2:
            values = old.get(f"columns/record/{record}", np.full(len(curve), np.nan, curve.dtype))
            values = values.copy()
            # A run's reported value is the one recorded at the same step as its reported loss.
            runs, places = np.nonzero(old["columns/curve/loss"] == old["columns/loss"][:, None])
            lacking = np.isnan(values[runs])
            values[runs[lacking]] = curve[runs[lacking], places[lacking]]
            arrays[f"columns/record/{record}"] = values
    return arrays


def _table_model_to_3(old: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Contents:
    """Format 2 had one ensemble at the top, and a `hindcast` for times before the last."""
    past, ensembles = old.get("hindcast"), []
    renames = {
        "^(members|calibration)/": r"ensembles/0/\1/",
        "^hindcast/": "ensembles/1/",
        "^experience/": "training_range/",
        "/network/": "/net/",
        "/bins/": "/embedding/bins/",
        "/embedding$": "/embedding/weights",
    }
    for pattern, new in renames.items():
        arrays = {re.sub(pattern, new, name): array for name, array in arrays.items()}
    for index, saved in enumerate(filter(None, (old, past))):
        members, calibration = saved["members"], saved["calibration"]
        for member in filter(None, [*members, calibration and calibration["noise"]]):
            for predictor in member["predictors"]:
                predictor["net"], bins = predictor.pop("network"), predictor.pop("bins")
                predictor["embedding"] = None if bins is None else {"bins": bins}
        if calibration:
            unbounded = np.array([-np.inf, np.inf])
            arrays.setdefault(f"ensembles/{index}/calibration/tolerated", unbounded)
        parts = {"members": members, "calibration": calibration, "cv_score": saved.get("cv_score")}
        ensembles.append(parts | {"scope": None, "title": ""})
    if past:
        ensembles[0]["scope"] = {"number": past["number"], "end": past["end"], "key": []}
        arrays["ensembles/0/scope/series"] = np.empty(0, np.int64)
        arrays["ensembles/0/scope/ends"] = np.empty(0)
    arrays["training_range/closed"] = np.zeros(len(old["experience"]["labels"]), bool)
    arrays["training_range/levels"] = np.empty((len(arrays["training_range/low"]), 0))
    kept = ("schema", "settings", "classes", "imputer", "cv_score", "has_names")
    new_parts = {"ensembles": ensembles, "training_range": old["experience"]}
    return {name: old[name] for name in kept} | new_parts, arrays


# By the kind of file and the format that changed it, oldest first.
_MIGRATIONS: dict[tuple[str, int], Callable[..., Contents]] = {
    ("table model", 2): _table_model_to_2,
    ("checkpoint", 2): _checkpoint_to_2,
    ("checkpoint", 3): _checkpoint_to_3,
    ("sweep", 3): _sweep_to_3,
    ("table model", 3): _table_model_to_3,
}
