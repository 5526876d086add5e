"""Users' functions in a file: saved by name, and found again among those given to `load`."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

from jaxnet.experiment.knobs import Knobs, MissingFunctionError, is_code, name_of

Functions: TypeAlias = Mapping[str, Any] | Iterable[Any]


class Missing:
    """Stands for a user's function that wasn't given to `load`. It may be a part of an `owner`."""

    def __init__(self, name: str, owner: str = "") -> None:
        self.__name__, self.owner = name, owner

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        name = self.__name__
        how = f"[your {self.owner}]" if self.owner else f"{{{name!r}: ...}}"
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


class Encoder:
    """Turns values into JSON."""

    def __init__(self, names: Mapping[Any, str]) -> None:
        self.names = names

    def value(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [self.value(item) for item in value]
        if isinstance(value, Knobs):
            return {"knobs": {name: self.value(each) for name, each in value.items()}}
        return (
            self.code(value, self.names.get(value) or name_of(value)) if is_code(value) else value
        )

    def code(self, code: Any, name: str) -> Any:
        return {"code": "function", "name": name}


class Finder:
    """Turns saved values back into Python's."""

    def __init__(self, functions: Functions = ()) -> None:
        self.given: dict[str, list[Any]] = defaultdict(list)
        self.found: dict[tuple[str, str], Any] = {}
        if isinstance(functions, Mapping):
            self.given |= {name: [code] for name, code in functions.items()}
            return
        for code in functions:
            for name in {name_of(each) for each in (code, *self.parts_of(code)) if each}:
                self.given[name].append(code)

    def parts_of(self, code: Any) -> list[Any]:
        """The functions within something given, by whose names it can be found too."""
        return []

    def value(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return tuple(map(self.value, saved))
        if not isinstance(saved, dict):
            return saved
        if "knobs" in saved:
            return {name: self.value(each) for name, each in saved["knobs"].items()}
        key = saved["code"], saved["name"]
        if key not in self.found:
            self.found[key] = self.code(saved)
        return self.found[key]

    def code(self, saved: dict[str, Any]) -> Any:
        name = saved["name"]
        whole = [each for each in self.given[name] if not self.parts_of(each)]
        return only(name, whole) or Missing(name)


def only(name: str, candidates: list[Any]) -> Any:
    """The one function of this name, or None."""
    if any(each != candidates[0] for each in candidates):
        raise ValueError(
            f"several of the functions are called {name!r}: give them in a mapping, under the "
            f"names {name!r}, '{name} #2' and so on, in the order in which the sweep had them"
        )
    return candidates[0] if candidates else None
