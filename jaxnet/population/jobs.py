"""A group made ready for this host: its share of the runs, its tiles, programs and data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Int

from jaxnet.population.behaviour import behaviour_of
from jaxnet.population.groups import Group, Runs
from jaxnet.population.hosts import share_of
from jaxnet.population.kernel import Kernel, Shared
from jaxnet.population.machine import Machine
from jaxnet.population.programs import BY_RUN, EVERYWHERE, Programs, programs_for
from jaxnet.population.tiling import Workload, choose_tiling
from jaxnet.training.batches import cut


@dataclass(eq=False)
class Job:
    group: Group
    share: range
    kernel: Kernel
    mesh: Mesh
    shared: Shared
    programs: Programs
    # Starts as a cautious guess, and is then measured.
    steps_per_second: float

    @property
    def width(self) -> int:
        """The runs of one tile on every device."""
        return self.kernel.tiling.size * int(self.mesh.size)

    def tiles(self) -> Iterator[range]:
        for first in range(0, len(self.share), self.width):
            yield self.share[first : first + self.width]

    def numbers(self, tile: range) -> Int[np.ndarray, " runs"]:
        return self.group.numbers(np.arange(tile.start, tile.stop))

    def runs(self, tile: range) -> Runs:
        """On the devices. A short tile is filled up with copies of its last run."""
        places = np.minimum(tile.start + np.arange(self.width), tile[-1])
        runs: Runs = self.distribute(self.group.runs(places))
        return runs

    def distribute(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, BY_RUN))


def workload_of(group: Group, peers: list[Group]) -> Workload:
    """Groups that can share a program must get one tile size, so they are sized together."""
    family = [g for g in peers if g.floats is group.floats and g.task is group.task]
    recipe = group.recipe
    batch_size, steps = cut(group.task.train.most_rows, recipe.batch_size)
    runs = -(-max(member.size for member in family) // jax.process_count())
    sizes, shares_rows = group.architecture.sizes, steps == 1 and group.task.train.subsets is None
    return Workload(sizes, batch_size, recipe.epochs * steps, runs, recipe.dtype, shares_rows)


def prepare_jobs(groups: list[Group], machine: Machine) -> Iterator[Job]:
    mesh = Mesh(np.array(machine.devices), ("runs",))
    copies: dict[int, tuple[Any, jax.Array]] = {}

    def place(array: Any) -> jax.Array:
        """Put an array on the devices once, however many folds and groups use it."""
        if id(array) not in copies:
            copies[id(array)] = array, jax.device_put(array, NamedSharding(mesh, EVERYWHERE))
        return copies[id(array)][1]

    for index, group in enumerate(groups):
        work, plan, task = workload_of(group, groups), group.plan, group.task
        tiling = choose_tiling(work, machine)
        kernel = Kernel(
            group.architecture,
            group.recipe.loss,
            task.targets,
            tiling,
            tuple(plan.record.items()),
            plan.keep_best,
            behaviour_of(group.recipe, group.architecture, plan.record),
        )
        on_host = (task.train, task.test, plan.start, np.int32(group.steps_per_epoch))
        shared = Shared(*jax.tree.map(place, on_host))
        example = group.runs(np.zeros(tiling.size * mesh.size, int))
        programs = programs_for(kernel, mesh, shared, example)
        guess = 0.1 / work.step_seconds(machine, tiling.size)
        yield Job(group, share_of(group.size, index), kernel, mesh, shared, programs, guess)
