"""A command's output files: checked before any work, and each attempted even if another fails."""

import errno
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from os import devnull
from os.path import realpath
from pathlib import Path

from typer import Context

from jaxnet.storage.atomic import STANDARD_OUTPUT, check_writable, descriptor_of


def claim_outputs(
    context: Context, outputs: dict[str, Path | None], inputs: tuple[Path, ...] = ()
) -> None:
    """Check `outputs`, a map from flags to paths: each is writable, no input, and no duplicate.

    If one is standard output, the command prints to standard error, so as not to corrupt it.
    """
    taken = {realpath(path): "a file that this command reads" for path in inputs}
    for flag, path in outputs.items():
        if path is not None:
            check_writable(path)
            if realpath(path) in taken:
                raise ValueError(f"{flag} {path} would overwrite {taken[realpath(path)]}")
            if realpath(path) != realpath(devnull):
                taken[realpath(path)] = f"the file of {flag}"
            if descriptor_of(path) == STANDARD_OUTPUT:
                context.with_resource(redirect_stdout(sys.stderr))


def try_each(*steps: Callable[[], object]) -> None:
    """Call every step, even if some fail, and then raise the failures as a group."""
    failures: list[Exception] = []
    for step in steps:
        try:
            step()
        except ExceptionGroup as group:
            failures += group.exceptions
        except Exception as error:
            # A closed pipe is no failure: a reader such as `head` exits once it has enough.
            if getattr(error, "errno", None) != errno.EPIPE:
                failures.append(error)
    if failures:
        raise ExceptionGroup("some outputs failed", failures)
