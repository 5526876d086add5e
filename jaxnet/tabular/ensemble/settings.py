"""How an ensemble is trained, and the recipes that follow from that for a table's size."""

import math
from dataclasses import dataclass

from jaxnet.checks import whole_number
from jaxnet.tabular.ensemble.member import ACTIVATION
from jaxnet.tabular.features.splitting.splits import FEWEST_FOLDS
from jaxnet.training.recipe import Recipe

# Of each round, for up to SMALL rows. Strong decay shows which inputs matter, and suits noisy
# tables; weak decay suits exact ones.
_DECAYS = (2.0, 1.0, 0.1)
SMALL = 1024


@dataclass(frozen=True)
class Settings:
    """`None` means: to suit the number of rows."""

    hidden: tuple[int, ...] | None = None
    folds: int = 10
    steps: int | None = None
    learning_rate: float = 0.02
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("folds", self.folds, FEWEST_FOLDS)
        if self.steps is not None:
            whole_number("steps", self.steps)
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"the seed must be from 0 to 2^32 - 1, not {self.seed}")

    def recipes(self, rows: int, loss: str) -> list[Recipe]:
        """One for each round. They differ only in a float field, so they share a program."""
        is_small = rows <= 2 * SMALL
        batch_size = 64 if is_small else 128 if rows <= 16 * SMALL else 256
        steps = self.steps or (2048 if is_small else 4096 if rows <= 16 * SMALL else 8192)
        widths = (64, 64) if is_small else (128, 128)
        recipe = Recipe(
            hidden=widths if self.hidden is None else self.hidden,
            activation=ACTIVATION,
            loss=loss,
            init_scale=0.5,
            learning_rate=self.learning_rate,
            schedule="warmup_cosine",
            epochs=math.ceil(steps * batch_size / rows),
            batch_size=batch_size,
        )
        # The more rows there are, the less a network needs holding back.
        return [recipe.replace(weight_decay=decay * SMALL / rows) for decay in _DECAYS]
