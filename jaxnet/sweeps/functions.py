"""Users' functions in a file: saved by name, and found again among those given to `load`."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

from jaxnet.network.activations import Activation, get_activation
from jaxnet.network.losses import Loss
from jaxnet.training.data.task import Task
from jaxnet.training.knobs import Knobs, MissingFunctionError, is_code, name_of
from jaxnet.training.model import Model

Functions: TypeAlias = Mapping[str, Any] | Iterable[Any]

_PARTS = {Model: ("init", "apply"), Task: ("draw", "setup")}


class Missing:
    """Stands for a user's function that wasn't given to `load`."""

    def __init__(self, name: str, part: str = "") -> None:
        self.__name__, self.part = name, part

    def __call__(self, *arguments: Any) -> NoReturn:
        name = self.__name__
        owner = next((kind.__name__ for kind in _PARTS if self.part in _PARTS[kind]), None)
        how = f"[your {owner}]" if owner else f"{{{name!r}: ...}}"
        raise MissingFunctionError(
            f"{name!r} is your own function, saved by name only: "
            f"give it again with jaxnet.load(path, functions={how})"
        )


def name_functions(values: Iterable[Any]) -> dict[Any, str]:
    """A distinct name for each of the users' functions among `values`."""
    names: dict[Any, str] = {}
    for value in values:
        if is_code(value) and value not in names:
            stem = name_of(value)
            candidates = itertools.chain([stem], (f"{stem} #{n}" for n in itertools.count(2)))
            names[value] = next(name for name in candidates if name not in names.values())
    return names


def encode_value(value: Any, names: Mapping[Any, str]) -> Any:
    if isinstance(value, Activation) and value.is_built_in:
        return value.name
    if isinstance(value, tuple):
        return [encode_value(item, names) for item in value]
    if isinstance(value, Knobs):
        return {"knobs": {name: encode_value(each, names) for name, each in value.items()}}
    if not is_code(value):
        return value
    name = names.get(value) or name_of(value)
    if isinstance(value, Loss):
        output = encode_value(get_activation(value.output), names)
        return {"code": "loss", "name": name, "output": output}
    if isinstance(value, Model):
        # Models of one name are told apart by its number, so their parts must be too.
        parts = {part: name_of(getattr(value, part)) for part in _PARTS[Model]}
        number = name.removeprefix(value.name)
        return {"code": "model", "name": name, **{part: n + number for part, n in parts.items()}}
    return {"code": "activation" if isinstance(value, Activation) else "function", "name": name}


class Finder:
    """Turns saved values back into Python's."""

    def __init__(self, functions: Functions = ()) -> None:
        self._given: dict[str, list[Any]] = defaultdict(list)
        self._found: dict[tuple[str, str], Any] = {}
        if isinstance(functions, Mapping):
            self._given |= {name: [code] for name, code in functions.items()}
            return
        for code in functions:
            parts = [getattr(code, part) for part in _PARTS.get(type(code), ())]
            for name in {name_of(each) for each in (code, *parts) if each}:
                self._given[name].append(code)

    def value(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return tuple(map(self.value, saved))
        if not isinstance(saved, dict):
            return saved
        if "knobs" in saved:
            return {name: self.value(each) for name, each in saved["knobs"].items()}
        key = saved["code"], saved["name"]
        if key not in self._found:
            self._found[key] = self._code(saved)
        return self._found[key]

    def part(self, part: str, name: str) -> Any:
        """A model's or a task's function, which may have been given alone or within its owner."""
        if (part, name) not in self._found:
            given = self._given[name]
            owned = [getattr(each, part, None) for each in given if type(each) in _PARTS]
            candidates = [each for each in owned if each] or list(filter(callable, given))
            self._found[part, name] = _only(name, candidates) or Missing(name, part)
        return self._found[part, name]

    def _code(self, saved: dict[str, Any]) -> Any:
        name, missing = saved["name"], Missing(saved["name"])
        if saved["code"] == "model":
            models = [each for each in self._given[name] if isinstance(each, Model)]
            return _only(name, models) or Model(
                *(self.part(part, saved[part]) for part in _PARTS[Model]), name=name
            )
        if given := _only(name, [each for each in self._given[name] if type(each) not in _PARTS]):
            return given
        if saved["code"] == "activation":
            return Activation(name, missing, missing)
        if saved["code"] == "loss":
            return Loss(name, missing, missing, self.value(saved["output"]))
        return missing


def _only(name: str, candidates: list[Any]) -> Any:
    if len(set(candidates)) > 1:
        raise ValueError(
            f"several of the functions are called {name!r}: give them in a mapping, under the "
            f"names {name!r}, '{name} #2' and so on, in the order in which the sweep had them"
        )
    return candidates[0] if candidates else None
