"""Opening a saved sweep and naming its settings, for the commands that look into one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import jaxnet as jn
from jaxnet.cli.recipe_flags import optax_optimizers, parse, parse_knob

if TYPE_CHECKING:
    from jaxnet import SweepResult

SavedSweep = Annotated[Path, Argument(help="A result saved by sweep --out, or by jaxnet.save.")]
# Before a name and its "=". Not within brackets, where a function's label has its arguments.
_BETWEEN_FIELDS = re.compile(r"[,\s]+(?=[A-Za-z_][\w-]*=)(?![^()]*\))")


@contextmanager
def open_sweep(file: Path) -> Iterator["SweepResult"]:
    """In the block, JAX computes in the precision that the sweep had."""
    import jax

    result = jn.load(file, optax_optimizers())
    if not isinstance(result, jn.SweepResult):
        raise ValueError(f"{file} is not the result of a sweep")
    dtypes = {getattr(setting, "dtype", None) for setting in result.plan.settings}
    with jax.enable_x64("float64" in dtypes):
        yield result


def setting_of(result: "SweepResult", written: str) -> dict[str, Any]:
    """From text such as `hidden=16,16,optimizer=lion` to what `where` takes."""
    return {name: _value(result, name, text) for name, text in _fields(written).items()}


def _fields(side: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for part in _BETWEEN_FIELDS.split(side.strip()):
        name, equals, text = part.partition("=")
        name = name.replace("-", "_")
        if not equals:
            raise ValueError(f"a setting is FIELD=VALUE, such as hidden=3, not {part!r}")
        if name in fields:
            raise ValueError(f"{side!r} gives {name} twice, and a setting takes one value of each")
        fields[name] = text
    return fields


def _value(result: "SweepResult", name: str, text: str) -> Any:
    """As the flag would read it, or as it is printed: a rounded number, or a function's name."""
    from jaxnet.checks import check_name
    from jaxnet.stats.labels import as_written

    plan, fields = result.plan, result.plan.grid_keys
    name = {plan.column_of(field): field for field in fields}.get(name, name)
    check_name("field", name, dict.fromkeys((*result.label_columns, *fields, "solved")))
    labels = set(plan.names or ()) if name == "data" else set()
    if name in fields:
        labels = {plan.label(plan.value_of(setting, name)) for setting in plan.settings}
    if len(printed := [label for label in labels if as_written(label) == text]) == 1:
        return printed[0]
    if name in fields and (result.kind == "experiment" or name in plan.settings[0].knobs):
        return parse_knob(text)
    value = parse(name, text, called=name)
    return getattr(value, "__name__", value)
