"""How errors grow with the time since a member's last training row."""

from dataclasses import dataclass

import numpy as np

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.target import Reals
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Cells
from jaxnet.tabular.features.splitting.splits import Split

# That of a random walk, and that of a trend that the member missed.
_POWERS = (0.5, 1.0)
# Growth by the longest horizon that was tried, before the power.
_GROWTHS = np.array([0, *np.logspace(-1, 2.5, 15)])
_MOST_ROWS = 512


@dataclass(frozen=True)
class Drift:
    """Errors are (1 + `rate` * horizon) ** `power` times those at the time `now`.

    `number` is the place of the time in `Cells.numbers`. At a negative rate, they grow backwards.
    """

    number: int
    now: float
    rate: float
    power: float

    def growth(self, cells: Cells, now: Reals | None = None) -> Reals:
        horizons = cells.numbers[:, self.number] - (self.now if now is None else now)
        return np.asarray((1 + np.fmax(self.rate * horizons, 0)) ** self.power)


def fit_drift(
    examples: Examples,
    number: int,
    judged: list[tuple[Member, Split]],
    last: Split,
    logarithmic: bool,
) -> Drift:
    """The likeliest, from each member's errors on all the rows that came after its own.

    The `last` members learn from their stopping rows too, but no error shows what that gains. So
    their horizons are counted like the others', from before those rows.
    """
    times, each = examples.cells.numbers[:, number], []
    for index, (member, split) in enumerate(judged):
        later = np.concatenate([after.score for _, after in judged[index:]])
        rows = later[:: 1 + len(later) // _MOST_ROWS]
        both = np.stack([member(examples.cells.take(rows))[:, 0], examples.y[rows]])
        errors = abs(np.subtract(*(np.log(both) if logarithmic else both)))
        each.append((np.fmax(times[rows] - np.fmax.reduce(times[split.train]), 0), errors))
    horizons, errors = map(np.concatenate, zip(*each, strict=True))

    def misfit(drift: Drift) -> float:
        """Minus the log likelihood of Laplace's distribution, but for a constant."""
        growth = (1 + drift.rate * horizons) ** drift.power
        return float(np.mean(errors / growth) * np.exp(np.log(growth).mean()))

    now, rates = float(np.fmax.reduce(times[last.train])), _GROWTHS / (horizons.max() or np.inf)
    return min((Drift(number, now, float(r), p) for p in _POWERS for r in rates), key=misfit)
