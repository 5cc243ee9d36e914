"""One worker from start to end: its events, its deadlines, and the facts of how it ended."""

import signal
import time
from collections.abc import Callable, Mapping

from harness.diagnosis.verdict import Facts
from harness.hardware import host
from harness.protocol import (
    Entered,
    Event,
    Failed,
    Framework,
    Interpreter,
    Job,
    Phase,
    Placed,
    Status,
)
from harness.settings import Settings
from harness.supervisor import interrupts
from harness.supervisor.deadlines import Deadlines
from harness.supervisor.process import WorkerProcess
from harness.supervisor.worker_log import Excerpt, WorkerLog

_SIGNALS = {number.value: number.name for number in signal.Signals}
# Longer between two looks, and we were suspended, likely with the worker: that is no hang.
_LONGEST_LOOK_SECONDS = 1.0


class Stop(Exception):
    """Raised by a session's callbacks to end its worker, with the reason."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts


class Session:
    def __init__(
        self, interpreter: str, environ: Mapping[str, str], settings: Settings, log: WorkerLog
    ) -> None:
        self._interpreter, self._environ, self._settings = interpreter, environ, settings
        self._log = log
        self.output = Excerpt()
        self.phase = Phase.STARTUP
        self.pid = 0
        self.about: Interpreter | None = None
        self.framework: Framework | None = None
        self.job: Job | None = None
        self.placed: Placed | None = None

    def run(
        self,
        choose_job: Callable[[Framework], Job | None],
        on_event: Callable[[Event], None] = lambda _: None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> Facts | None:
        """None if the worker did its job and exited cleanly."""
        with interrupts.deferred():
            worker = WorkerProcess(
                self._interpreter, self._environ, self._keep, core_dump=self._settings.core_dump
            )
            self.pid = worker.pid
            try:
                return self._watch(worker, choose_job, on_event, on_tick)
            except Stop as stop:
                return stop.facts
            finally:
                worker.end()

    def _keep(self, chunk: bytes) -> None:
        self.output.add(chunk)
        self._log.write(chunk)

    def _watch(
        self,
        worker: WorkerProcess,
        choose_job: Callable[[Framework], Job | None],
        on_event: Callable[[Event], None],
        on_tick: Callable[[], None],
    ) -> Facts | None:
        deadlines = Deadlines(self._settings)
        kills_before = host.oom_kills(self._settings.sysfs_root)
        looked_at, silent_seconds = time.monotonic(), 0.0
        exit_code = None
        while exit_code is None:
            exit_code = worker.exit_code()  # before reading, so that its last words are read too
            silent_seconds += min(time.monotonic() - looked_at, _LONGEST_LOOK_SECONDS)
            looked_at = time.monotonic()
            for event in worker.read(patient=self.phase is Phase.STEPS):
                silent_seconds = 0.0
                deadlines.note(event)
                self._note(event)
                if isinstance(event, Framework):
                    self.job = choose_job(event)
                    worker.send(self.job)
                on_event(event)
            if interrupts.requested():
                return Facts(self.phase, Status.INTERRUPTED, "The run was stopped by the user.")
            seconds, complaint = deadlines.allowance(self.phase)
            if exit_code is None and silent_seconds > seconds:
                return self._hung(worker, f"{complaint} within {seconds:g} s.")
            on_tick()
        if exit_code == 0 and self.phase is Phase.TEARDOWN:
            return None
        return self._died(exit_code, kills_before)

    def _note(self, event: Event) -> None:
        match event:
            case Interpreter():
                self.about = event
            case Framework():
                self.framework = event
            case Placed():
                self.placed = event
            case Entered(phase):
                self.phase = Phase(phase)
            case Failed(summary, status, evidence):
                established = Status(status) if status else None
                raise Stop(Facts(self.phase, established, summary, tuple(evidence)))

    def _hung(self, worker: WorkerProcess, summary: str) -> Facts:
        stacks = [line for line in worker.python_stacks() if line.strip()]
        main_thread = max((i for i, line in enumerate(stacks) if "hread 0x" in line), default=0)
        has_peers = self.job is not None and len(self.job.worker_hosts) > 1
        waits_for_peers = has_peers and self.phase not in (Phase.STARTUP, Phase.TEARDOWN)
        status = Status.COLLECTIVE_FAILURE if waits_for_peers else Status.HANG
        return Facts(self.phase, status, summary, tuple(stacks[main_thread:][:12]))

    def _died(self, exit_code: int, kills_before: int | None) -> Facts:
        # A wrapper script reports its child's signal as 128 and the number.
        name = _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128)
        kills = host.oom_kills(self._settings.sysfs_root)
        can_tell = name == "SIGKILL" and None not in (kills, kills_before)
        oom_killed = kills != kills_before if can_tell else None
        return Facts(self.phase, signal=name, exit_code=exit_code, oom_killed=oom_killed)
