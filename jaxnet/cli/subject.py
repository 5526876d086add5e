"""From the flags that `sweep` and `search` share to the arguments of their Python calls."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os.path import realpath
from pathlib import Path
from typing import Any, NamedTuple

import jaxnet as jn
from jaxnet.cli.comparing import directions_of
from jaxnet.cli.outputs import claim_outputs
from jaxnet.cli.recipe_flags import Range, parse
from jaxnet.cli.study import file_of, grid_of, open_study
from jaxnet.cli.sweep_data import ROLES, built_in, from_table

_PASSED_ON = ("keep_best", "keep_nets", "tolerance", "backend", "checkpoint", "until")


class Call(NamedTuple):
    """`varied` has the values, or the ranges, of what the flags vary."""

    subject: Any
    data: Any
    varied: dict[str, list[Any]]
    options: dict[str, Any]


@contextmanager
def opened(flags: dict[str, Any], ranges: bool = False) -> Iterator[Call]:
    """The outputs are checked first. The call must be made inside the block."""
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
    roles = {role: flags[role] for role in ROLES if flags[role]}
    options = {each: flags[each] for each in _PASSED_ON} | directions_of(flags["context"])
    options |= {"folds": flags["folds"], "devices": flags["device"]}
    if study:
        if target or roles or flags["table_flags"]:
            raise ValueError(f"{study} is Python, so the flags for tables don't apply to it")
        # First of all, as the file may set JAX's switches or join a cluster.
        subject, data = open_study(name, flags["data_name"])
        varied = grid_of(flags["assignments"] or [], ranges) | values
    elif flags["assignments"] or flags["data_name"]:
        raise ValueError("--set and --data are for a file of your own, as in study.py:experiment")
    with jax.enable_x64(True) if "float64" in values.get("dtype", ()) else nullcontext():
        if not study:
            if target is None:
                data, loss = built_in(name, bool(flags["table_flags"] or roles))
            else:
                data, loss, options["folds"] = from_table(
                    name, target, roles, flags["folds"], flags["table_flags"]
                )
            first = {f: each[0] for f, each in values.items() if not isinstance(each[0], Range)}
            subject = jn.Recipe(**{"loss": loss, **first})
            varied = {f: each for f, each in values.items() if len(each) > 1 or f not in first}
        yield Call(subject, data, varied, options)


def is_first_host() -> bool:
    import jax

    return jax.process_index() == 0
