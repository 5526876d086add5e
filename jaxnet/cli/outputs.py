"""A command's outputs: checked before any work, and each tried after it."""

import errno
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from os.path import realpath
from pathlib import Path

from typer import Context

from jaxnet.storage.atomic import STANDARD_OUTPUT, check_writable, descriptor_of


def claim_outputs(
    context: Context, outputs: dict[str, Path | None], inputs: tuple[Path, ...] = ()
) -> None:
    """`outputs` maps flags to paths. None may be an input, or the same as another.

    If one is standard output, the command prints to standard error, so as not to spoil it.
    """
    taken = {realpath(path): "a file that this command reads" for path in inputs}
    for flag, path in outputs.items():
        if path is not None:
            check_writable(path)
            if realpath(path) in taken:
                raise ValueError(f"{flag} {path} would overwrite {taken[realpath(path)]}")
            taken[realpath(path)] = f"the file of {flag}"
            if descriptor_of(path) == STANDARD_OUTPUT:
                context.with_resource(redirect_stdout(sys.stderr))


def try_each(*steps: Callable[[], object]) -> None:
    """Take every step, even if some fail, and then raise what went wrong."""
    failures: list[Exception] = []
    for step in steps:
        try:
            step()
        except ExceptionGroup as group:
            failures += group.exceptions
        except Exception as error:
            # A reader of what is printed, such as `head`, may leave once it has all that it wants.
            if getattr(error, "errno", None) != errno.EPIPE:
                failures.append(error)
    if failures:
        raise ExceptionGroup("some outputs failed", failures)
