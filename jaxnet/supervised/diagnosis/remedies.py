"""The changes to a recipe that might cure each cause, likeliest first."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from jaxnet.experiment.knobs import keywords_of
from jaxnet.training.recipe import MLP_FIELDS, Recipe

Changes: TypeAlias = dict[str, Any]

RESCALE = "rescale the data"
_USUAL_STEPS = 1000
_FEWEST_UNITS = 8


class Patient(NamedTuple):
    """What remedies are worked out from, for the runs of one setting that share a cause."""

    recipe: Recipe
    steps_per_epoch: int
    rescales: bool
    has_start: bool
    has_mask: bool
    keeps_best: bool
    best_epoch: float


class Remedy(NamedTuple):
    changes: Changes
    reason: str


Treatment: TypeAlias = Callable[[Patient], Iterator[Remedy]]


def remedies_for(cause: str, patient: Patient) -> Iterator[Remedy]:
    """Those that suit the cause. Each changes something that the sweep would heed.

    Each also repairs any other glaring fault, which would keep it from working.
    """
    repairs = {} if cause == "overfitting" else _heeded(_repairs(patient), patient)
    own = _effective(_TREATMENTS[cause], patient)
    rescaling = [Remedy({}, RESCALE)] if patient.rescales else []
    # These causes are there at any scale, so rescaling alone won't do.
    order = (own, rescaling) if cause in ("underpowered", "symmetric") else (rescaling, own)
    seen: list[Changes] = []
    for changes, reason in itertools.chain(*order):
        if (whole := changes | repairs | changes) not in seen:
            seen.append(whole)
            yield Remedy(whole, reason if whole == changes else f"{reason}, and mend the rest too")


def other_remedies(cause: str, patient: Patient) -> list[Remedy]:
    """What is left to try when a cause's own remedies have failed."""
    if cause == "overfitting":
        return []
    own = [remedy.changes for remedy in remedies_for(cause, patient)]
    return [each for each in remedies_for("unknown", patient) if each.changes not in own]


def is_cramped(patient: Patient) -> bool:
    """Whether a narrow network has had the usual time, at a usual rate.

    Its loss often goes on falling, towards a level that solves nothing.
    """
    has_had_time = patient.recipe.epochs >= _usual_epochs(patient)
    return has_had_time and any(_enough_units(patient)) and not any(_brisk_rate(patient))


def _effective(treatments: Iterable[Treatment], patient: Patient) -> Iterator[Remedy]:
    for treatment in treatments:
        for proposed, reason in treatment(patient):
            if changes := _heeded(proposed, patient):
                yield Remedy(changes, reason)


def _heeded(changes: Changes, patient: Patient) -> Changes:
    return {
        field: value
        for field, value in changes.items()
        if patient.recipe.value_of(field) != value and not _is_fixed(field, patient)
    }


def _is_fixed(field: str, patient: Patient) -> bool:
    """Whether the sweep would ignore or refuse another value."""
    recipe, value = patient.recipe, patient.recipe.value_of(field)
    if field in MLP_FIELDS and (patient.has_start or recipe.model):
        return True
    reads_knobs = callable(value) and not keywords_of(value).keys().isdisjoint(recipe.knobs)
    return reads_knobs or (field == "hidden" and patient.has_mask)


def _repairs(patient: Patient) -> Changes:
    """Usual values for the fields that are so far from them that hardly any task is learnt."""
    recipe, usual = patient.recipe, _usual_rate(patient.recipe)
    changes: Changes = {}
    if not usual / 50 < recipe.learning_rate < usual * 20:
        changes["learning_rate"] = usual
    if not 0.01 < recipe.init_scale < 10:
        changes["init_scale"] = 1.0
    if recipe.epochs * patient.steps_per_epoch < _USUAL_STEPS / 20:
        changes["epochs"] = _usual_epochs(patient)
    if recipe.optimizer == "sgd" and (recipe.clip_norm or 1) < 0.01:
        changes["clip_norm"] = None
    return changes


def _usual_epochs(patient: Patient) -> int:
    return math.ceil(_rounded(_USUAL_STEPS / patient.steps_per_epoch))


def _usual_rate(recipe: Recipe) -> float:
    """One at which most networks of this width learn. For others' optimizers we know of none."""
    if callable(recipe.optimizer):
        return recipe.learning_rate or 0.01
    narrowness = 16 / max((16, *recipe.hidden))
    if recipe.optimizer == "adam":
        return _rounded(0.03 * narrowness)
    rate = 0.1 if recipe.loss == "mse" else 0.5
    return _rounded(rate * math.sqrt(narrowness) * (1 - recipe.momentum))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _lower_rate(patient: Patient) -> Iterator[Remedy]:
    usual = _usual_rate(patient.recipe)
    first = min(patient.recipe.learning_rate / 4, usual) or usual
    for lower in (first, first / 4, first / 30):
        yield Remedy({"learning_rate": _rounded(lower)}, "take smaller steps")


def _higher_rate(patient: Patient) -> Iterator[Remedy]:
    rate = patient.recipe.learning_rate or _usual_rate(patient.recipe)
    for factor in (3, 30) if callable(patient.recipe.optimizer) else (3,):
        yield Remedy({"learning_rate": _rounded(factor * rate)}, "take larger steps")


def _tame_rate(patient: Patient) -> Iterator[Remedy]:
    if patient.recipe.learning_rate > 5 * _usual_rate(patient.recipe):
        yield from _lower_rate(patient)


def _brisk_rate(patient: Patient) -> Iterator[Remedy]:
    if patient.recipe.learning_rate < (usual := _usual_rate(patient.recipe)) / 5:
        yield Remedy({"learning_rate": usual}, "take larger steps")


def _usual_start(patient: Patient) -> Iterator[Remedy]:
    recipe = patient.recipe
    changes: Changes = {} if 0.2 <= recipe.init_scale <= 3 else {"init_scale": 1.0}
    if recipe.initializer == "zeros":
        changes["initializer"] = None
    yield Remedy(changes, "start from random weights of the usual size")


def _default_start(patient: Patient) -> Iterator[Remedy]:
    if callable(patient.recipe.initializer):
        yield Remedy({"initializer": None}, "start from random weights of the usual size")


def _less_decay(patient: Patient) -> Iterator[Remedy]:
    for decay in (_rounded(min(patient.recipe.weight_decay / 10, 0.01)), 0.0):
        yield Remedy({"weight_decay": decay}, "let the weights grow")


def _no_penalty(patient: Patient) -> Iterator[Remedy]:
    recipe, reason = patient.recipe, "the penalty outweighs the loss"
    read = [name for name in recipe.knobs if recipe.penalty and name in keywords_of(recipe.penalty)]
    floats = {name: recipe.knobs[name] for name in read if isinstance(recipe.knobs[name], float)}
    yield Remedy({name: _rounded(value / 1000) for name, value in floats.items()}, reason)
    yield Remedy({"penalty": None}, reason)


def _no_clipping(patient: Patient) -> Iterator[Remedy]:
    yield Remedy({"clip_norm": None}, "let the steps have their full length")


def _more_epochs(patient: Patient) -> Iterator[Remedy]:
    yield Remedy(
        {"epochs": max(10 * patient.recipe.epochs, _usual_epochs(patient))}, "train for longer"
    )


def _more_units(patient: Patient) -> Iterator[Remedy]:
    recipe = patient.recipe
    wider = tuple(max(2 * width, _FEWEST_UNITS) for width in recipe.hidden) or (_FEWEST_UNITS,)
    if _is_linear(recipe):
        activation = "tanh" if _is(recipe.activation, "linear") else recipe.activation
        hidden = tuple(max(width, _FEWEST_UNITS) for width in recipe.hidden) or wider
        yield Remedy({"hidden": hidden, "activation": activation}, "add a nonlinear hidden layer")
    else:
        yield Remedy({"hidden": wider}, "more units give more ways to fit")


def _enough_units(patient: Patient) -> Iterator[Remedy]:
    if min(patient.recipe.hidden, default=_FEWEST_UNITS) < _FEWEST_UNITS / 2:
        yield from _more_units(patient)


def _lively_units(patient: Patient) -> Iterator[Remedy]:
    if patient.recipe.hidden:
        activation = "leaky_relu" if _is(patient.recipe.activation, "relu") else "tanh"
        yield Remedy({"activation": activation}, "use units that keep their slope")


def _settle(patient: Patient) -> Iterator[Remedy]:
    if patient.recipe.schedule == "constant":
        yield Remedy({"schedule": "cosine"}, "let the steps shrink towards the end")


def _adam(patient: Patient) -> Iterator[Remedy]:
    if patient.recipe.optimizer != "adam":
        changes: Changes = {"optimizer": "adam", "momentum": 0.0}
        changes["learning_rate"] = _usual_rate(patient.recipe.replace(**changes))
        yield Remedy(changes, "Adam sizes each weight's steps for itself")


def _stop_early(patient: Patient) -> Iterator[Remedy]:
    if not patient.keeps_best and patient.best_epoch < patient.recipe.epochs:
        epochs = max(round(patient.best_epoch), 1)
        yield Remedy({"epochs": epochs}, "stop where the held-out loss was least")


def _regularize(patient: Patient) -> Iterator[Remedy]:
    recipe = patient.recipe
    if recipe.optimizer == "adam":
        decay = _rounded(max(3 * recipe.weight_decay, 1.0))
        yield Remedy({"weight_decay": decay}, "keep the weights small")
    narrower = tuple(max(width // 4, 1) for width in recipe.hidden)
    yield Remedy({"hidden": narrower}, "fewer units can memorize less")


def _all_usual(patient: Patient) -> Iterator[Remedy]:
    """For recipes with several faults, where no one change shows a gain."""
    recipe = patient.recipe
    changes: Changes = {"weight_decay": 0.0, "clip_norm": None}
    changes["epochs"] = max(recipe.epochs, _usual_epochs(patient))
    growth = _more_units if _is_linear(recipe) else _enough_units
    for treatment in (_tame_rate, _brisk_rate, _usual_start, growth):
        changes |= next(treatment(patient), Remedy({}, "")).changes
    yield Remedy(changes, "go back to usual values")


def _afresh(patient: Patient) -> Iterator[Remedy]:
    usual = Recipe()
    hidden = tuple(max(width, 2 * _FEWEST_UNITS) for width in patient.recipe.hidden or usual.hidden)
    fields = "activation", "initializer", "init_scale", "optimizer", "momentum", "weight_decay"
    changes = {field: getattr(usual, field) for field in (*fields, "clip_norm")}
    changes |= {"hidden": hidden, "learning_rate": _usual_rate(usual.replace(hidden=hidden))}
    yield Remedy(changes, "start again from a plain recipe")


def _is(activation: Any, name: str) -> bool:
    return bool(getattr(activation, "name", activation) == name)


def _is_linear(recipe: Recipe) -> bool:
    return not recipe.hidden or _is(recipe.activation, "linear")


_TREATMENTS: dict[str, tuple[Treatment, ...]] = {
    "diverged": (_tame_rate, _usual_start, _lower_rate),
    "underpowered": (_more_units,),
    "unscaled": (),
    "too_much_decay": (_less_decay,),
    "symmetric": (_usual_start, _default_start, _tame_rate),
    "dead_units": (_tame_rate, _usual_start, _enough_units, _lively_units, _more_units),
    "saturated": (_tame_rate, _usual_start, _enough_units, _lower_rate),
    "overfitting": (_stop_early, _regularize),
    "unstable": (_tame_rate, _usual_start, _enough_units, _lower_rate, _settle),
    "clipped": (_no_clipping,),
    "still_learning": (_brisk_rate, _usual_start, _more_epochs, _higher_rate),
    "stuck": (_tame_rate, _usual_start, _brisk_rate, _more_units),
    "unknown": (
        *(_no_penalty, _all_usual, _less_decay, _lower_rate, _higher_rate),
        *(_more_units, _adam, _more_epochs, _lively_units, _afresh),
    ),
}
