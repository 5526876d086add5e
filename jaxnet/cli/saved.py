"""Opening a saved sweep, for the commands that look into one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import jaxnet as jn
from jaxnet.cli.recipe_flags import optax_optimizers

if TYPE_CHECKING:
    from jaxnet import SweepResult

SavedSweep = Annotated[Path, Argument(help="A result saved by sweep --out, or by jaxnet.save.")]


@contextmanager
def open_sweep(file: Path) -> Iterator["SweepResult"]:
    """In the block, JAX computes in the precision that the sweep had."""
    import jax

    result = jn.load(file, optax_optimizers())
    if not isinstance(result, jn.SweepResult):
        raise ValueError(f"{file} is not the result of a sweep")
    with jax.enable_x64(any(setting.dtype == "float64" for setting in result.plan.settings)):
        yield result
