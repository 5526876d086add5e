"""A member for each fold: its networks and linear models, blended on its stopping rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.ensemble.learning.blending import choose_shares
from jaxnet.tabular.ensemble.learning.lesson import Lesson
from jaxnet.tabular.ensemble.learning.linear import fit_lines
from jaxnet.tabular.ensemble.learning.networks import LEGS, train_networks
from jaxnet.tabular.ensemble.member import Member, Predictor
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.target import Support
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.splitting.splits import Split, Validation

# How often `train_members` calls `advance`.
STAGES = LEGS + 1


class Trained(NamedTuple):
    """`linear` is the blend of the member's linear models alone."""

    member: Member
    linear: Member


def train_members(
    examples: Examples, validation: Validation, settings: Settings, advance: Callable[[], Any]
) -> list[Trained]:
    """One for each split, which never sees that split's scored rows."""
    splits, drifts = list(validation.splits), validation.timeline is not None
    guides = list(range(len(splits)))
    if drifts:
        # The newest rows say most about the future, so the last member learns from them too. When
        # to stop and what to blend is settled by a twin, for which they are held out.
        train, stop, score = splits[-1]
        splits.append(Split(np.union1d(train, stop), stop, score))
        guides.append(guides[-1])
    lessons = [Lesson.of(examples, split, [settings.seed, k]) for k, split in enumerate(splits)]
    lines = [*map(fit_lines, lessons)]
    advance()
    population = settings.population(max(len(split.train) for split in splits))
    networks = train_networks(lessons, guides, population, advance)

    def support_of(lesson: Lesson) -> Support:
        return Support() if examples.classes else Support.of(lesson.train.y, drifts=drifts)

    def blend(k: int, predictors: list[Predictor], shares: Float[np.ndarray, " shares"]) -> Member:
        used = np.flatnonzero(shares)
        kept = [predictors[index] for index in used]
        return Member(lessons[k].encoder, kept, shares[used], support_of(lessons[k]))

    trained = []
    for k, guide in enumerate(guides):
        lesson, count = lessons[guide], len(networks[guide])
        rivals = networks[guide] + lines[guide]
        everyone = blend(guide, rivals, np.ones(len(rivals)))
        answers = everyone.each(everyone.inputs(lesson.stop.cells))
        member = blend(k, networks[k] + lines[k], choose_shares(answers, lesson))
        trained.append(Trained(member, blend(k, lines[k], choose_shares(answers[count:], lesson))))
    return trained[:-2] + trained[-1:] if drifts else trained
