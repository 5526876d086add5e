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
    from jaxnet import Runs, SweepResult

SavedSweep = Annotated[Path, Argument(help="A result saved by sweep --out, or by jaxnet.save.")]
# A separator before "name=", but not in brackets, where a function's label has its arguments.
_BETWEEN_FIELDS = re.compile(r"[,\s]+(?=[A-Za-z_][\w./-]*=)(?![^()]*\))")


@contextmanager
def open_sweep(file: Path) -> Iterator["SweepResult"]:
    """Load a saved sweep. Within the block, JAX computes in the sweep's precision."""
    import jax

    result = jn.load(file, optax_optimizers())
    if not isinstance(result, jn.SweepResult):
        raise ValueError(f"{file} is not the result of a sweep")
    dtypes = {getattr(setting, "dtype", None) for setting in result.plan.settings}
    with jax.enable_x64("float64" in dtypes):
        yield result


def is_saved(file: Path) -> bool:
    """Whether `file` was saved by jaxnet, even if it has been damaged since."""
    if not file.exists():
        raise FileNotFoundError(f"there is no file {file}")
    if file.suffix == ".jaxnet" or not file.is_file():
        return file.suffix == ".jaxnet"
    with file.open("rb") as opened:
        return opened.read(10).endswith(b'\0\0{"')


def setting_of(runs: "Runs", written: str) -> dict[str, Any]:
    """From text such as `hidden=16,16,optimizer=lion` to what `where` takes."""
    from jaxnet.stats.labels import as_written

    # A table's column may have spaces in its name.
    fields = _fields(written, [str(name) for name in runs.keys if " " in str(name)])
    if runs.is_crossed:
        return {
            n.replace("-", "_"): _value(runs, n.replace("-", "_"), text)
            for n, text in fields.items()
        }

    def cell(name: str, text: str) -> Any:
        levels = runs.runs[name].unique() if name in runs.runs else []
        exact = [each for each in levels if text in (str(each), as_written(each))]
        return exact[0] if len(exact) == 1 else parse_knob(text)

    return {name: cell(name, text) for name, text in fields.items()}


def check_row(result: "SweepResult", row: int) -> None:
    if not 0 <= row < len(result):
        raise ValueError(f"--row must be from 0 to {len(result) - 1}, not {row}")


def _fields(side: str, spaced: list[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    names = {f"_{place}": name for place, name in enumerate(spaced)}
    for alias, name in names.items():
        side = side.replace(f"{name}=", f"{alias}=")
    for part in _BETWEEN_FIELDS.split(side.strip()):
        name, equals, text = part.partition("=")
        name = names.get(name, name)
        if not equals:
            raise ValueError(f"a setting is FIELD=VALUE, such as hidden=3, not {part!r}")
        if name in fields:
            raise ValueError(f"{side!r} gives {name} twice, and a setting takes one value of each")
        fields[name] = text
    return fields


def _value(result: Any, name: str, text: str) -> Any:
    """A field's value from `text`, written as for its flag or as tables print it."""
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
