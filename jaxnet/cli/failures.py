"""Telling a user's mistake, or a lack of resources, from a bug in jaxnet."""

import dis
import errno
import re
import sys
import traceback
from types import TracebackType

USER_ERROR, BUG = 2, 70

_RAISE = dis.opmap["RAISE_VARARGS"]
# Native libraries report running out of memory only in their messages.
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
    return BUG if None in lines else USER_ERROR


def _as_mistake(error: Exception) -> str | None:
    if _is_deliberate(error):
        return str(error)
    if memory_error := _memory_error_in(error):
        detail = str(memory_error).strip().partition("\n")[0]
        return f"out of memory{detail and f' ({detail})'}: ask for less, or allow jaxnet more"
    if type(error) is ImportError and not _origin_in_jaxnet(error):
        return f"a library can't load, for lack of memory or a broken installation: {error}"
    # These errors come from the user's files, terminal or installation, wherever they are raised.
    return str(error) if isinstance(error, OSError | UnicodeError | ModuleNotFoundError) else None


def _memory_error_in(error: BaseException | None) -> BaseException | None:
    """The earliest out-of-memory error in the chain of causes: imports wrap those in others."""
    if error is None:
        return None
    is_out_of_memory = (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or _NO_MEMORY.search(str(error))
    )
    earlier = _memory_error_in(error.__cause__ or error.__context__)
    return earlier or (error if is_out_of_memory else None)


def _is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` in jaxnet made the error, other than to wrap an accidental one."""
    if not isinstance(error, ValueError | TypeError | NotImplementedError):
        return False
    origin, cause = _origin_in_jaxnet(error), error.__cause__
    if origin is None or origin.tb_frame.f_code.co_code[origin.tb_lasti] != _RAISE:
        return False
    if cause and type(cause) in (ValueError, TypeError) and _origin_in_jaxnet(cause):
        return _is_deliberate(cause)
    return True


def _origin_in_jaxnet(error: BaseException) -> TracebackType | None:
    """The innermost traceback entry of the error, or None if that is outside jaxnet."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    module = step.tb_frame.f_globals.get("__name__", "") if step else ""
    return step if module.partition(".")[0] == "jaxnet" else None
