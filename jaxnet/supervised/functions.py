"""Models, tasks, losses and activations in a file."""

import dataclasses
from typing import Any

from jaxnet.experiment.knobs import name_of
from jaxnet.network.activations import Activation, get_activation
from jaxnet.network.losses import Loss
from jaxnet.sweeps.functions import Encoder, Finder, Missing, only
from jaxnet.training.data.task import Task
from jaxnet.training.model import Model

_PARTS = {Model: ("init", "apply"), Task: ("draw", "setup")}


class RecipeEncoder(Encoder):
    def code(self, code: Any, name: str) -> Any:
        if isinstance(code, Activation):
            return code.name if code.is_built_in else {"code": "activation", "name": name}
        if isinstance(code, Loss):
            return {"code": "loss", "name": name, "output": self.value(get_activation(code.output))}
        if isinstance(code, Model):
            # Models of one name are told apart by its number, so their parts must be too.
            number = name.removeprefix(code.name)
            parts = {part: name_of(getattr(code, part)) + number for part in _PARTS[Model]}
            return {"code": "model", "name": name, **parts}
        return super().code(code, name)


class RecipeFinder(Finder):
    """Also finds models and tasks. The saved `thresholds` override those of the losses given."""

    thresholds: dict[str, float] = {}  # noqa: RUF012 (replaced, and never changed)

    def parts_of(self, code: Any) -> list[Any]:
        return [getattr(code, part) for part in _PARTS.get(type(code), ())]

    def part(self, part: str, name: str) -> Any:
        """A model's or a task's function, which may have been given alone or within its owner."""
        if (part, name) not in self.found:
            given, owner = self.given[name], next(kind for kind in _PARTS if part in _PARTS[kind])
            owned = [getattr(each, part) for each in given if type(each) is owner]
            candidates = [each for each in owned if each] or list(filter(callable, given))
            self.found[part, name] = only(name, candidates) or Missing(name, owner.__name__)
        return self.found[part, name]

    def code(self, saved: dict[str, Any]) -> Any:
        name = saved["name"]
        if saved["code"] == "model":
            models = [each for each in self.given[name] if isinstance(each, Model)]
            return only(name, models) or Model(
                *(self.part(part, saved[part]) for part in _PARTS[Model]), name=name
            )
        found = super().code(saved)
        if isinstance(found, Missing) and saved["code"] == "activation":
            return Activation(name, found, found)
        if isinstance(found, Missing) and saved["code"] == "loss":
            found = Loss(name, found, found, self.value(saved["output"]))
        if isinstance(found, Loss) and found.threshold != self.thresholds.get(
            name, found.threshold
        ):
            return dataclasses.replace(found, threshold=self.thresholds[name])
        return found
