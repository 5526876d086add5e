"""`jaxnet compare`."""

from typing import Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.saved import SavedSweep, open_sweep, setting_of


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
    written = _two_sides(sides) if sides else []
    with open_sweep(file) as result:
        if written:
            a, b = (setting_of(result, side) for side in written)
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
