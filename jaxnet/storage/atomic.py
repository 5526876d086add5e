"""Writing a file so that a reader sees the old one or the whole new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after the work whose result would go to `path`."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"can't write {path}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"can't write {path}: there is no folder {Path(path).parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"can't write {path}: its folder is read-only")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path, which replaces `path` if the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device, such as /dev/stdout, is written to and never replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        scratch.touch()
        mode = (target if target.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
