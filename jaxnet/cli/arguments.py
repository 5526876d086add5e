"""From the flags that `sweep` and `search` share to the arguments of their Python calls."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os.path import realpath
from pathlib import Path
from typing import Any, NamedTuple

import jaxnet as jn
from jaxnet.cli.compare import directions_of
from jaxnet.cli.outputs import claim_outputs
from jaxnet.cli.recipe_flags import Range, parse
from jaxnet.cli.study import file_of, grid_of, open_study
from jaxnet.cli.sweep_data import COLUMN_FLAGS, built_in, from_table

_PASSED_ON = ("keep_best", "keep_nets", "tolerance", "backend", "checkpoint", "until")


class Arguments(NamedTuple):
    """`recipe` may be an experiment too. `varied` maps fields to their values or ranges."""

    recipe: Any
    data: Any
    varied: dict[str, list[Any]]
    options: dict[str, Any]


@contextmanager
def parsed_arguments(flags: dict[str, Any], ranges: bool = False) -> Iterator[Arguments]:
    """Check the outputs, and parse the flags. Sweep within the block, which sets the dtype."""
    name, checkpoint, target = flags["data"], flags["checkpoint"], flags["target"]
    outputs, study = {f"--{each}": flags[each] for each in ("csv", "report", "out")}, file_of(name)
    claim_outputs(
        flags["context"], outputs, inputs=(study or Path(name),) if study or target else ()
    )
    if checkpoint and realpath(checkpoint) in [realpath(path) for path in outputs.values() if path]:
        raise ValueError(f"--checkpoint {checkpoint} is a folder, and can't be an output file too")
    import jax

    values = {
        field: [(ranges and Range.of(text)) or parse(field, text) for text in dict.fromkeys(texts)]
        for field in jn.Recipe().in_use
        if (texts := flags[field])
    }
    column_flags = {flag: flags[flag] for flag in COLUMN_FLAGS if flags[flag]}
    options = {each: flags[each] for each in _PASSED_ON} | directions_of(flags["context"])
    options |= {"folds": flags["folds"], "devices": flags["device"]}
    if study:
        if target or column_flags or flags["table_flags"]:
            raise ValueError(f"{study} is Python, so the flags for tables don't apply to it")
        # Before JAX is used, as the file may configure JAX or join a cluster.
        recipe, data = open_study(name, flags["data_name"])
        varied = grid_of(flags["assignments"] or [], ranges) | values
        if ranges:
            recipe, varied = _with_fixed_values(recipe, varied)
    elif flags["assignments"] or flags["data_name"]:
        raise ValueError("--set and --data are for a file of your own, as in study.py:experiment")
    with jax.enable_x64(True) if "float64" in values.get("dtype", ()) else nullcontext():
        if not study:
            if target is None:
                data, loss = built_in(name, bool(flags["table_flags"] or column_flags))
            else:
                data, loss, options["folds"] = from_table(
                    name, target, column_flags, flags["folds"], flags["table_flags"]
                )
            first = {f: each[0] for f, each in values.items() if not isinstance(each[0], Range)}
            recipe = jn.Recipe(**{"loss": loss, **first})
            varied = {f: each for f, each in values.items() if len(each) > 1 or f not in first}
        yield Arguments(recipe, data, varied, options)


def _with_fixed_values(recipe: Any, varied: dict[str, list[Any]]) -> tuple[Any, dict[str, Any]]:
    """A single value isn't searched. It must hold too for the start that the winner is to beat."""
    from jaxnet.sweeping import as_setting

    fixed = {n: v[0] for n, v in varied.items() if len(v) == 1 and not isinstance(v[0], Range)}
    return as_setting(recipe).replace(**fixed), {n: v for n, v in varied.items() if n not in fixed}


def is_first_host() -> bool:
    import jax

    return jax.process_index() == 0
