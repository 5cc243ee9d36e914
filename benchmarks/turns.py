"""Contenders taking turns a step at a time, each stopped while the others have theirs.

A shared machine's speed wanders by 15% within a minute, which swamps a comparison of whole runs.
Neighbouring steps see much the same machine. They are timed from outside, by their step lines.
All the contenders hold their memory at once, so this is for CPUs.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.contenders import Contender, Measured, Work, in_rotation


class _Paused:
    def __init__(self, process: "subprocess.Popen[str]", work: Work) -> None:
        self._process, self._work = process, work
        self._await_step()
        top = psutil.Process(process.pid)
        self._family = [top, *top.children(recursive=True)]
        self._suspend()

    def step(self) -> Measured:
        began = time.perf_counter()
        for member in self._family:
            member.resume()
        self._await_step()
        self._suspend()
        seconds = time.perf_counter() - began
        statuses = (Path(f"/proc/{member.pid}/status").read_text() for member in self._family)
        peak_kib = max(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses)
        return Measured(self._work.batch_size / seconds, seconds, peak_kib * 1024, "")

    def _suspend(self) -> None:
        for member in self._family:
            member.suspend()

    def _await_step(self) -> None:
        assert self._process.stdout is not None
        lines = []
        for line in self._process.stdout:
            if re.match(r"\d+\t", line):
                return
            lines.append(line)
        sys.exit(f"{self._process.args!r} ended early:\n{''.join(lines[-30:])}")


@contextmanager
def _started(contender: Contender, work: Work) -> Iterator[_Paused]:
    command = [*contender.command, *replace(work, steps=10_000).flags(), "--display_every=1"]
    environment = {**contender.environment_for(work), "PYTHONUNBUFFERED": "1"}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            yield _Paused(process, work)
        finally:
            process.kill()


def take_turns(runners: Sequence[Contender], work: Work, rounds: int) -> list[list[Measured]]:
    """For each runner, its step in every round."""
    with ExitStack() as stack:
        paused = [stack.enter_context(_started(runner, work)) for runner in runners]
        return in_rotation([each.step for each in paused], rounds)
