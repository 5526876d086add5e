"""The entry point."""

import gc
import io
import os
import shlex
import sys
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from jaxnet import __version__
from jaxnet.cli.address_space import reserve_little_if_limited
from jaxnet.cli.compare import compare
from jaxnet.cli.export import export
from jaxnet.cli.failures import USER_ERROR, explain
from jaxnet.cli.fit import fit
from jaxnet.cli.outputs import try_each
from jaxnet.cli.predict import predict
from jaxnet.cli.replay import replay
from jaxnet.cli.search import search
from jaxnet.cli.sweep import sweep
from jaxnet.system.interrupts import repeated_ctrl_c_ignored

_OBJECTS_OF_IMPORTS = 1_000_000
# Some releases of Typer use Click's UsageError, and others have a copy that they don't export.
_UsageError: Any = typer.BadParameter.__base__


class _Command(TyperCommand):
    """Refuses a second value for a flag that takes one, where Typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple:
                name = " or ".join([*flag.opts, *flag.secondary_opts])
                raise ValueError(f"{name} can be given only once, not {count} times")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Train thousands of small neural networks at once, and learn which results are luck.",
    epilog="\b\nExample:\n  jaxnet sweep xor --hidden 2 --hidden 8 --seeds 500",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (sweep, search, compare, replay, export, fit, predict):
    app.command(cls=_Command)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxnet {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    typed = shlex.join(["jaxnet", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the terminal's encoding lacks, rather than lose the results.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with repeated_ctrl_c_ignored():
            status = app(arguments or ["--help"], "jaxnet", standalone_mode=False, obj=typed)
        try_each(sys.stdout.flush)
    except _UsageError as error:
        print(f"jaxnet: {' '.join(error.format_message().splitlines())}", file=sys.stderr)
        return USER_ERROR
    except Exception as error:
        return explain(error)
    return status or 0


def _delay_first_gc() -> None:
    """Imports make many objects and no garbage, and collecting takes a fifth of their time."""
    usual = gc.get_threshold()
    gc.callbacks.append(lambda *_: gc.set_threshold(*usual))
    gc.set_threshold(_OBJECTS_OF_IMPORTS)


def run() -> NoReturn:
    """The `jaxnet` program."""
    reserve_little_if_limited()
    _delay_first_gc()
    status = main()
    for stream in (sys.stdout, sys.stderr):
        # `main` has dealt with any failure.
        with suppress(OSError):
            stream.flush()
    # A normal exit would tear down every module, and wait for any compilation in progress.
    os._exit(status)
