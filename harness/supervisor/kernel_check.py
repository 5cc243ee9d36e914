"""Run a network's kernels one at a time, with a new worker after each one that kills its own."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from harness.diagnosis.live import judge
from harness.diagnosis.verdict import Facts, Verdict
from harness.hardware import host
from harness.models.catalog import NETWORKS
from harness.models.kernels import Kernel, kernels_of
from harness.protocol import Event, Framework, Job, KernelChecked, KernelStarted, Phase, Status
from harness.supervisor.observer import Observer
from harness.supervisor.plan import Plan
from harness.supervisor.session import Session, Stop
from harness.supervisor.worker_log import WorkerLog

# The relative L2 error, and the largest error over the reference's RMS: one zeroed tile hides in
# a norm. docs/check.md has the errors that a healthy CPU shows.
LIMITS = {"fp32": (1e-4, 0.1), "tf32": (3e-3, 0.1), "fp16": (1e-2, 0.1), "bf16": (5e-2, 0.5)}

# After one of these, no further kernel could tell us anything.
_FINAL = {
    *(Status.INTERRUPTED, Status.DEVICE_LOST, Status.BROKEN_STACK),
    *(Status.UNSUPPORTED_ARCH, Status.NO_DEVICE),
}


@dataclass(frozen=True)
class KernelResult:
    kernel: Kernel
    job: Job
    relative_error: float | None = None
    largest_error: float | None = None
    verdict: Verdict | None = None  # None if the kernel is right

    @property
    def status(self) -> Status:
        return self.verdict.status if self.verdict else Status.OK

    @property
    def is_to_blame(self) -> bool:
        """The reference needs memory too, so running out of it says nothing of the kernel."""
        return self.status not in (Status.OK, Status.OUT_OF_MEMORY)

    @property
    def name(self) -> str:
        return self.kernel.describe(self.job.batch_size, self.job.data_format, self.job.precision)


@dataclass
class Check:
    """What a check found. It is filled in as it runs."""

    session: Session  # the latest
    total: int
    results: list[KernelResult] = field(default_factory=list)
    cut_short: Verdict | None = None  # what ended it, if no kernel's fault did

    @property
    def culprit(self) -> KernelResult | None:
        return next((result for result in self.results if result.is_to_blame), None)

    @property
    def passed(self) -> bool:
        return sum(result.status is Status.OK for result in self.results) == self.total


def check(
    plan: Plan,
    log: WorkerLog,
    observer: Observer,
    *,
    until: Callable[[KernelResult], bool] = lambda _: False,
    time_limit_seconds: float = math.inf,
) -> Check:
    return _Checker(plan, log, observer, until, time_limit_seconds).run()


class _Checker:
    def __init__(
        self,
        plan: Plan,
        log: WorkerLog,
        observer: Observer,
        until: Callable[[KernelResult], bool],
        seconds: float,
    ) -> None:
        self._plan, self._log, self._observer, self._until = plan, log, observer, until
        self._give_up_at = time.monotonic() + seconds
        settings = plan.settings
        self._kernels = kernels_of(NETWORKS[settings.model], training=not settings.forward_only)
        self._waiting = list(range(len(self._kernels)))
        self._running: int | None = None
        self._check = Check(plan.session(log), len(self._kernels))

    def run(self) -> Check:
        check = self._check
        while self._waiting and not check.cut_short and not self._has_enough():
            self._observer.doing("Starting a worker to check kernels")
            check.session = self._plan.session(self._log)
            facts = check.session.run(self._job, self._on_event, self._on_tick)
            if facts and self._waiting and not self._has_enough():
                self._on_failure(facts)
        return check

    def _has_enough(self) -> bool:
        is_found = any(map(self._until, self._check.results))
        return is_found or time.monotonic() > self._give_up_at

    def _job(self, framework: Framework) -> Job:
        alone = replace(self._plan.job(framework), local_replicas=1, worker_hosts=[], task_index=0)
        unfused = replace(alone, xla=False, xla_compile=False)
        # A GPU's job leaves the CPU one thread, and the reference needs them all.
        return replace(unfused, intra_op_threads=host.usable_cores(), check_kernels=self._waiting)

    def _on_tick(self) -> None:
        self._observer.tick()
        if self._has_enough():
            raise Stop(Facts(Phase.CHECK))

    def _on_event(self, event: Event) -> None:
        check = self._check
        if isinstance(event, KernelStarted):
            self._running = event.index
            self._observer.doing("Checking kernels", len(check.results), check.total)
        elif isinstance(event, KernelChecked):
            errors = (event.relative_error, event.largest_error)
            self._add(event.index, errors, self._judge_errors(event))

    def _judge_errors(self, event: KernelChecked) -> Verdict | None:
        relative_limit, largest_limit = LIMITS[self._plan.settings.precision]
        if event.relative_error <= relative_limit and event.largest_error <= largest_limit:
            return None
        measured = (
            f"relative error {event.relative_error:.2g} (limit {relative_limit:g}), "
            f"largest error {event.largest_error:.2g} (limit {largest_limit:g})"
        )
        summary = f"{self._kernels[event.index].operation} disagrees with the CPU reference."
        facts = Facts(Phase.CHECK, Status.WRONG_RESULT, summary, (measured,))
        return judge(facts, (), self._plan.context(self._check.session))

    def _on_failure(self, facts: Facts) -> None:
        session, index = self._check.session, self._running
        verdict = judge(facts, session.output.lines(), self._plan.context(session))
        if index is None or verdict.status in _FINAL:
            self._check.cut_short = verdict
        if index is not None and verdict.status is not Status.INTERRUPTED:
            self._add(index, (None, None), verdict)
            failed = self._kernels[index]
            if not failed.gradients:  # most gradients run the forward kernel again
                self._waiting = [
                    other
                    for other in self._waiting
                    if replace(self._kernels[other], operation=failed.operation, gradients=())
                    != failed
                ]

    def _add(
        self, index: int, errors: tuple[float | None, float | None], verdict: Verdict | None
    ) -> None:
        job = self._check.session.job
        assert job is not None
        result = KernelResult(self._kernels[index], job, *errors, verdict)
        self._running = None
        self._waiting.remove(index)
        self._check.results.append(result)
        self._observer.kernel_checked(result)
