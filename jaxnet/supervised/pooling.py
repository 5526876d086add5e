"""A plan's data, pooled so that runs on different folds and datasets can share a program."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from jaxnet.network.activations import get_activation
from jaxnet.network.losses import Loss
from jaxnet.supervised.plan import RecipePlan
from jaxnet.supervised.scores import Targets
from jaxnet.supervised.single_runs import draw_many
from jaxnet.supervised.versions import ROWS, TEST_ROWS
from jaxnet.training.architecture import Architecture
from jaxnet.training.data.batches import Pool, Subsets
from jaxnet.training.data.randomness import Stream
from jaxnet.training.data.task import Data, Draws, Source, Task
from jaxnet.training.fingerprints import trace_of_task
from jaxnet.training.objective import loss_of
from jaxnet.training.preparation import pool_of, sample_pool
from jaxnet.training.recipe import Recipe

_Indices: TypeAlias = Int[np.ndarray, " _"]

# A task's targets are judged from a few runs' draws, of about this many rows in all.
_SAMPLED_RUNS, _SAMPLED_ROWS = (4, 64), 1024
_CLASS_OUTPUTS = ("sigmoid", "softmax", "step")


class PooledData(NamedTuple):
    """Datasets of like shape. Subset i of both sources belongs to the plan's split `splits[i]`."""

    splits: Int[np.ndarray, " subsets"]
    train: Source
    test: Source | None
    targets: Targets
    some_targets: Float[np.ndarray, "rows outputs"]
    digests: dict[str, str]

    @property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(each.task for each in (self.train, self.test) if isinstance(each, Draws))


class _Checked(NamedTuple):
    """A checked dataset or task, a sample of its rows, and for a task the digest of its trace."""

    source: Any
    sample: Pool
    digest: str = ""


def pool_data(plan: RecipePlan, settings: list[int]) -> list[PooledData]:
    """Check the data against some settings that differ only in floats, and pool it."""
    recipes = [plan.settings[setting] for setting in settings]
    alike: dict[Any, dict[int, list[_Checked]]] = defaultdict(dict)
    for index, data in enumerate(plan.datasets):
        where = "" if plan.names is None else f"data {plan.names[index]!r}: "
        try:
            architecture = plan.architecture(settings[0], index)
            parts = [_checked(data, Stream.ROWS, recipes, architecture)]
            if plan.tests is not None:
                where += "test: "
                parts.append(_checked(plan.tests[index], Stream.TEST_ROWS, recipes, architecture))
        except ValueError as error:
            raise ValueError(f"{where}{error}") from error.__cause__
        # Rows are padded to the longest dataset's, so only those within a factor of 2 share.
        length = (len(data).bit_length(), index if isinstance(data, Task) else None)
        test_task = parts[-1].source if isinstance(parts[-1].source, Draws) else None
        targets = _kind_of_targets([p.sample for p in parts], loss_of(recipes[0], architecture))
        alike[architecture, length, test_task, targets][index] = parts
    return [_pool(plan, members, targets) for (*_, targets), members in alike.items()]


def _checked(data: Data, stream: Stream, recipes: list[Recipe], net: Architecture) -> _Checked:
    if not isinstance(data, Task):
        pool = pool_of(data, recipes[0], net)
        return _Checked(pool, pool)
    runs = int(np.clip(_SAMPLED_ROWS // data.rows, *_SAMPLED_RUNS))
    spread = [recipes[place] for place in np.linspace(0, len(recipes) - 1, runs).astype(int)]
    digest = trace_of_task(data, recipes[0], net).digest
    drawn = draw_many(data, stream, digest, spread, np.arange(runs, dtype=np.uint32))
    x, y = (np.concatenate(table[:, :_SAMPLED_ROWS]) for table in drawn)
    sample = sample_pool(data, x, y, recipes[0], net)
    return _Checked(Draws(data, stream, net.sizes[-1]), sample, digest)


def _kind_of_targets(pools: Sequence[Pool], loss: Loss) -> Targets:
    # Targets that are all alike, such as a residual's zeros, are classes only if the loss says so.
    is_for_classes = get_activation(loss.output).name in _CLASS_OUTPUTS or loss.threshold != 0.5
    if (loss.name == "mse" or not is_for_classes) and not np.ptp(pools[0].y, axis=0).any():
        return "numbers"
    if not all(((pool.y == 0) | (pool.y == 1)).all() for pool in pools):
        return "numbers"
    one_hot = all(pool.y.shape[1] > 1 and (pool.y.sum(axis=1) == 1).all() for pool in pools)
    return "one_hot" if one_hot else "labels"


def _pool(plan: RecipePlan, members: dict[int, list[_Checked]], targets: Targets) -> PooledData:
    folds, first = plan.shape[2], next(iter(members.values()))
    splits = (np.array([*members])[:, None] * folds + np.arange(folds)).ravel()
    joined, rows = _join([parts[0].source for parts in members.values()])
    train, test = joined if len(members) == 1 else _with_subsets(joined, rows), None
    if plan.folds is not None:
        pairs = [
            (own[fold.train], own[fold.test])
            for index, own in zip(members, rows, strict=True)
            for fold in plan.folds[index]
        ]
        train, test = (_with_subsets(joined, side) for side in zip(*pairs, strict=True))
    elif plan.tests is not None and len({plan.tests[index] for index in members}) == 1:
        test = first[1].source
    elif plan.tests is not None:
        test = _with_subsets(*_join([parts[1].source for parts in members.values()]))
    digests = {
        role: p.digest for role, p in zip((ROWS, TEST_ROWS), first, strict=False) if p.digest
    }
    return PooledData(splits, train, test, targets, np.asarray(first[0].sample.y), digests)


def _join(pools: list[Any]) -> tuple[Source, list[_Indices]]:
    """The pools end to end, and where each one's rows are. A task comes alone."""
    ends = np.cumsum([pool.most_rows for pool in pools])
    rows = [np.arange(end - pool.most_rows, end) for pool, end in zip(pools, ends, strict=True)]
    if len(pools) == 1:
        return pools[0], rows
    x, y = np.concatenate([pool.x for pool in pools]), np.concatenate([pool.y for pool in pools])
    if all(pool.weights is None for pool in pools):
        return Pool(x, y), rows
    weights = [np.ones(len(p.x), x.dtype) if p.weights is None else p.weights for p in pools]
    return Pool(x, y, np.concatenate(weights)), rows


def _with_subsets(pool: Source, subsets: Sequence[_Indices]) -> Source:
    counts = np.array([len(rows) for rows in subsets], np.int32)
    members = np.zeros((len(subsets), counts.max()), np.int32)
    members[np.arange(counts.max()) < counts[:, None]] = np.concatenate(subsets)
    if isinstance(pool, Draws):
        return dataclasses.replace(pool, subsets=Subsets(members, counts, None))
    means = None
    if pool.weights is not None:
        means = np.array([pool.weights[rows].mean() for rows in subsets], pool.x.dtype)
        if not means.all():
            raise ValueError("one side of a fold has only rows of weight zero")
    return pool._replace(subsets=Subsets(members, counts, means))
