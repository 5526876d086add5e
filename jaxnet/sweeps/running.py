"""From a plan to its result."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxnet.engine import hosts
from jaxnet.engine.checkpoint import Checkpoint
from jaxnet.engine.machine import Devices, Machine, describe_environment, survey
from jaxnet.engine.outcomes import Outcomes
from jaxnet.engine.queue import Queue
from jaxnet.engine.runner import Runner
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.fingerprint import fingerprint
from jaxnet.sweeps.grouping import build_groups
from jaxnet.sweeps.memory import allocate, check_memory, check_room_to_start
from jaxnet.sweeps.plan import Plan
from jaxnet.system.interrupts import one_ctrl_c

if TYPE_CHECKING:
    from jaxnet.sweeps.results.result import SweepResult


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `result` holds the runs that had finished."""

    def __init__(
        self, result: "SweepResult", save: Callable[[PathLike], None] | None = None
    ) -> None:
        super().__init__(
            f"stopped after {len(result):,} of {result.plan.size:,} runs. They are in this "
            "exception's .result: at a prompt, sys.last_value.result. To go on, call its "
            ".save_checkpoint(folder), and repeat the sweep with checkpoint=folder"
        )
        self.result, self._save = result, save

    def save_checkpoint(self, folder: PathLike) -> None:
        """Save all the work so far, half-trained runs too, as if the sweep had had this folder."""
        if self._save is None:
            raise ValueError("this exception doesn't come from a running sweep")
        self._save(folder)


def run_plan(
    plan: Plan, backend: str, devices: Devices, folder: PathLike | None, progress: bool
) -> "SweepResult":
    meetings = hosts.Meetings()
    with one_ctrl_c(), meetings.attending():
        check_room_to_start()
        return _run(plan, backend, survey(devices), meetings, folder, progress)


def _run(
    plan: Plan,
    backend: str,
    machine: Machine,
    meetings: hosts.Meetings,
    folder: PathLike | None,
    progress: bool,
) -> "SweepResult":
    groups = build_groups(plan)
    check_memory(plan, groups, curves=1)
    queue, outcomes, runner = Queue(machine), None, None

    def result_of(outcomes: Outcomes) -> "SweepResult":
        backends = {"backend": ", ".join(sorted(queue.backends))}
        return SweepResult(plan, outcomes, describe_environment(machine) | backends)

    def save(folder: PathLike) -> None:
        assert outcomes is not None
        tiles = runner.in_progress() if runner else []
        Checkpoint(folder, fingerprint(plan, groups), outcomes).save_all(tiles, outcomes)

    try:
        # A checkpoint may leave nothing to compile.
        queue.prepare(groups, backend, compile_now=folder is None)
        # Only now: pandas takes as long to import as the kernels take to compile meanwhile.
        from jaxnet.sweeps.results.result import SweepResult

        outcomes = allocate(plan, groups, queue.curves)
        distributed = jax.process_count() > 1
        identity = fingerprint(plan, groups) if distributed or folder is not None else {}
        if distributed:
            meetings.wait_for_all("ready")
            hosts.check_agreement(identity)
        checkpoint = None if folder is None else Checkpoint(folder, identity, outcomes)
        shares = [hosts.share_of(group.size, index) for index, group in enumerate(groups)]
        if checkpoint and not all(
            outcomes.done[group.numbers(np.arange(share.start, share.stop))].all()
            for group, share in zip(groups, shares, strict=True)
        ):
            checkpoint.claim()
        runner = Runner(queue, outcomes, checkpoint)
        runner.run(sum(map(len, shares)), progress)
        if distributed:
            meetings.wait_for_all("trained")
            hosts.exchange(groups, outcomes)
        return result_of(outcomes)
    except KeyboardInterrupt as interrupt:
        if outcomes is None:
            raise
        cause = interrupt if isinstance(interrupt, hosts.HostLeft) else None
        raise SweepInterrupted(result_of(outcomes), save) from cause
    finally:
        queue.close()
