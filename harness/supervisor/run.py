"""One benchmark, from a plan to a saved record."""

import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from harness.diagnosis.live import judge
from harness.diagnosis.verdict import Facts, Verdict
from harness.models.catalog import NETWORKS
from harness.protocol import Status
from harness.results import folder as folders
from harness.results.record import Caveat, Cell, Failure, Record
from harness.supervisor import blame, figures, interrupts, jobs, kernel_check, repro, stack
from harness.supervisor.kernel_check import KernelResult
from harness.supervisor.observer import Observer
from harness.supervisor.plan import Plan, with_data
from harness.supervisor.probe import Probe
from harness.supervisor.session import Session, Stop
from harness.supervisor.training import Training
from harness.supervisor.worker_log import LOG_FILE, WorkerLog


@dataclass(frozen=True)
class Outcome:
    record: Record
    folder: Path
    save_error: str | None = None  # why the record is not on the disk
    interrupted: bool = False  # perhaps after the record's status was settled
    stack_started: bool = True  # False: TensorFlow never got as far as taking the job


def run(plan: Plan, observer: Observer, cell: Cell | None = None) -> Outcome:
    """Whatever the worker does, this returns a record. Only a wrong call raises."""
    settings = plan.settings
    with with_data(plan) as ready, interrupts.deferred():
        name = Path(settings.model).name
        folder = folders.create_run_folder(settings.output_dir, name, settings.precision)
        log = WorkerLog(folder / LOG_FILE)
        benchmark = _Benchmark(ready, folder, log, observer)
        try:
            record = replace(benchmark.run(), cell=cell)
            summary = f": {record.failure.summary}" if record.failure else ""
            log.note(f"worker ended: {record.status}{summary}")
        finally:
            log.close()
        started = benchmark.session.job is not None
        return Outcome(record, folder, save(folder, record), interrupts.requested(), started)


def save(folder: Path, record: Record) -> str | None:
    """Why it could not be saved, if so: a full disk must not cost the figure."""
    try:
        folders.save(folder, record)
    except OSError as error:
        return str(error.strerror)
    return None


def describe(plan: Plan, session: Session) -> Record:
    """The record as far as it is known before any step: what is run, on what."""
    job, placed = session.job or plan.expected_job(), session.placed
    cards = plan.cards(session)
    software = stack.describe(
        plan.interpreter, session.about, session.framework, cards, plan.environ
    )
    device = plan.device(session)
    return Record(
        status=Status.INTERRUPTED,
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        host=platform.node() or None,
        config=jobs.config_of(plan.settings, job),
        device=device,
        stack=replace(software, tuning=placed.tuning if placed else {}),
        warnings=tuple(figures.setup_caveats(plan, job, device, software)) if session.job else (),
        cluster=plan.cluster and replace(plan.cluster, job_id=placed.job_id if placed else None),
    )


def foresee(plan: Plan, probe: Probe | None = None) -> Record:
    """`describe`, for a run that has not started. Bad data raises `UsageError`."""
    with with_data(plan) as ready:
        session = ready.session(WorkerLog())
        if probe:
            session.about, session.framework = probe.about, probe.framework
            with suppress(Stop):
                session.job = ready.job(probe.framework) if probe.framework else None
        return describe(ready, session)


class _Benchmark:
    def __init__(self, plan: Plan, folder: Path, log: WorkerLog, observer: Observer) -> None:
        self._plan, self._folder, self._log, self._observer = plan, folder, log, observer
        self._training = Training(plan, log, observer)
        self.session = self._training.session
        self._record: Record | None = None
        self._checked = False
        self._caveats: list[Caveat] = []

    def run(self) -> Record:
        record = self._check() if self._plan.settings.check else None
        record = record or self._train()
        return replace(record, checked=self._checked, warnings=(*record.warnings, *self._caveats))

    def _announce(self) -> Record:
        if self._record is None:
            self._record = describe(self._plan, self.session)
            self._observer.started(self._record, self._folder)
        return self._record

    def _check(self) -> Record | None:
        """A record if the check has decided the run."""
        found = kernel_check.check(
            self._plan, self._log, self._observer, until=lambda result: result.is_to_blame
        )
        culprit = found.culprit
        self._checked = found.passed or culprit is not None
        if verdict := (culprit.verdict if culprit else found.cut_short):
            # The check's worker ran one replica without XLA; the record is of the run asked for.
            self.session.about, self.session.framework = (
                found.session.about,
                found.session.framework,
            )
            if found.session.job and found.session.framework:
                self.session.job = self._plan.job(found.session.framework)
            return self._failed(self._announce(), verdict, culprit)
        if found.passed:
            self._observer.remark(f"All {found.total} kernels agree with the CPU reference.")
        else:
            message = "Some kernels had too little memory to be checked at this batch size."
            self._caveats.append(Caveat(code="not_checked", message=message))
        return None

    def _train(self) -> Record:
        training, began = self._training, time.monotonic()
        facts = training.run(on_placed=self._announce)
        record = replace(
            self._announce(),
            steps=training.series.steps(),
            epochs=tuple(training.epochs),
            telemetry=training.sampler.result() if training.sampler else None,
        )
        if training.finished is None:
            return self._explain(record, facts or Facts(self.session.phase, exit_code=0))
        if facts and facts.status is not Status.INTERRUPTED:
            message = f"The steps were done, then: {self._judge(facts).summary} The figure stands."
            self._caveats.append(Caveat(code="teardown", message=message))
        wall_seconds = time.monotonic() - began
        metrics = figures.metrics(training, record.config, record.telemetry, wall_seconds)
        self._caveats += figures.run_caveats(training, record.config, metrics)
        return replace(record, status=Status.OK, metrics=metrics)

    def _judge(self, facts: Facts) -> Verdict:
        return judge(facts, self.session.output.lines(), self._plan.context(self.session))

    def _explain(self, record: Record, facts: Facts) -> Record:
        verdict, settings = self._judge(facts), self._plan.settings
        can_search = settings.kernel_search and settings.model in NETWORKS and self.session.placed
        if not can_search or verdict.status not in blame.WORTH_A_SEARCH:
            return self._failed(record, verdict)
        # The search can take minutes, and a bad kernel can take the machine with it.
        save(self._folder, self._failed(record, verdict))
        self._observer.remark(
            f"{verdict.status}: looking for the kernel (--nokernel_search skips it)."
        )
        return self._failed(
            record,
            verdict,
            *blame.search(verdict.status, self._training, self._log, self._observer),
        )

    def _failed(
        self,
        record: Record,
        verdict: Verdict,
        culprit: KernelResult | None = None,
        search: str | None = None,
    ) -> Record:
        if culprit:
            plan = self._plan
            repro.save(
                self._folder / repro.REPRO_FILE, culprit, plan.environ, plan.settings.step_timeout
            )
        failure = Failure(
            summary=verdict.summary,
            evidence=verdict.evidence,
            remedy=verdict.remedy,
            phase=verdict.phase,
            signal=verdict.signal,
            kernel=culprit.name if culprit else None if search else verdict.kernel,
            kernel_search=search,
        )
        return replace(record, status=verdict.status, failure=failure)
