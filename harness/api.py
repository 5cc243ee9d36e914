"""Run benchmarks and load results from Python. docs/python.md has examples."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.protocol import Status
from harness.results import folder
from harness.results.record import Record
from harness.settings import Settings
from harness.supervisor import plan
from harness.supervisor import run as supervisor
from harness.supervisor.observer import Observer

__all__ = ["Record", "Settings", "Status", "UsageError", "load", "run"]


def run(**flags: Any) -> Record:
    """One benchmark in a worker process. Arguments are the fields of `Settings`, named as flags.

    A failed run returns its record like any other. A wrong call raises `UsageError`.
    """
    outcome = supervisor.run(plan.make(Settings(**flags)), Observer())
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.save_error:
        warnings.warn(f"{outcome.folder}: not saved: {outcome.save_error}", stacklevel=2)
    return outcome.record


def load(*paths: str | PathLike[str]) -> list[Record]:
    """Every record in or below `paths`. One that cannot be read is skipped with a warning."""
    records = []
    for item in folder.scan(map(Path, paths)):
        if isinstance(item, folder.Stored):
            records.append(item.record)
        else:
            warnings.warn(f"{item.path}: {item.reason}", stacklevel=2)
    return records
