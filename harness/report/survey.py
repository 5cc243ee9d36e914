"""Everything that a report can show, worked out once for all formats."""

from collections.abc import Iterable
from functools import cached_property

from harness.report.layout import Layout
from harness.results import cells, findings, runs
from harness.results.folder import Skipped, Stored


class Survey:
    def __init__(self, found: Iterable[Stored | Skipped]) -> None:
        collected = runs.collect(found)
        self.skipped = collected.skipped
        self.layout = Layout(cells.group(collected.runs))
        self.cells = self.layout.cells
        self.runs = sum(len(cell.runs) for cell in self.cells)
        self.redone = len(collected.runs) - self.runs  # interrupted, in a cell that has a verdict

    @cached_property
    def precisions(self) -> list[findings.Contrast]:
        return self._in_order(findings.precisions(self.cells))

    @cached_property
    def gpu_over_cpu(self) -> list[findings.Contrast]:
        return self._in_order(findings.gpu_over_cpu(self.cells))

    @cached_property
    def scaling(self) -> list[findings.Scaling]:
        return findings.scaling(self.cells)

    @cached_property
    def slow_cards(self) -> dict[cells.Cell, findings.Contrast]:
        return {contrast.subject: contrast for contrast in findings.slow_cards(self.cells)}

    @cached_property
    def fastest(self) -> list[cells.Cell]:
        return findings.fastest(self.cells)

    def _in_order(self, contrasts: list[findings.Contrast]) -> list[findings.Contrast]:
        by_subject = {contrast.subject: contrast for contrast in contrasts}
        return [by_subject[cell] for cell in self.cells if cell in by_subject]
