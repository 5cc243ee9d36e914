"""Contenders taking short turns, each stopped while the others have theirs.

A shared machine's speed wanders by 15% within a minute, and by 10% from one step to the next, which
swamps a comparison of whole runs. In turns of a twentieth of a second, all see the same machine.
Each has a clock that runs only in its turns, and its steps are timed by their lines on that clock.
All the contenders hold their memory at once, so this is for CPUs.
"""

import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.contenders import Contender, Measured, Work, ratios

ROUNDS = 5
_TURN_SECONDS = 0.05
_MIN_STEPS = 4


class _Running:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._family = [psutil.Process(process.pid)]
        self._output = b""
        self.clock_seconds = 0.0
        self.step_ends: list[float] = []

    def read(self, seconds: float) -> None:
        """Note the step lines that come in this time."""
        assert self._process.stdout is not None
        began = time.perf_counter()
        while (left := began + seconds - time.perf_counter()) > 0:
            if not select.select([self._process.stdout], [], [], left)[0]:
                break
            if not (more := os.read(self._process.stdout.fileno(), 2**16)):
                tail = self._output[-3000:].decode(errors="replace")
                sys.exit(f"{self._process.args!r} ended early ({self._process.wait()}):\n{tail}")
            self._output += more
            new = len(re.findall(rb"^\d+\t", self._output, re.MULTILINE)) - len(self.step_ends)
            self.step_ends += [self.clock_seconds + time.perf_counter() - began] * new
        self.clock_seconds += time.perf_counter() - began

    def hold(self) -> None:
        """Stop it, with the children that it has started, and start its clock again."""
        self._family += self._family[0].children(recursive=True)
        for member in self._family:
            member.suspend()
        self._output, self.clock_seconds, self.step_ends = b"", 0.0, []

    def needs_more(self, seconds: float) -> bool:
        return self.clock_seconds < seconds or len(self.step_ends) < _MIN_STEPS

    def take_turn(self) -> None:
        for member in self._family:
            member.resume()
        self.read(_TURN_SECONDS)
        for member in self._family:
            member.suspend()

    def measured(self, edges: Sequence[float], batch_size: int) -> list[Measured]:
        """Between each two neighbouring times. A step that spans one counts for both sides."""
        statuses = (Path(f"/proc/{member.pid}/status").read_text() for member in self._family)
        peak_kib = max(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses)
        steps = np.diff(np.interp(edges, self.step_ends, range(len(self.step_ends))))
        return [
            Measured(batch_size * count / seconds, seconds, peak_kib * 1024, "")
            for count, seconds in zip(steps, np.diff(edges), strict=True)
        ]


@contextmanager
def _started(contender: Contender, work: Work) -> Iterator[_Running]:
    command = [*contender.command_for(replace(work, steps=10_000)), "--display_every=1"]
    environment = {**contender.environment_for(work), "PYTHONUNBUFFERED": "1"}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process,
    ):
        try:
            yield _Running(process)
        finally:
            process.kill()


def take_turns(
    runners: Sequence[Contender], work: Work, rounds: int, seconds: float
) -> list[list[Measured]]:
    """For each runner, its rate in each of `rounds` equal parts of the `seconds` that it gets."""
    with ExitStack() as stack:
        programs = [stack.enter_context(_started(runner, work)) for runner in runners]
        starting = list(programs)
        while starting:
            for program in list(starting):
                program.read(_TURN_SECONDS)
                if program.step_ends:
                    program.hold()
                    starting.remove(program)
        while any(program.needs_more(seconds) for program in programs):
            min(programs, key=lambda program: program.clock_seconds).take_turn()
        first = max(program.step_ends[0] for program in programs)
        last = min(program.step_ends[-1] for program in programs)
        edges = np.linspace(first, last, rounds + 1).tolist()
        return [program.measured(edges, work.batch_size) for program in programs]


@dataclass(frozen=True)
class Ratio:
    speed: float
    standard_error: float  # of `speed`
    memory: float


def ratio_of(ours: Sequence[Measured], theirs: Sequence[Measured]) -> Ratio:
    """Set one contender's rounds against the same rounds of another."""
    our_sum, their_sum = (sum(part.images_per_sec for part in side) for side in (ours, theirs))
    by_round = ratios(ours, theirs, "images_per_sec")
    return Ratio(
        speed=our_sum / their_sum,
        standard_error=statistics.stdev(by_round) / len(by_round) ** 0.5,
        memory=ours[0].peak_bytes / theirs[0].peak_bytes,
    )
