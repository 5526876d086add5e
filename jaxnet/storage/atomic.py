"""Writing a file so that a reader sees the old one or the whole new one, never a part."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_OUTPUT, STANDARD_ERROR = 1, 2


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe, a device such as /dev/null or NUL, or standard output or error."""
    return Path(path).is_fifo() or Path(path).is_char_device() or bool(descriptor_of(path))


def descriptor_of(path: PathLike) -> int | None:
    """1 or 2 if `path` is this process's standard output or error, which may be a plain file."""
    for descriptor in (STANDARD_OUTPUT, STANDARD_ERROR):
        with suppress(OSError):
            # Windows gives every device and pipe inode 0, so NUL would pass for the console.
            if (own := os.fstat(descriptor)).st_ino and os.path.samestat(Path(path).stat(), own):
                return descriptor
    return None


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after the work whose result would go to `path`."""
    if is_stream(path):
        # On Windows, `access` reads a file's attributes, which a device may not have.
        if sys.platform != "win32" and not descriptor_of(path) and not os.access(path, os.W_OK):
            raise PermissionError(f"can't write {path}: it is read-only")
        return
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"can't write {path}: it is a folder")
    if os.path.lexists(target) and not target.is_file():
        raise OSError(f"can't write {path}: it is not a file or a pipe")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"can't write {path}: there is no folder {Path(path).parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"can't write {path}: its folder is read-only")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch file. On success it replaces `path`, or is copied to it if that is a stream.

    A writer never gets `path` itself, as some rename a file of their own over what they are given.
    """
    check_writable(path)
    try:
        with _sending(path) if is_stream(path) else _renaming(Path(path).resolve()) as scratch:
            yield scratch
    except OSError as error:
        # The original error names the scratch file, or no file.
        raise type(error)(f"can't write {path}: {error.strerror or error}") from error


@contextmanager
def _renaming(target: Path) -> Iterator[Path]:
    # Truncated, as the target's name may already be of the greatest length allowed.
    scratch = target.with_name(f".{target.name[:60]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        scratch.touch()
        mode = (target if target.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)
        scratch.replace(target)
        _sync_folder(target.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can. The file is in place either way."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _sending(path: PathLike) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="jaxnet-") as folder:
        scratch = Path(folder, "scratch")
        yield scratch
        if descriptor := descriptor_of(path):
            sys.stdout.flush()
        # Opening standard output again would empty a file that the shell appends to.
        opened = os.dup(descriptor) if descriptor else os.open(path, os.O_WRONLY)
        with os.fdopen(opened, "wb") as stream, scratch.open("rb") as source:
            shutil.copyfileobj(source, stream)
