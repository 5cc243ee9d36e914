"""A failure that the worker recognises itself."""

from __future__ import annotations

from typing import Sequence

from harness.protocol import Status


class Fault(Exception):
    """Ends the run with this status. Any other exception is left to the diagnosis."""

    def __init__(self, status: Status, summary: str, evidence: Sequence[str] = ()) -> None:
        super().__init__(summary)
        self.status = status
        self.summary = summary
        self.evidence = list(evidence)
