"""Checking where a command will write, before it does any work."""

from pathlib import Path

from jaxnet.storage.atomic import check_writable


def check_outputs(outputs: dict[str, Path | None], inputs: tuple[Path, ...] = ()) -> None:
    """`outputs` maps flags to paths. None may be an input, or the same as another."""
    taken = {path.resolve(): "a file that this command reads" for path in inputs}
    for flag, path in outputs.items():
        if path is not None:
            check_writable(path)
            if path.resolve() in taken:
                raise ValueError(f"{flag} {path} would overwrite {taken[path.resolve()]}")
            taken[path.resolve()] = f"the file of {flag}"
