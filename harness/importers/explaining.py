"""The verdict on a whole log, which may hold several runs or a mere scrap of one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from harness.diagnosis.verdict import Verdict
from harness.importers import reading, splitting
from harness.importers.events import Setup
from harness.results.record import Caveat

_MAX_LISTED = 20


@dataclass(frozen=True)
class FailedRun:
    line: int
    name: str
    verdict: Verdict


@dataclass(frozen=True)
class Explanation:
    failures: list[FailedRun]  # the first few, in the log's order
    failed_runs: int
    warnings: list[Caveat]


def explain(lines: Iterable[tuple[int, str]]) -> Explanation:
    failures: list[FailedRun] = []
    warnings: dict[str, Caveat] = {}
    failed_runs = 0
    for run in splitting.runs(lines):
        found = reading.read(run, Setup())
        # A live run refuses to pass over a card, but takes the CPU where the machine has none.
        refused = found.dropped_gpu if found.card_seen or not run.trained else None
        verdict = found.failure or refused
        if run.stated and run.stated.ends_worker_log:
            failures = _settled(found.failure, failures)
            failed_runs = len(failures)
        elif verdict:
            config = found.setup.config
            name = " ".join(filter(None, (config.model, config.precision)))
            failures += [FailedRun(run.line or 1, name, verdict)][: _MAX_LISTED - len(failures)]
            failed_runs += 1
        elif run.begun and not found.complete:
            message = "The log ends before the run does, and gives no reason."
            warnings.setdefault("ends_early", Caveat(code="ends_early", message=message))
        if len(warnings) < _MAX_LISTED:
            warnings = {each.code: each for each in found.warnings} | warnings
    return Explanation(failures, failed_runs, list(warnings.values()))


def _settled(stated: Verdict | None, above: list[FailedRun]) -> list[FailedRun]:
    """The supervisor's last word on a worker.log, with the lines of the first worker to show it."""
    if stated is None:
        return []
    shown = next((run.verdict for run in above if run.verdict.status is stated.status), stated)
    return [FailedRun(1, "", replace(shown, summary=stated.summary))]
