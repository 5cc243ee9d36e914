"""One run of a log, gathered line by line."""

import hashlib
import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.diagnosis.scan import Scan
from harness.importers import events
from harness.importers.events import Setup, filled
from harness.protocol import Phase
from harness.results.record import Caveat, Device, Epoch, Metrics

# Of steps, epochs and warnings, no more than this are kept. The figures still cover them all.
_MAX_KEPT = 20_000
# Ranks time the same steps with their own clocks.
_RANKS_AGREE_WITHIN = 0.02


@dataclass
class Run:
    line: int = 0  # where it starts
    scan: Scan = field(default_factory=Scan)
    tool: str | None = None
    heading: Setup = field(default_factory=Setup)
    command: events.Command | None = None
    header: Setup = field(default_factory=Setup)
    titled: bool = False  # has a heading of its own
    global_batch: int | None = None
    gpus_seen: Device = field(default_factory=Device)
    gpus_used: list[Device] = field(default_factory=list)
    started_up: bool = False  # has the lines of a new process
    xla_seen: bool = False
    phase: Phase | None = None

    steps: list[events.Step] = field(default_factory=list)
    total: events.Total | None = None
    ranks: int = 1
    totals: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    epoch_began: events.EpochBegan | None = None
    columns: tuple[str, ...] | None = None
    stopped_early: bool = False
    wall_seconds: float | None = None
    printed: Metrics = field(default_factory=Metrics)  # our own figures above the total

    non_finite: str | None = None
    stated: events.Stated | None = None
    warnings: list[Caveat] = field(default_factory=list)

    _same_step: int = 0
    _steps_per_epoch: int | None = None
    _hash: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    @property
    def named(self) -> bool:
        return self.titled or self.command is not None

    @property
    def trained(self) -> bool:
        return bool(self.steps or self.total or self.epochs or self.epoch_began or self.columns)

    @property
    def begun(self) -> bool:
        """Whether the program has printed anything that only a run prints."""
        return bool(self.tool or self.phase or self.trained or self.stated)

    @property
    def finished(self) -> bool:
        """Whether the log shows the last step."""
        if self.total or (self.stated and not self.stated.verdict):
            return True
        if not self.epochs or self.tool not in (events.KERAS, events.CHAINER):
            return False
        planned = self.epoch_began.of if self.epoch_began else self.setup().config.num_epochs
        return self.stopped_early or self.epochs[-1].epoch >= (planned or math.inf)

    def setup(self) -> Setup:
        """What the program printed, then its command, then the heading above it."""
        setup = self.header.over(self.command.setup) if self.command else self.header
        heading, model = self.heading, setup.config.model
        if model and heading.config.model not in (None, model) and not self.titled:
            heading = Setup(device=heading.device, stack=heading.stack)
        return setup.over(heading)

    def digest(self) -> str:
        """The same for the same lines under the same headings, however they were saved."""
        digest = self._hash.copy()
        digest.update(repr(self.heading.said()).encode())
        return digest.hexdigest()

    def note(self, line: str) -> None:
        self._hash.update(f"{line.strip()}\n".encode())

    def share_process_with(self, other: "Run") -> None:
        """Take what `other` shows of the devices, unless this run has a start-up of its own."""
        if not (self.started_up or self.gpus_seen.name):
            self.gpus_seen, self.gpus_used = other.gpus_seen, other.gpus_used
            self.scan.same_process_as(other.scan)

    def repeats(self, total: events.Total) -> bool:
        """Whether `total` is another rank's report of this run."""
        if self.total is None or self.totals < self.ranks:
            return True
        tolerance = _RANKS_AGREE_WITHIN if self.steps else 0
        return math.isclose(total.rate, self.total.rate, rel_tol=tolerance)

    def take(self, event: events.Event, line: str) -> None:
        match event:
            case events.Command():
                self.command = event
            case events.Header():
                self._take_header(event)
            case events.GpuSeen(device, used):
                self.gpus_seen = filled(self.gpus_seen, device)
                if used and device not in self.gpus_used:
                    self.gpus_used = [*self.gpus_used[:7], device]
            case events.XlaCompiled():
                self.xla_seen = True
            case events.Entered(phase):
                self.phase = phase
            case events.Timed(seconds):
                self.wall_seconds = seconds
            case events.Stated():
                self.stated = event
            case events.Warned(caveat) if self.tool == events.HARNESS:
                self.warnings = [*self.warnings[:20], caveat]
            case events.Step() | events.Total():
                self._take_figure(event, line)
            case events.EpochBegan():
                self.tool, self.epoch_began, self.phase = events.KERAS, event, Phase.STEPS
            case events.EpochTimed():
                self._take_epoch(event, line)
            case events.StoppedEarly():
                self.stopped_early = True
            case events.TableBegan(columns):
                self.tool, self.columns = events.CHAINER, columns
            case events.Row(figures):
                self._keep(figures, line)

    def _take_header(self, event: events.Header) -> None:
        if self.tool != events.HARNESS:
            self.tool = event.tool or self.tool
        self.header = self.header.over(event.setup)
        if event.metrics:
            self.printed = filled(event.metrics, self.printed)
        self.global_batch = event.global_batch or self.global_batch
        self.ranks = max(self.ranks, event.ranks or 1)

    def _take_figure(self, event: events.Step | events.Total, line: str) -> None:
        self.tool = self.tool or events.TF_CNN_BENCHMARKS
        self.phase = Phase.STEPS
        last = self.steps[-1] if self.steps else None
        if isinstance(event, events.Total):
            cut_short = not event.whole and last and not 0.8 < event.rate / (last.rate or 1) < 1.25
            if not cut_short:
                self.total, self.totals = self.total or event, self.totals + 1
            return
        self._progressed(event.loss, line)
        if last is None or event.number > last.number:
            self.steps[_MAX_KEPT:] = [event]
            self._same_step = 1
        elif event.number == last.number:
            self._same_step += 1
            self.ranks = max(self.ranks, self._same_step)

    def _take_epoch(self, event: events.EpochTimed, line: str) -> None:
        if self.epoch_began is None:  # the log was cut above this line
            self.scan.feed(line)
            return
        figures = replace(event.figures, epoch=self.epoch_began.number)
        if self.epochs and self.epochs[-1].epoch == figures.epoch:
            # The bar is drawn again after validation. Any other line is a later `evaluate`.
            drawn = self.epochs[-1]
            sooner = (figures.seconds or 0) < (
                drawn.seconds or 0
            ) and figures.validation_loss is None
            if event.steps != self._steps_per_epoch or drawn.validation_loss is not None or sooner:
                return
            self.epochs.pop()
        self._steps_per_epoch = event.steps
        self._keep(figures, line)

    def _keep(self, figures: Epoch, line: str) -> None:
        self.phase = Phase.STEPS
        self.epochs[_MAX_KEPT:] = [figures]
        self._progressed(figures.loss, line)

    def _progressed(self, loss: float | None, line: str) -> None:
        self.scan.progressed()
        if loss is not None and not math.isfinite(loss):
            self.non_finite = self.non_finite or line.strip()[:500]
