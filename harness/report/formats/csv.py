"""A report as CSV: one row a cell."""

import csv
import io

from harness.report import wording
from harness.report.survey import Survey
from harness.results import facets
from harness.results.cells import Cell
from harness.results.record import Metrics
from harness.text import one_line

_LEADING = ("model", "precision", "batch_size")
_FACETS = facets.without(facets.ALL, *_LEADING, "found_batch", "log")
_HEADINGS = {
    "kind": "device_kind",
    "name": "device",
    "kernel": "os_kernel",
    "tool": "imported_from",
}


def render(survey: Survey) -> str:
    findings = {
        "over_fp32": {each.subject: each.ratio.value for each in survey.precisions},
        "gpu_over_cpu": {each.subject: each.ratio.value for each in survey.gpu_over_cpu},
        "scaling_efficiency": {each.subject: each.efficiency for each in survey.scaling},
        "slow_card_ratio": {cell: each.ratio.value for cell, each in survey.slow_cards.items()},
    }
    output = io.StringIO()
    writer = csv.writer(output)
    for index, cell in enumerate(survey.cells):
        row = {**_row(cell), **{name: found.get(cell) for name, found in findings.items()}}
        if index == 0:
            writer.writerow(row)
        writer.writerow(map(_inert, row.values()))
    return output.getvalue()


def _row(cell: Cell) -> dict[str, object]:
    config, figure = cell.record.config, cell.figure
    failure = cell.failed[0].record.failure if cell.failed else None
    return {
        **{name: getattr(config, name) for name in _LEADING},
        "status": str(cell.status),
        "runs": len(cell.runs),
        "ok_runs": len(cell.passed),
        "figure": figure and figure.mean,
        "spread": figure and figure.spread,
        "figure_unit": figure and wording.unit(cell, figure.measure),
        "warnings": " ".join(warning.code for warning in cell.warnings),
        "cause": failure and failure.summary,
        "kernel": failure and failure.kernel,
        "kernel_search": failure and failure.kernel_search,
        "remedy": failure and failure.remedy,
        "checked": cell.checked,
        "largest_batch": cell.facets["batch_size"] == "max",
        **{_HEADINGS.get(name, name): _facet(cell, name) for name in _FACETS},
        **{name: cell.metric(name) for name in Metrics.__struct_fields__},
        "power_watts": cell.power_watts,
        "record": str((cell.failed or cell.runs)[0].path),
    }


def _facet(cell: Cell, name: str) -> object:
    if cell.facets["cpu_fallback"] and name in ("name", "arch"):
        return wording.device(cell) if name == "name" else None
    facet = cell.facets[name]
    return wording.value(name, facet) if isinstance(facet, tuple) else facet


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
