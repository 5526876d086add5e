"""The progress bar of sweeps, searches and fits."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, bar_format: str, show: bool) -> "tqdm[Any]":
    """A bar that appears after half a second, in a terminal or a notebook but not in a log file."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    # With None, tqdm shows the bar only on a terminal.
    disable = True if not show else False if in_notebook else None
    return tqdm(total=total, disable=disable, leave=False, delay=0.5, bar_format=bar_format)
