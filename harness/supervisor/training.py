"""Follow one training worker: its steps, epochs and telemetry."""

from collections.abc import Callable

from harness.diagnosis.verdict import Facts
from harness.protocol import Entered, EpochEnded, Event, Finished, Phase, Placed, Stepped
from harness.results.record import Epoch
from harness.results.statistics import StepSeries
from harness.supervisor.observer import Observer
from harness.supervisor.plan import Plan
from harness.supervisor.telemetry import Sampler
from harness.supervisor.worker_log import WorkerLog

_ACTIVITIES = {
    Phase.RENDEZVOUS: "Waiting for the other machines",
    Phase.COMPILE: "Compiling the step",
    Phase.VALIDATION: "Validating",
    Phase.FINISH: "Checking the weights",
}


class Training:
    def __init__(self, plan: Plan, log: WorkerLog, observer: Observer) -> None:
        self.plan = plan
        self.session = plan.session(log)
        self.series = StepSeries(images_per_step=1)
        self.epochs: list[Epoch] = []
        self.first_loss: float | None = None
        self.finished: Finished | None = None
        self.sampler: Sampler | None = None
        self._observer = observer
        self._warmup_steps = 0

    def run(self, on_placed: Callable[[], object] = lambda: None) -> Facts | None:
        def on_event(event: Event) -> None:
            self._note(event)
            if isinstance(event, Placed):
                on_placed()

        self._observer.doing("Starting TensorFlow")
        try:
            return self.session.run(self.plan.job, on_event, self._on_tick)
        finally:
            if self.sampler:
                self.sampler.stop()

    def _on_tick(self) -> None:
        if self.sampler:
            self.sampler.poll()
        self._observer.tick()

    def _note(self, event: Event) -> None:
        job = self.session.job
        if job is None:
            return
        match event:
            case Stepped():
                if self.first_loss is None:
                    self.first_loss = event.loss
                if self._warmup_steps < job.num_warmup_batches:
                    self._warmup_steps += 1
                    self._observer.doing("Warming up", self._warmup_steps, job.num_warmup_batches)
                else:
                    self.series.add(event.seconds, event.loss)
                    self._observer.stepped(self.series, event)
                    self._observer.doing("Timing steps", self.series.count, job.num_batches)
            case Placed():
                replicas = job.local_replicas * max(1, len(job.worker_hosts))
                self.series = StepSeries(job.batch_size * replicas)
                cards, root = self.plan.cards(self.session), self.plan.settings.sysfs_root
                self.sampler = Sampler(cards, self.session.pid, root)
            case Entered():
                self._enter(self.session.phase)
            case EpochEnded():
                self.epochs.append(Epoch(epoch=len(self.epochs) + 1, **vars(event)))
                self._observer.epoch_ended(self.epochs[-1])
            case Finished():
                self.finished = event

    def _enter(self, phase: Phase) -> None:
        if self.sampler:
            (self.sampler.start if phase is Phase.STEPS else self.sampler.stop)()
        if phase in _ACTIVITIES:
            self._observer.doing(_ACTIVITIES[phase])
