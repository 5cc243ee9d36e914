"""Cut a log into its runs, in one pass."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from harness import logtext
from harness.importers import (
    chainer,
    events,
    headings,
    keras,
    own_output,
    shell,
    tensorflow_log,
    tf_cnn_benchmarks,
)
from harness.importers.run import Run
from harness.results.record import Caveat

_READERS = (
    own_output.read,
    tf_cnn_benchmarks.read,
    keras.read,
    chainer.read,
    shell.read,
    tensorflow_log.read,
    headings.read,
)
# Lines of TensorFlow's, absl's and Python's own logging, which no tool's reader need try.
_LOGGED = re.compile(r"[IWEF] [\w/.-]+:\d+\] |[IWEF]\d{4} \d\d:|WARNING:")
_PRINTED_BY_EVERY_RANK = events.Header | events.GpuSeen | events.Entered | events.Progress
_LETTER = re.compile(r"[^\W\d]")
_BETWEEN_REPEATS = re.compile(
    r"\W*(?:(?i:run|trial|try)\W*\d+\W*)?|Step\s+Img/sec.*|(?:user|sys)\s.*"
)


def runs(lines: Iterable[tuple[int, str]]) -> Iterator[Run]:
    """Every stretch of a log that may be a run, in order. There is always at least one."""
    splitter = _Splitter()
    for number, line in lines:
        splitter.feed(number, line)
        if splitter.complete:
            yield from splitter.complete
            splitter.complete = []
    yield from splitter.end()


@lru_cache(maxsize=2048)  # most lines of a log recur
def _read(text: str) -> events.Event | None:
    if not _LETTER.search(text):
        return None
    if _LOGGED.match(text) and "/sec:" not in text:
        return tensorflow_log.read(text)
    for read in _READERS:
        if event := read(text):
            return event
    return None


class _Splitter:
    """`_run` takes the lines. Once it has its figures it becomes `_finished`, which still takes
    what belongs to its end, while `_run` collects what may be the start of the next.
    """

    def __init__(self) -> None:
        self.complete: list[Run] = []
        self._run = Run()
        self._finished: Run | None = None
        self._outline = headings.Outline()
        self._lead_rank: str | None = None
        self._in_verdict = False
        self._prose_above = False

    def feed(self, number: int, line: str) -> None:
        rank, printed = logtext.without_prefix(line)
        text = printed.strip()
        if not text or (self._in_verdict and self._continues_verdict(printed)):
            return
        event = _read(text)
        if table := self._run.columns or (self._finished and self._finished.columns):
            event = chainer.read_row(text, table) or event
        if isinstance(event, events.StartingUp):
            if self._run.trained or (self._run.begun and self._run.scan.ended):
                self._next_run()
            self._run.started_up = True
        elif event and not self._is_echo(event, rank):
            if rank is not None and isinstance(event, events.Header):
                event = replace(event, ranks=None)  # the others' lines are told by their tags
            self._take(event, number, line)
            return
        run = self._run
        run.scan.feed(line, printed)
        run.note(line)
        if not run.line and run.scan.ended:
            run.line = number
        if not self._prose_above:
            self._prose_above = not (_BETWEEN_REPEATS.fullmatch(text) or _LOGGED.match(text))

    def end(self) -> list[Run]:
        self._next_run(last=True)
        return self.complete

    def _is_echo(self, event: events.Event, rank: str | None) -> bool:
        """Every rank prints the whole job's figures, so one rank's are enough."""
        if rank is None or not isinstance(event, _PRINTED_BY_EVERY_RANK):
            return False
        if isinstance(event, events.GpuSeen):  # a rank that prints nothing else may print this
            return self._lead_rank not in (None, rank)
        self._lead_rank = self._lead_rank or rank
        stands_in = isinstance(event, events.Total) and bool(self._run.steps)
        return rank != self._lead_rank and not stands_in

    def _continues_verdict(self, printed: str) -> bool:
        stated = self._run.stated
        verdict = (
            own_output.continued(stated.verdict, printed) if stated and stated.verdict else None
        )
        if verdict:
            self._run.stated = events.Stated(verdict)
        self._in_verdict = verdict is not None
        return self._in_verdict

    def _take(self, event: events.Event, number: int, line: str) -> None:
        if self._finished and not self._run.begun and self._ends(self._finished, event):
            self._finished.take(event, line)
            self._finished.note(line)
            return
        if self._starts_another(event):
            self._next_run()
        run = self._run
        if isinstance(event, events.Heading):
            self._outline.add(event.setup)
            self._prose_above = False
            if not (run.begun or run.scan.ended):
                run.titled = run.titled or events.Setup(stack=event.setup.stack) != event.setup
                run.heading, run.line = self._outline.setup(), number * run.titled
            return
        if isinstance(event, events.GpuSeen):
            run.scan.feed(line)
        elif isinstance(event, events.Command):
            run.scan.forget_failures()  # prose above it may quote an error
        if not (run.begun or run.named):
            self._inherit(event)
        run.take(event, line)
        run.note(line)
        run.line = run.line or number
        self._in_verdict = isinstance(event, events.Stated) and not event.ends_worker_log
        if run.finished:
            run.scan.forget_failures()
            self._hand_over_finished(next_is_own=True)
            self._finished = run
            self._start()

    def _inherit(self, event: events.Event) -> None:
        """A run with no heading or command of its own takes after the one above it, or not."""
        if self._prose_above:
            self._outline.forget_settings()
            self._run.heading = self._outline.setup()
        if self._finished and isinstance(event, events.EpochBegan):  # a second `fit` of one script
            self._run.share_process_with(self._finished)

    def _ends(self, finished: Run, event: events.Event) -> bool:
        """Whether `event` still belongs to a run that already has its figures."""
        if self._run.named:
            return False
        match event:
            case events.Total():
                return finished.total is not None and finished.repeats(event)
            case events.Step() | events.Header() | events.Entered() | events.GpuSeen():
                return 0 < finished.totals < finished.ranks
            case events.Timed():
                return finished.wall_seconds is None
            case events.Row(figures):
                return bool(finished.epochs) and figures.epoch >= finished.epochs[-1].epoch
        return isinstance(event, events.EpochTimed | events.StoppedEarly | events.Warned)

    def _starts_another(self, event: events.Event) -> bool:
        run = self._run
        over = run.scan.ended or bool(run.stated) or run.wall_seconds is not None
        match event:
            case events.Heading(setup) if run.begun and not over:
                # A training script's own remark, such as "batch 100", must not end its run.
                is_weighty = setup.config.precision or setup.device.name
                return bool(setup.config.model or (is_weighty and run.trained))
            case events.Command() | events.Heading():
                return run.begun or over or (run.named and run.scan.cause() is not None)
            case events.Header(opens=True, setup=setup):
                before, now = run.header.said(), setup.said()
                if not run.trained and not before.keys() & now.keys():
                    return over and run.named and not run.scan.traceback
                differs = any(before.get(name, value) != value for name, value in now.items())
                return over or differs or (run.ranks == 1 and bool(run.trained or run.phase))
            case events.Step(number=number):
                restarted = bool(run.steps) and number == 1 < run.steps[-1].number
                return bool(run.stated) or (restarted and run.ranks == 1) or bool(run.epoch_began)
            case events.EpochBegan(number=number):
                again = bool(run.epochs) and number <= run.epochs[-1].epoch
                return again or bool(run.steps or run.columns or run.stated)
            case events.TableBegan():
                return run.trained
            case events.GpuSeen():
                return run.begun and over
        return False

    def _next_run(self, *, last: bool = False) -> None:
        run, finished = self._run, self._finished
        is_own = run.begun or run.named or (run.started_up and run.scan.ended)
        if finished and last and not is_own and not run.scan.ended:
            finished.share_process_with(run)  # its standard error, saved below its output
        else:
            is_own = is_own or bool(run.gpus_seen.name)
        self._hand_over_finished(is_own)
        if is_own or finished is None:
            self.complete.append(run)
        if not last:
            self._start()

    def _hand_over_finished(self, next_is_own: bool) -> None:
        finished, scan = self._finished, self._run.scan
        if finished is None:
            return
        if not next_is_own and scan.ended:
            message = f"The process failed after its last step: {scan.evidence(None)[-1]}"
            finished.warnings.append(Caveat(code="teardown", message=message))
        self.complete.append(finished)
        self._finished = None

    def _start(self) -> None:
        self._run = Run(heading=self._outline.setup())
        self._lead_rank = self._lead_rank if self._finished else None
        self._prose_above = False
