"""Telling a user's mistake, or a lack of the machine's, from a bug in jaxnet."""

import dis
import errno
import re
import sys
import traceback
from types import TracebackType

MISTAKE, BUG = 2, 70

_RAISE = dis.opmap["RAISE_VARARGS"]
# Native libraries have no type of exception for this.
_NO_MEMORY = re.compile(
    r"RESOURCE_EXHAUSTED|out of memory|bad_alloc|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


def explain(error: Exception) -> int:
    """Say on standard error what went wrong, and give the exit status."""
    errors = error.exceptions if isinstance(error, ExceptionGroup) else (error,)
    lines = []
    for each in errors:
        if (line := _as_mistake(each)) is None:
            traceback.print_exception(each)
        lines.append(line)
    bug = "this is a bug in jaxnet, not a mistake of yours; please report it with the lines above"
    said = "; ".join(dict.fromkeys(bug if line is None else line for line in lines))
    print(f"jaxnet: {' '.join(said.splitlines())}", file=sys.stderr)
    return BUG if None in lines else MISTAKE


def _as_mistake(error: Exception) -> str | None:
    if _is_refusal(error):
        return str(error)
    if shortage := _shortage_behind(error):
        detail = str(shortage).strip().partition("\n")[0]
        return f"out of memory{detail and f' ({detail})'}: ask for less, or allow jaxnet more"
    if type(error) is ImportError and not _origin_in_jaxnet(error):
        return f"a library can't load, for lack of memory or a broken installation: {error}"
    # These come from the user's files, terminal and installation, whoever notices.
    return str(error) if isinstance(error, OSError | UnicodeError | ModuleNotFoundError) else None


def _shortage_behind(error: BaseException | None) -> BaseException | None:
    """The first lack of memory among its causes. An import that meets one raises something else."""
    if error is None:
        return None
    is_shortage = (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or _NO_MEMORY.search(str(error))
    )
    earlier = _shortage_behind(error.__cause__ or error.__context__)
    return earlier or (error if is_shortage else None)


def _is_refusal(error: BaseException) -> bool:
    """Whether jaxnet raised it on purpose: by a `raise` of its own, and not to pass on a slip."""
    if not isinstance(error, ValueError | TypeError | NotImplementedError):
        return False
    origin, cause = _origin_in_jaxnet(error), error.__cause__
    if origin is None or origin.tb_frame.f_code.co_code[origin.tb_lasti] != _RAISE:
        return False
    if cause and type(cause) in (ValueError, TypeError) and _origin_in_jaxnet(cause):
        return _is_refusal(cause)
    return True


def _origin_in_jaxnet(error: BaseException) -> TracebackType | None:
    """Where it arose, unless that is in another package."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    module = step.tb_frame.f_globals.get("__name__", "") if step else ""
    return step if module.partition(".")[0] == "jaxnet" else None
