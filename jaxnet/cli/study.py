"""Loading a user's Python file, for `jaxnet sweep study.py:NAME`."""

import importlib.util
import sys
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any

from jaxnet.cli.recipe_flags import Range, parse_knob


def file_of(argument: str) -> Path | None:
    """The Python file that a command's argument names, if it names one."""
    names = argument, argument.rpartition(":")[0]
    return next((Path(name) for name in names if name.endswith(".py")), None)


def open_study(argument: str, data: str | None) -> tuple[Any, Any]:
    """The file's variable to sweep, and its variable called `data`, if one is named."""
    path = file_of(argument)
    assert path is not None
    if argument.endswith(".py"):
        raise ValueError(f"say what to sweep, as in {argument}:experiment")
    variables = _import_file(path)

    def variable(name: str) -> Any:
        if name not in variables:
            known = [each for each in variables if not each.startswith("_")]
            raise ValueError(f"{path} defines no {name!r}, only {', '.join(known)}")
        return variables[name]

    return variable(argument.rpartition(":")[2]), None if data is None else variable(data)


def grid_of(assignments: list[str], ranges: bool = False) -> dict[str, list[Any]]:
    """The grid from `--set KNOB=VALUE` flags. Setting a knob again adds another value."""
    grid = defaultdict(list)
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise ValueError(
                f"--set takes KNOB=VALUE, such as learning_rate=0.01, not {assignment!r}"
            )
        grid[name.replace("-", "_")].append((ranges and Range.of(text)) or parse_knob(text))
    return dict(grid)


def _import_file(path: Path) -> dict[str, Any]:
    """The file's variables. Code under `if __name__ == "__main__"` doesn't run."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    # A fixed module name, as the file's own name may shadow a library.
    spec = importlib.util.spec_from_file_location("jaxnet_study", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    # A script may parse its arguments as it is imported, and ours are not for it.
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}," for frame in frames if frame.filename == spec.origin]
        raise ValueError(
            f"{path}{''.join(lines[-1:])} raised {type(error).__name__}: {error}"
        ) from None
    finally:
        sys.argv = arguments
    return vars(module)
