"""The sections that say what failed, what to doubt, and what it all ran on."""

from collections.abc import Iterable, Sequence

from harness.protocol import Status
from harness.report import wording
from harness.report.document import Item, Section, section
from harness.report.layout import Setup
from harness.report.survey import Survey
from harness.results import facets
from harness.results.cells import Cell
from harness.results.folder import Skipped, Stored
from harness.results.record import Failure

_NAMED_CELLS = 12
_NO_CAUSE = Failure(summary="The record gives no cause.")


def failures(survey: Survey) -> list[Section]:
    """One item for each cause on each architecture and precision."""

    def cause(failed: tuple[Cell, Stored]) -> tuple[object, ...]:
        cell, run = failed
        failure = run.record.failure or _NO_CAUSE
        where = survey.layout.setup_of[cell], wording.precision(cell)
        return *where, run.record.status, failure.summary, failure.kernel, failure.remedy

    failed = [(cell, run) for cell in survey.cells for run in cell.failed]
    items = []
    for alike in facets.group(failed, cause).values():
        cell, run = alike[0]
        rows = [survey.layout.row_of[cell].title for cell, _ in alike]
        where = survey.layout.setup_of[cell].name
        items.append(
            Item(
                f"{run.record.status}: {wording.precision(cell)} on {where}",
                [("networks", _some(rows)), *failure_facts(run)],
                (run.record.failure or _NO_CAUSE).evidence,
                "doubtful" if run.record.status is Status.INTERRUPTED else "bad",
            )
        )
    return section("What does not work", items)


def failure_facts(run: Stored) -> list[tuple[str, str]]:
    failure, source = run.record.failure or _NO_CAUSE, run.record.source
    facts = {
        "cause": failure.summary,
        "phase": failure.phase,
        "signal": failure.signal,
        "kernel": failure.kernel,
        "search": failure.kernel_search,
        "remedy": failure.remedy,
        "log": source and f"{source.file}, line {source.line}",
        "record": None if source else run.path,
    }
    return [(name, str(fact)) for name, fact in facts.items() if fact]


def warnings(survey: Survey) -> list[Section]:
    raised = [(cell, warning) for cell in survey.cells for warning in cell.warnings]
    items = [
        Item(
            f"{warning.code}: {_some(survey.layout.full_name(cell) for cell, _ in alike)}",
            [("", warning.message)],
            tone="doubtful",
        )
        for warning, alike in facets.group(raised, lambda pair: pair[1]).items()
    ]
    return section("Warnings", items)


def stacks(survey: Survey) -> list[Section]:
    items = [Item(setup.name, _stack_facts(setup)) for setup in survey.layout.setups]
    return section("Stacks", items)


def skipped(records: Sequence[Skipped]) -> list[Section]:
    items = [Item(str(each.path), [("", each.reason)], tone="doubtful") for each in records]
    return section("Skipped records", items)


def _stack_facts(setup: Setup) -> list[tuple[str, str]]:
    found = setup.cells[0].facets

    def said(*names: str) -> str:
        return ", ".join(wording.phrase(name, found[name]) for name in names if found[name])

    machine = ("host", "cpu", "kernel", "vendor", "memory_bytes")
    apart = ("interpreter", "packages", "environment")
    tuning = {
        pair for cell in setup.cells for pair in wording.members(cell.facets["tuning"]).items()
    }
    checked = sum(cell.checked for cell in setup.cells)
    facts = {
        "label": said("label"),
        "software": said(*facets.without(facets.STACK, *machine, *apart, "tuning")) or "not stated",
        "machine": said(*machine),
        "unused": found["name"] if found["cpu_fallback"] and _names_a_gpu(setup) else "",
        **{name: wording.value(name, found[name]) for name in apart if found[name]},
        "tuning": ", ".join(sorted(f"{key}={item}" for key, item in tuning)),
        "checked": checked and f"kernels against the CPU, in {wording.count(checked, 'cell')}",
        "imported": found["tool"] and f"{found['tool']} log: {_some(_logs(setup))}",
    }
    return [(name, str(fact)) for name, fact in facts.items() if fact]


def _names_a_gpu(setup: Setup) -> bool:
    return setup.cells[0].record.device.kind == "gpu"


def _logs(setup: Setup) -> list[str]:
    return [run.record.source.file for c in setup.cells for run in c.runs if run.record.source]


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMED_CELLS
    return "; ".join(distinct[:_NAMED_CELLS]) + (f"; and {more} more" if more > 0 else "")
