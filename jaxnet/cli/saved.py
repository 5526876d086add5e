"""Opening a saved sweep and naming its settings, for the commands that look into one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import jaxnet as jn
from jaxnet.cli.recipe_flags import optax_optimizers, parse

if TYPE_CHECKING:
    from jaxnet import SweepResult

SavedSweep = Annotated[Path, Argument(help="A result saved by sweep --out, or by jaxnet.save.")]
# Before a name and its "=". Not within brackets, where a function's label has its arguments.
_BETWEEN_FIELDS = re.compile(r"[,\s]+(?=[a-z][\w-]*=)(?![^()]*\))")


@contextmanager
def open_sweep(file: Path) -> Iterator["SweepResult"]:
    """In the block, JAX computes in the precision that the sweep had."""
    import jax

    result = jn.load(file, optax_optimizers())
    if not isinstance(result, jn.SweepResult):
        raise ValueError(f"{file} is not the result of a sweep")
    with jax.enable_x64(any(setting.dtype == "float64" for setting in result.plan.settings)):
        yield result


def setting_of(result: "SweepResult", written: str) -> dict[str, Any]:
    """From text such as `hidden=16,16,optimizer=lion` to what `where` takes."""
    return {name: _value(result, name, text) for name, text in _fields(written).items()}


def _fields(side: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for part in _BETWEEN_FIELDS.split(side.strip()):
        name, equals, text = part.partition("=")
        name = "loss" if name == "loss_function" else name.replace("-", "_")
        if not equals:
            raise ValueError(f"a setting is FIELD=VALUE, such as hidden=3, not {part!r}")
        if name in fields:
            raise ValueError(f"{side!r} gives {name} twice, and a setting takes one value of each")
        fields[name] = text
    return fields


def _value(result: "SweepResult", name: str, text: str) -> Any:
    """As the flag would read it, or as it is printed: a rounded number, or a function's name."""
    from jaxnet.checks import check_name
    from jaxnet.sweeps.grid import as_written, keys_of

    fields = keys_of(result.plan.settings[0])
    check_name("field", name, dict.fromkeys((*result.label_columns, *fields, "solved")))
    labels = set(result.plan.names or ()) if name == "data" else set()
    if name in fields:
        labels = {result.plan.label(setting.value_of(name)) for setting in result.plan.settings}
    if len(printed := [label for label in labels if as_written(label) == text]) == 1:
        return printed[0]
    if isinstance(result.plan.settings[0].knobs.get(name), float):
        return float(text)
    value = parse(name, text, called=name)
    return getattr(value, "__name__", value)
