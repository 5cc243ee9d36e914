"""A matrix as it runs: a line for each finished cell, and on a terminal a live table."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.cli.progress import Progress, clock
from harness.results.record import Record
from harness.supervisor.matrix import NOT_RUN, Entry
from harness.supervisor.run import Outcome
from harness.text import one_line

if TYPE_CHECKING:
    from rich.console import RenderableType

_ROWS_SHOWN = 12


def names(records: Sequence[Record], largest: Sequence[bool]) -> list[str]:
    """Each cell's network and precision, and whatever else differs between the cells."""
    described = [_facets(record, flag) for record, flag in zip(records, largest, strict=True)]
    varying = [len(set(column)) > 1 for column in zip(*described, strict=True)]
    shown = [True, True, True, *varying[3:]]
    return [
        one_line(" ".join(facet for facet, keep in zip(facets, shown, strict=True) if keep))
        for facets in described
    ]


def _facets(record: Record, largest: bool) -> tuple[str, ...]:
    config = record.config
    return (
        str(config.model),
        str(config.precision),
        f"batch {'max' if largest else config.batch_size}",
        str(config.data_format),
        "xla_compile" if config.xla_compile else "xla" if config.xla else "no xla",
        f"x{config.replicas}",
        f"GPU {','.join(map(str, config.gpu_indices or ()))}",
        str(record.stack.interpreter),
    )


def _result(record: Record) -> str:
    if record.metrics and record.metrics.images_per_sec:
        return f"{record.metrics.images_per_sec:.2f} {record.config.unit}/sec"
    return str(record.status)


class MatrixOutput(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._results: list[str] = []
        self._running = 0
        self._started_at = 0.0
        self._durations: list[float] = []

    def planned(self, entries: Sequence[Entry]) -> None:
        largest = [entry.cell.largest_batch for entry in entries]
        self._names = names([entry.expected for entry in entries], largest)
        self._results = [
            _result(entry.earlier.record) if entry.earlier else "" for entry in entries
        ]
        done = sum(map(bool, self._results))
        self.say(f"{len(entries)} runs" + (f", {done} of them already done." if done else "."))

    def cell_started(self, index: int) -> None:
        self._running, self._started_at = index, time.monotonic()

    def cell_ended(self, outcome: Outcome) -> None:
        record, index = outcome.record, self._running
        self._results[index] = result = _result(record)
        if any(caveat.code == NOT_RUN for caveat in record.warnings):
            result += " (not tried)"
        else:
            self._durations.append(time.monotonic() - self._started_at)
            result += f": {one_line(record.failure.summary)}" if record.failure else ""
        left = self._time_left()
        self.say(f"[{index + 1}/{len(self._names)}] {self._names[index]}: {result}{left}")
        if outcome.save_error:
            self.remark(f"Its record could not be saved: {outcome.save_error}.")

    def _time_left(self, running_seconds: float = 0.0) -> str:
        waiting = self._results.count("")
        if not waiting or not self._durations:
            return ""
        seconds = waiting * sum(self._durations) / len(self._durations) - running_seconds
        return f"  (about {clock(max(seconds, 0))} left)"

    def status_area(self) -> "RenderableType":
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        if not self._names:
            return super().status_area()
        left = self._time_left(time.monotonic() - self._started_at)
        table = Table("Cell", f"Result{left}", box=None, padding=(0, 2, 0, 0))
        first = max(0, min(self._running - _ROWS_SHOWN // 2, len(self._names) - _ROWS_SHOWN))
        for index in range(len(self._names))[first : first + _ROWS_SHOWN]:
            result = self._results[index] or ("running" if index == self._running else "")
            table.add_row(Text(self._names[index]), Text(result))
        return Group(Text(), table, super().status_area())
