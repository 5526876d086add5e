"""The error for a program that a kernel can't have: all that is missing, and where it is used."""

import linecache
import os
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxnet.compiler.graph import UnsupportedError

_MOST_NAMES = _MOST_LINES = 3


class Missing(NamedTuple):
    """`locations` are MLIR's: of an operation, and then of the calls that led to it."""

    what: str
    locations: Sequence[Any]


def refusal(missing: Sequence[Missing]) -> UnsupportedError:
    lines: dict[str, dict[str, None]] = defaultdict(dict)
    for what, locations in missing:
        found = lines[what]
        if len(found) < _MOST_LINES and (line := _own_line(locations)):
            found[line] = None
    names = list(lines)
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} other things"]
    details = ["\n    ".join([f"  {what}", *found]) for what, found in lines.items()]
    return UnsupportedError(", or ".join(names), *details)


def _own_line(locations: Sequence[Any]) -> str | None:
    """The innermost line that is in no library, or failing that the innermost of all."""
    if not (frames := [frame for location in locations for frame in _frames(location)]):
        return None
    file, number = min(frames, key=lambda frame: _is_library(Path(frame[0])))
    return f"{file}:{number}: {linecache.getline(file, number).strip()}"


def _frames(location: Any) -> Iterator[tuple[str, int]]:
    for file, number in re.findall(r'"([^"]+)":(\d+):\d+', str(location)):
        # MLIR escapes the bytes of other alphabets as Python does, but for the x.
        escaped = re.sub(r"\\(\\|(?=[0-9A-F]{2}))", lambda m: m[0] if m[1] else r"\x", file)
        path = escaped.encode().decode("unicode_escape").encode("latin-1")
        yield os.fsdecode(path), int(number)


def _is_library(file: Path) -> bool:
    homes = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_installed or any(map(file.is_relative_to, homes))
