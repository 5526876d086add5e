"""Settings and counts in words."""

import html
from collections.abc import Iterable, Mapping
from typing import Any


def as_written(value: object) -> str:
    """A setting's value as people write it, and as the command line takes it.

    >>> [as_written(value) for value in ((2,), (16, 16), (), 0.1 + 0.2, "relu")]
    ['2', '16,16', 'none', '0.3', 'relu']
    """
    if isinstance(value, tuple) and all(isinstance(width, int) for width in value):
        return ",".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe(setting: Mapping[str, Any]) -> str:
    named = (f"{name}={as_written(value)}" for name, value in setting.items())
    return ", ".join(named) or "the only setting"


def html_paragraph(text: str) -> str:
    """An escaped paragraph that keeps its line breaks and indentation."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>'


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 4) -> str:
    """Join the first `most` names, and count the rest.

    >>> listing("abc", 2)
    'a, b and 1 more'
    """
    listed = list(names)
    return ", ".join(listed[:most]) + f" and {len(listed) - most:,} more" * (len(listed) > most)
