"""What the findings say about failed runs."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxnet.stats.labels import count_of


class Failures(NamedTuple):
    """The usual cause of failure and its remedy, if known, and the sentences to print."""

    cause: str | None
    remedy: str | None
    sentences: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.sentences).replace(" \n", "\n")


def count_failures(
    solved: Bool[np.ndarray, " runs"], is_known: bool, failed: Bool[np.ndarray, " runs"], word: str
) -> Failures:
    """Count unsolved runs if `is_known`, and failed runs, which `word` may call "diverged"."""
    if solved.all():
        return Failures(None, None, ["Every run solved the task."])
    runs, said = count_of(len(solved), "run"), []
    if is_known:
        said.append(f"{np.sum(~solved):,} of {runs} didn't solve the task.")
    if 0 < failed.sum() < len(failed):
        said.append(f"{failed.sum():,} of {runs} {'diverged' if word == 'diverged' else 'failed'}.")
    return Failures(None, None, said)
