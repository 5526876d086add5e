"""Running a plan: compiling, training, checkpoints and hosts, up to its result."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxnet.checks import check_name
from jaxnet.compiler.fallback import BACKENDS, on_backend
from jaxnet.engine import hosts
from jaxnet.engine.checkpoint import Checkpoint
from jaxnet.engine.machine import Devices, Machine, describe_environment, inspect_machine
from jaxnet.engine.outcomes import Outcomes
from jaxnet.engine.queue import Queue
from jaxnet.engine.runner import Runner
from jaxnet.storage.atomic import PathLike
from jaxnet.sweeps.memory import allocate, check_results_fit
from jaxnet.sweeps.plan import Plan
from jaxnet.system.interrupts import repeated_ctrl_c_ignored
from jaxnet.system.memory import check_memory_to_start

if TYPE_CHECKING:
    from jaxnet.sweeps.result import SweepResult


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
    plan: Plan[Any], backend: str, devices: Devices, folder: PathLike | None, progress: bool
) -> "SweepResult":
    check_name("backend", backend, BACKENDS)
    barrier = hosts.Barrier()
    with repeated_ctrl_c_ignored(), barrier.participating():
        check_memory_to_start()
        return _Sweep(plan, inspect_machine(devices), folder, progress).run(backend, barrier)


def without_runs(plan: Plan[Any], backend: str, devices: Devices) -> "SweepResult":
    """The plan's result before any training, which already has its columns and metrics."""
    check_name("backend", backend, BACKENDS)
    sweep = _Sweep(plan, inspect_machine(devices), None, progress=False)
    try:
        sweep.queue.prepare(sweep.groups, backend, compile_now=False)
        return plan.result(allocate(plan, sweep.groups, sweep.queue.empty_outcomes), {})
    finally:
        sweep.queue.close()


class _Sweep:
    """A sweep in progress. Whenever it is interrupted, it can give or save what it has."""

    def __init__(
        self, plan: Plan[Any], machine: Machine, folder: PathLike | None, progress: bool
    ) -> None:
        self.plan, self.machine, self.folder, self.progress = plan, machine, folder, progress
        self.groups = plan.groups()
        check_results_fit(plan, self.groups)
        self.shares = [hosts.share_of(group.size, k) for k, group in enumerate(self.groups)]
        self.queue, self.backends = Queue(machine), set[str]()
        self.runner: Runner | None = None

    def run(self, backend: str, barrier: hosts.Barrier) -> "SweepResult":
        outcomes = None
        try:
            # A checkpoint may leave nothing to compile.
            self.queue.prepare(self.groups, backend, compile_now=self.folder is None)
            self.backends |= self.queue.backends
            # Only now: pandas takes as long to import as the kernels take to compile meanwhile.
            import pandas  # noqa: F401

            outcomes = allocate(self.plan, self.groups, self.queue.empty_outcomes)
            if distributed := jax.process_count() > 1:
                barrier.wait("ready")
                hosts.check_agreement(self.plan.fingerprint(self.groups))
            self._train(backend, outcomes, self._checkpoint(outcomes))
            if distributed:
                barrier.wait("trained")
                hosts.exchange(self.groups, outcomes)
            return self._result(outcomes)
        except KeyboardInterrupt as interrupt:
            if outcomes is None:
                raise
            cause = interrupt if isinstance(interrupt, hosts.HostLeft) else None
            save = functools.partial(self._save, outcomes)
            raise SweepInterrupted(self._result(outcomes), save) from cause
        finally:
            self.queue.close()

    def _checkpoint(self, outcomes: Outcomes) -> Checkpoint | None:
        if self.folder is None:
            return None
        checkpoint = Checkpoint(self.folder, self.plan.fingerprint(self.groups), outcomes)
        if not all(
            outcomes.done[group.numbers(np.arange(share.start, share.stop))].all()
            for group, share in zip(self.groups, self.shares, strict=True)
        ):
            checkpoint.claim()
        return checkpoint

    def _train(self, backend: str, outcomes: Outcomes, checkpoint: Checkpoint | None) -> None:
        """A kernel can also give up as it runs. XLA then takes over the runs that are left."""

        def train() -> None:
            self.runner = Runner(self.queue, outcomes, checkpoint)
            self.runner.run(sum(map(len, self.shares)), self.progress)

        def train_on_xla() -> None:
            if self.runner:
                self.queue.close()
                self.queue = Queue(self.machine)
                self.queue.prepare(self.groups, "xla", compile_now=True)
            train()

        _, used = on_backend(backend, train, train_on_xla)
        self.backends |= {used} - {"kernel", "xla"}

    def _result(self, outcomes: Outcomes) -> "SweepResult":
        backends = {"backend": ", ".join(sorted(self.backends))}
        return self.plan.result(outcomes, describe_environment(self.machine) | backends)

    def _save(self, outcomes: Outcomes, folder: PathLike) -> None:
        tiles = self.runner.in_progress() if self.runner else []
        Checkpoint(folder, self.plan.fingerprint(self.groups), outcomes).save_all(tiles, outcomes)
