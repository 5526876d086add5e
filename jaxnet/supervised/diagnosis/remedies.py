"""The changes to a recipe that might fix each cause, likeliest first."""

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


class FailedSetting(NamedTuple):
    """What the remedies depend on, for the runs of one setting that failed from one cause."""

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


Rule: TypeAlias = Callable[[FailedSetting], Iterator[Remedy]]


def remedies_for(cause: str, setting: FailedSetting) -> Iterator[Remedy]:
    """The remedies for `cause`, without changes that the sweep would ignore.

    Each remedy also repairs any other glaring fault, which would keep it from working.
    """
    repairs = {} if cause == "overfitting" else _applicable(_repairs(setting), setting)
    suited = _propose(_RULES[cause], setting)
    rescaling = [Remedy({}, RESCALE)] if setting.rescales else []
    # These two causes hold at any scale, so rescaling alone won't do.
    order = (suited, rescaling) if cause in ("underpowered", "symmetric") else (rescaling, suited)
    seen: list[Changes] = []
    for changes, reason in itertools.chain(*order):
        if (whole := changes | repairs | changes) not in seen:
            seen.append(whole)
            yield Remedy(whole, reason if whole == changes else f"{reason}, and mend the rest too")


def other_remedies(cause: str, setting: FailedSetting) -> list[Remedy]:
    """What is left to try when a cause's own remedies have failed."""
    if cause == "overfitting":
        return []
    suited = [remedy.changes for remedy in remedies_for(cause, setting)]
    return [each for each in remedies_for("unknown", setting) if each.changes not in suited]


def is_too_narrow(setting: FailedSetting) -> bool:
    """Whether a narrow network has had the usual number of steps, at a usual learning rate.

    Its loss often goes on falling, towards a level that solves nothing.
    """
    has_had_time = setting.recipe.epochs >= _usual_epochs(setting)
    return has_had_time and any(_widen_if_narrow(setting)) and not any(_raise_low_rate(setting))


def _propose(rules: Iterable[Rule], setting: FailedSetting) -> Iterator[Remedy]:
    for rule in rules:
        for proposed, reason in rule(setting):
            if changes := _applicable(proposed, setting):
                yield Remedy(changes, reason)


def _applicable(changes: Changes, setting: FailedSetting) -> Changes:
    return {
        field: value
        for field, value in changes.items()
        if setting.recipe.value_of(field) != value and not _is_fixed(field, setting)
    }


def _is_fixed(field: str, setting: FailedSetting) -> bool:
    """Whether the sweep would ignore or refuse another value."""
    recipe, value = setting.recipe, setting.recipe.value_of(field)
    if field in MLP_FIELDS and (setting.has_start or recipe.model):
        return True
    reads_knobs = callable(value) and not keywords_of(value).keys().isdisjoint(recipe.knobs)
    return reads_knobs or (field == "hidden" and setting.has_mask)


def _repairs(setting: FailedSetting) -> Changes:
    """Usual values for the fields that are so far from them that hardly any task is learnt."""
    recipe, usual = setting.recipe, _usual_rate(setting.recipe)
    changes: Changes = {}
    if not usual / 50 < recipe.learning_rate < usual * 20:
        changes["learning_rate"] = usual
    if not 0.01 < recipe.init_scale < 10:
        changes["init_scale"] = 1.0
    if recipe.epochs * setting.steps_per_epoch < _USUAL_STEPS / 20:
        changes["epochs"] = _usual_epochs(setting)
    if recipe.optimizer == "sgd" and (recipe.clip_norm or 1) < 0.01:
        changes["clip_norm"] = None
    return changes


def _usual_epochs(setting: FailedSetting) -> int:
    return math.ceil(_rounded(_USUAL_STEPS / setting.steps_per_epoch))


def _usual_rate(recipe: Recipe) -> float:
    """A learning rate at which most networks of this width learn, if the optimizer is built in."""
    if callable(recipe.optimizer):
        return recipe.learning_rate or 0.01
    narrowness = 16 / max((16, *recipe.hidden))
    if recipe.optimizer == "adam":
        return _rounded(0.03 * narrowness)
    rate = 0.1 if recipe.loss == "mse" else 0.5
    return _rounded(rate * math.sqrt(narrowness) * (1 - recipe.momentum))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _lower_rate(setting: FailedSetting) -> Iterator[Remedy]:
    usual = _usual_rate(setting.recipe)
    first = min(setting.recipe.learning_rate / 4, usual) or usual
    for lower in (first, first / 4, first / 30):
        yield Remedy({"learning_rate": _rounded(lower)}, "take smaller steps")


def _higher_rate(setting: FailedSetting) -> Iterator[Remedy]:
    rate = setting.recipe.learning_rate or _usual_rate(setting.recipe)
    for factor in (3, 30) if callable(setting.recipe.optimizer) else (3,):
        yield Remedy({"learning_rate": _rounded(factor * rate)}, "take larger steps")


def _lower_high_rate(setting: FailedSetting) -> Iterator[Remedy]:
    if setting.recipe.learning_rate > 5 * _usual_rate(setting.recipe):
        yield from _lower_rate(setting)


def _raise_low_rate(setting: FailedSetting) -> Iterator[Remedy]:
    if setting.recipe.learning_rate < (usual := _usual_rate(setting.recipe)) / 5:
        yield Remedy({"learning_rate": usual}, "take larger steps")


def _usual_init(setting: FailedSetting) -> Iterator[Remedy]:
    recipe = setting.recipe
    changes: Changes = {} if 0.2 <= recipe.init_scale <= 3 else {"init_scale": 1.0}
    if recipe.initializer == "zeros":
        changes["initializer"] = None
    yield Remedy(changes, "start from random weights of the usual size")


def _default_init(setting: FailedSetting) -> Iterator[Remedy]:
    if callable(setting.recipe.initializer):
        yield Remedy({"initializer": None}, "start from random weights of the usual size")


def _less_decay(setting: FailedSetting) -> Iterator[Remedy]:
    for decay in (_rounded(min(setting.recipe.weight_decay / 10, 0.01)), 0.0):
        yield Remedy({"weight_decay": decay}, "let the weights grow")


def _no_penalty(setting: FailedSetting) -> Iterator[Remedy]:
    recipe, reason = setting.recipe, "the penalty outweighs the loss"
    read = [name for name in recipe.knobs if recipe.penalty and name in keywords_of(recipe.penalty)]
    floats = {name: recipe.knobs[name] for name in read if isinstance(recipe.knobs[name], float)}
    yield Remedy({name: _rounded(value / 1000) for name, value in floats.items()}, reason)
    yield Remedy({"penalty": None}, reason)


def _no_clipping(setting: FailedSetting) -> Iterator[Remedy]:
    yield Remedy({"clip_norm": None}, "let the steps have their full length")


def _more_epochs(setting: FailedSetting) -> Iterator[Remedy]:
    yield Remedy(
        {"epochs": max(10 * setting.recipe.epochs, _usual_epochs(setting))}, "train for longer"
    )


def _more_units(setting: FailedSetting) -> Iterator[Remedy]:
    recipe = setting.recipe
    wider = tuple(max(2 * width, _FEWEST_UNITS) for width in recipe.hidden) or (_FEWEST_UNITS,)
    if _is_linear(recipe):
        activation = "tanh" if _is(recipe.activation, "linear") else recipe.activation
        hidden = tuple(max(width, _FEWEST_UNITS) for width in recipe.hidden) or wider
        yield Remedy({"hidden": hidden, "activation": activation}, "add a nonlinear hidden layer")
    else:
        yield Remedy({"hidden": wider}, "more units give more ways to fit")


def _widen_if_narrow(setting: FailedSetting) -> Iterator[Remedy]:
    if min(setting.recipe.hidden, default=_FEWEST_UNITS) < _FEWEST_UNITS / 2:
        yield from _more_units(setting)


def _other_activation(setting: FailedSetting) -> Iterator[Remedy]:
    if setting.recipe.hidden:
        activation = "leaky_relu" if _is(setting.recipe.activation, "relu") else "tanh"
        yield Remedy({"activation": activation}, "use units that keep their slope")


def _cosine_schedule(setting: FailedSetting) -> Iterator[Remedy]:
    if setting.recipe.schedule == "constant":
        yield Remedy({"schedule": "cosine"}, "let the steps shrink towards the end")


def _adam(setting: FailedSetting) -> Iterator[Remedy]:
    if setting.recipe.optimizer != "adam":
        changes: Changes = {"optimizer": "adam", "momentum": 0.0}
        changes["learning_rate"] = _usual_rate(setting.recipe.replace(**changes))
        yield Remedy(changes, "Adam sizes each weight's steps for itself")


def _stop_early(setting: FailedSetting) -> Iterator[Remedy]:
    if not setting.keeps_best and setting.best_epoch < setting.recipe.epochs:
        epochs = max(round(setting.best_epoch), 1)
        yield Remedy({"epochs": epochs}, "stop where the held-out loss was least")


def _regularize(setting: FailedSetting) -> Iterator[Remedy]:
    recipe = setting.recipe
    if recipe.optimizer == "adam":
        decay = _rounded(max(3 * recipe.weight_decay, 1.0))
        yield Remedy({"weight_decay": decay}, "keep the weights small")
    narrower = tuple(max(width // 4, 1) for width in recipe.hidden)
    yield Remedy({"hidden": narrower}, "fewer units can memorize less")


def _reset_unusual(setting: FailedSetting) -> Iterator[Remedy]:
    """Reset every unusual field at once, as with several faults no one change helps."""
    recipe = setting.recipe
    changes: Changes = {"weight_decay": 0.0, "clip_norm": None}
    changes["epochs"] = max(recipe.epochs, _usual_epochs(setting))
    growth = _more_units if _is_linear(recipe) else _widen_if_narrow
    for rule in (_lower_high_rate, _raise_low_rate, _usual_init, growth):
        changes |= next(rule(setting), Remedy({}, "")).changes
    yield Remedy(changes, "go back to usual values")


def _default_recipe(setting: FailedSetting) -> Iterator[Remedy]:
    usual = Recipe()
    hidden = tuple(max(width, 2 * _FEWEST_UNITS) for width in setting.recipe.hidden or usual.hidden)
    fields = "activation", "initializer", "init_scale", "optimizer", "momentum", "weight_decay"
    changes = {field: getattr(usual, field) for field in (*fields, "clip_norm")}
    changes |= {"hidden": hidden, "learning_rate": _usual_rate(usual.replace(hidden=hidden))}
    yield Remedy(changes, "start again from a plain recipe")


def _is(activation: Any, name: str) -> bool:
    return bool(getattr(activation, "name", activation) == name)


def _is_linear(recipe: Recipe) -> bool:
    return not recipe.hidden or _is(recipe.activation, "linear")


_RULES: dict[str, tuple[Rule, ...]] = {
    "diverged": (_lower_high_rate, _usual_init, _lower_rate),
    "underpowered": (_more_units,),
    "unscaled": (),
    "too_much_decay": (_less_decay,),
    "symmetric": (_usual_init, _default_init, _lower_high_rate),
    "dead_units": (_lower_high_rate, _usual_init, _widen_if_narrow, _other_activation, _more_units),
    "saturated": (_lower_high_rate, _usual_init, _widen_if_narrow, _lower_rate),
    "overfitting": (_stop_early, _regularize),
    "unstable": (_lower_high_rate, _usual_init, _widen_if_narrow, _lower_rate, _cosine_schedule),
    "clipped": (_no_clipping,),
    "still_learning": (_raise_low_rate, _usual_init, _more_epochs, _higher_rate),
    "stuck": (_lower_high_rate, _usual_init, _raise_low_rate, _more_units),
    "unknown": (
        *(_no_penalty, _reset_unusual, _less_decay, _lower_rate, _higher_rate),
        *(_more_units, _adam, _more_epochs, _other_activation, _default_recipe),
    ),
}
