"""The entry point."""

import os
import shlex
import sys

import typer

from jaxnet.cli.fit import fit
from jaxnet.cli.predict import predict
from jaxnet.cli.replay import replay
from jaxnet.cli.sweep import sweep

_INTERRUPTED = 130

app = typer.Typer(
    help="Train thousands of small neural networks at once, and learn which results are luck.",
    epilog="\b\nExample:\n  jaxnet sweep xor --hidden 2 --hidden 8 --seeds 500",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(sweep)
app.command()(replay)
app.command()(fit)
app.command()(predict)


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    typed = shlex.join(["jaxnet", *arguments])
    try:
        status = app(arguments or ["--help"], prog_name="jaxnet", standalone_mode=False, obj=typed)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except typer.TyperException as error:
        return _fail(error.format_message())
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        return _fail(str(error))
    return status or 0


def run() -> int:
    """The `jaxnet` program."""
    status = main()
    if status == _INTERRUPTED:
        # Python would first wait for any compilation in progress, which can't be cut short.
        sys.stdout.flush()
        os._exit(status)
    return status


def _fail(message: str) -> int:
    print(f"jaxnet: {' '.join(message.splitlines())}", file=sys.stderr)
    return 2
