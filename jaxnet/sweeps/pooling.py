"""A plan's data, pooled so that runs on different folds and datasets can share a program."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int

from jaxnet.engine.measures import Targets
from jaxnet.network.examples import check_width
from jaxnet.sweeps.plan import Plan
from jaxnet.training.batches import Pool, Subsets
from jaxnet.training.preparation import architecture_of, loss_of, pool_of
from jaxnet.training.recipe import Recipe

_Indices: TypeAlias = Int[np.ndarray, " rows"]


class PooledData(NamedTuple):
    """Datasets of like shape. Subset i of both pools belongs to the plan's split `splits[i]`."""

    splits: Int[np.ndarray, " subsets"]
    train: Pool
    test: Pool | None
    targets: Targets


def pool_data(plan: Plan, recipe: Recipe) -> list[PooledData]:
    """Check the data against a recipe's loss and precision, and pool it."""
    loss = loss_of(recipe, plan.start)
    alike: dict[Any, list[tuple[int, list[Pool]]]] = defaultdict(list)
    for index, data in enumerate(plan.datasets):
        where = "" if plan.names is None else f"data {plan.names[index]!r}: "
        try:
            sizes = architecture_of(recipe, data, plan.start).sizes
            pools = [pool_of(data, loss, sizes[-1], recipe.dtype)]
            if plan.tests is not None:
                where += "test: "
                check_width(plan.tests[index].x.shape, sizes)
                pools.append(pool_of(plan.tests[index], loss, sizes[-1], recipe.dtype))
        except ValueError as error:
            raise ValueError(f"{where}{error}") from None
        # Rows are padded to the longest dataset's, so only those within a factor of 2 share.
        alike[sizes, len(data).bit_length(), kind_of_targets(pools)].append((index, pools))
    return [_pool(plan, members, targets) for (_, _, targets), members in alike.items()]


def kind_of_targets(pools: Sequence[Pool]) -> Targets:
    if not all(((pool.y == 0) | (pool.y == 1)).all() for pool in pools):
        return "numbers"
    one_hot = all(pool.y.shape[1] > 1 and (pool.y.sum(axis=1) == 1).all() for pool in pools)
    return "one_hot" if one_hot else "labels"


def _pool(plan: Plan, members: list[tuple[int, list[Pool]]], targets: Targets) -> PooledData:
    indices = [index for index, _ in members]
    folds = plan.shape[2]
    splits = (np.array(indices)[:, None] * folds + np.arange(folds)).ravel()
    joined, rows = _join([pools[0] for _, pools in members])
    if plan.folds is not None:
        pairs = [
            (own[fold.train], own[fold.test])
            for index, own in zip(indices, rows, strict=True)
            for fold in plan.folds[index]
        ]
        train, test = (_with_subsets(joined, side) for side in zip(*pairs, strict=True))
        return PooledData(splits, train, test, targets)
    train = joined if len(members) == 1 else _with_subsets(joined, rows)
    if plan.tests is None:
        return PooledData(splits, train, None, targets)
    if len({id(plan.tests[index]) for index in indices}) == 1:
        return PooledData(splits, train, members[0][1][1], targets)
    return PooledData(
        splits, train, _with_subsets(*_join([pools[1] for _, pools in members])), targets
    )


def _join(pools: list[Pool]) -> tuple[Pool, list[_Indices]]:
    """The pools end to end, and where each one's rows are."""
    ends = np.cumsum([len(pool.x) for pool in pools])
    rows = [np.arange(end - len(pool.x), end) for pool, end in zip(pools, ends, strict=True)]
    if len(pools) == 1:
        return pools[0], rows
    x, y = np.concatenate([pool.x for pool in pools]), np.concatenate([pool.y for pool in pools])
    if all(pool.weights is None for pool in pools):
        return Pool(x, y), rows
    weights = [np.ones(len(p.x), x.dtype) if p.weights is None else p.weights for p in pools]
    return Pool(x, y, np.concatenate(weights)), rows


def _with_subsets(pool: Pool, subsets: Sequence[_Indices]) -> Pool:
    counts = np.array([len(rows) for rows in subsets], np.int32)
    members = np.zeros((len(subsets), counts.max()), np.int32)
    members[np.arange(counts.max()) < counts[:, None]] = np.concatenate(subsets)
    means = np.ones(len(subsets), pool.x.dtype)
    if pool.weights is not None:
        means[:] = [pool.weights[rows].mean() for rows in subsets]
        if not means.all():
            raise ValueError("one side of a fold has only rows of weight zero")
    return pool._replace(subsets=Subsets(members, counts, means))
