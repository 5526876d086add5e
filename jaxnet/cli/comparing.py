"""`jaxnet compare`."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.recipe_flags import parse
from jaxnet.cli.saved import SavedSweep, open_sweep

if TYPE_CHECKING:
    from jaxnet import SweepResult

# Before a name and its "=". Not within brackets, where a function's label has its arguments.
_BETWEEN_FIELDS = re.compile(r"[,\s]+(?=[a-z][\w-]*=)(?![^()]*\))")


def compare(
    file: SavedSweep,
    sides: Annotated[
        list[str] | None,
        Argument(help="Two settings, each as FIELD=VALUE, or several of those joined by commas."),
    ] = None,
    metric: Annotated[
        str | None, Option(help="A column such as solved, loss or test_accuracy.")
    ] = None,
) -> None:
    """Say whether one setting of a saved sweep beats another. With no sides, give the findings.

    \b
    Examples:
      jaxnet compare xor.jaxnet
      jaxnet compare xor.jaxnet hidden=3 hidden=2 --metric loss
      jaxnet compare xor.jaxnet hidden=16,16,optimizer=lion hidden=8,optimizer=adam
      jaxnet compare xor.jaxnet hidden=16,16 optimizer=lion vs hidden=8 optimizer=adam
    """
    if not sides and metric:
        raise ValueError("--metric needs two sides to compare, such as hidden=3 hidden=2")
    written = [_fields(side) for side in _two_sides(sides)] if sides else []
    with open_sweep(file) as result:
        if written:
            a, b = ({name: _value(result, name, s[name]) for name in s} for s in written)
            print(jn.compare(result, a, b, metric))
        else:
            print(jn.findings(result))


def _two_sides(words: list[str]) -> list[str]:
    if "vs" in words:
        middle = words.index("vs")
        return [" ".join(words[:middle]), " ".join(words[middle + 1 :])]
    if len(words) != 2:
        raise ValueError(
            f"a comparison has two sides, not {len(words)}: write hidden=3 hidden=2, and join "
            "a side's fields with commas, or put vs between the sides"
        )
    return words


def _fields(side: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for part in _BETWEEN_FIELDS.split(side.strip()):
        name, equals, text = part.partition("=")
        name = "loss" if name == "loss_function" else name.replace("-", "_")
        if not equals:
            raise ValueError(f"a side is FIELD=VALUE, such as hidden=3, not {part!r}")
        if name in fields:
            raise ValueError(f"{side!r} gives {name} twice, and a side takes one value of each")
        fields[name] = text
    return fields


def _value(result: "SweepResult", name: str, text: str) -> Any:
    """As the flag would read it, or as it is printed: a rounded number, or a function's name."""
    from jaxnet.checks import check_name
    from jaxnet.sweeps.grid import as_written, keys_of

    fields = keys_of(result.plan.settings[0])
    check_name("field", name, dict.fromkeys((*result.label_columns, *fields)))
    if name in fields:
        labels = {result.plan.label(setting.value_of(name)) for setting in result.plan.settings}
        if len(printed := [label for label in labels if as_written(label) == text]) == 1:
            return printed[0]
    if isinstance(result.plan.settings[0].knobs.get(name), float):
        return float(text)
    value = parse(name, text, called=name)
    return getattr(value, "__name__", value)
