"""Builds the error that lists a program's unsupported features, with the lines that use them."""

import linecache
import os
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxnet.compiler.graph import UnsupportedError

_MAX_NAMES = _MAX_LINES = 3


class Missing(NamedTuple):
    """An unsupported feature, with the MLIR locations of its operation and of its callers."""

    what: str
    locations: Sequence[Any]


def unsupported_error(missing: Sequence[Missing]) -> UnsupportedError:
    lines: dict[str, dict[str, None]] = defaultdict(dict)
    for what, locations in missing:
        found = lines[what]
        if len(found) < _MAX_LINES and (line := _user_line(locations)):
            found[line] = None
    names = list(lines)
    if len(names) > _MAX_NAMES:
        names[_MAX_NAMES - 1 :] = [f"{len(names) - _MAX_NAMES + 1} other things"]
    details = ["\n    ".join([f"  {what}", *found]) for what, found in lines.items()]
    return UnsupportedError(", or ".join(names), *details)


def _user_line(locations: Sequence[Any]) -> str | None:
    """The innermost source line outside any library, or failing that the innermost of all."""
    if not (frames := [frame for location in locations for frame in _frames(location)]):
        return None
    return innermost_line(frames)


def innermost_line(frames: Sequence[tuple[str, int]]) -> str:
    """The first of these (file, line number) that is outside any library, with its source."""
    file, number = min(frames, key=lambda frame: is_library(Path(frame[0])))
    return f"{file}:{number}: {linecache.getline(file, number).strip()}"


def _frames(location: Any) -> Iterator[tuple[str, int]]:
    for file, number in re.findall(r'"([^"]+)":(\d+):\d+', str(location)):
        # MLIR writes a non-ASCII byte as \AB, where Python expects \xAB.
        escaped = re.sub(r"\\(\\|(?=[0-9A-F]{2}))", lambda m: m[0] if m[1] else r"\x", file)
        path = escaped.encode().decode("unicode_escape").encode("latin-1")
        yield os.fsdecode(path), int(number)


def is_library(file: Path) -> bool:
    roots = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_installed or any(map(file.is_relative_to, roots))
