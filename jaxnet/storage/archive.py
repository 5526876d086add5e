"""The container of everything that jaxnet saves: safetensors, with JSON and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from jaxnet.storage.atomic import PathLike, replacing
from jaxnet.storage.migrations import migrate

FORMAT = 3

Arrays: TypeAlias = dict[str, NDArray[Any]]


class DamagedFileError(ValueError):
    """The file is cut short, altered, or not jaxnet's."""


class Archive(NamedTuple):
    kind: str
    metadata: dict[str, Any]
    arrays: Arrays


def write(path: PathLike, archive: Archive) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in archive.arrays.items()}
    text = json.dumps(archive.metadata, default=_as_plain)
    header = {
        "jaxnet_format": str(FORMAT),
        "kind": archive.kind,
        "metadata": text,
        "sha256": digest(archive.kind + text, arrays),
    }
    with replacing(path) as scratch:
        try:
            safetensors.numpy.save_file(arrays, scratch, header)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None


def read(path: PathLike) -> Archive:
    """Load and verify a file, and migrate it to the current format."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            version = int(header["jaxnet_format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = version > FORMAT or header["sha256"] == digest(
            header["kind"] + header["metadata"], arrays
        )
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedFileError(f"{path} is damaged, or was not saved by jaxnet") from None
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, newer than this jaxnet's {FORMAT}: upgrade jaxnet"
        )
    if not intact:
        raise DamagedFileError(f"{path} is damaged: its contents don't match its checksum")
    kind, metadata = header["kind"], json.loads(header["metadata"])
    return Archive(kind, *migrate(kind, (metadata, arrays), version))


def digest(text: str, arrays: Arrays) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        checksum.update(np.ravel(array).view(np.uint8).data)
    return checksum.hexdigest()


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    lead = f"{prefix}/"
    return {name[len(lead) :]: array for name, array in arrays.items() if name.startswith(lead)}


def _as_plain(value: object) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"can't save a {type(value).__name__}")
    return value.tolist()
