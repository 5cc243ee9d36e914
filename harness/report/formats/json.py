"""A report or a comparison as strict JSON. docs/reports.md lists the fields."""

import json
import math
from collections.abc import Iterable, Mapping

import msgspec

from harness.report import changes, wording
from harness.report.survey import Survey
from harness.results import facets
from harness.results.cells import Cell
from harness.results.comparison import Change, Comparison
from harness.results.figures import Measure, Ratio
from harness.results.findings import Contrast
from harness.results.folder import Skipped
from harness.results.record import Metrics

FORMAT = 1

Fields = dict[str, object]


def render(survey: Survey) -> str:
    index = {cell: position for position, cell in enumerate(survey.cells)}
    return _encode(
        {
            "cells": [_cell(cell) for cell in survey.cells],
            "over_fp32": [_contrast(each, index) for each in survey.precisions],
            "gpu_over_cpu": [_contrast(each, index) for each in survey.gpu_over_cpu],
            "scaling": [
                {**_contrast(each, index), "efficiency": each.efficiency} for each in survey.scaling
            ],
            "slow_cards": [_contrast(each, index) for each in survey.slow_cards.values()],
            "fastest": [index[cell] for cell in survey.fastest],
            "skipped": _skipped(survey.skipped),
        }
    )


def render_comparison(comparison: Comparison, skipped: Iterable[Skipped]) -> str:
    return _encode(
        {
            "threshold_percent": comparison.threshold_percent,
            "regressions": len(comparison.regressions),
            "changes": [_change(change) for change in comparison.changes],
            "unpaired": [
                {
                    "side": each.side,
                    "reason": each.reason.value,
                    "why": changes.why_unpaired(each),
                    "cell": _cell(each.cell),
                }
                for each in comparison.unpaired
            ],
            "skipped": _skipped(skipped),
        }
    )


def _encode(fields: Fields) -> str:
    # The standard library escapes a path that is not UTF-8, which msgspec refuses.
    return json.dumps(_finite({"format": FORMAT, **fields}), indent=1, allow_nan=False) + "\n"


def _finite(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(cell: Cell) -> Fields:
    record, figure = cell.record, cell.figure
    device = record.device
    if cell.facets["cpu_fallback"]:
        device = msgspec.structs.replace(device, kind="cpu")
    metrics = {name: cell.metric(name) for name in Metrics.__struct_fields__}
    return {
        "status": cell.status,
        "runs": len(cell.runs),
        "ok_runs": len(cell.passed),
        "config": record.config,
        "device": device,
        "stack": record.stack,
        "host": cell.facets["host"] or None,
        "imported_from": cell.facets["tool"] or None,
        "largest_batch": cell.facets["batch_size"] == "max",
        "checked": cell.checked,
        "figure": figure
        and {
            "measure": figure.measure.value,
            "unit": wording.unit(cell, figure.measure),
            "mean": figure.mean,
            "spread": figure.spread,
            "values": figure.values,
        },
        "metrics": {**metrics, "power_watts": cell.power_watts} if cell.passed else None,
        "failures": [
            {"status": run.record.status, "failure": run.record.failure, "record": str(run.path)}
            for run in cell.failed
        ],
        "warnings": cell.warnings,
        "records": [str(run.path) for run in cell.runs],
    }


def _contrast(contrast: Contrast, index: Mapping[Cell, int]) -> Fields:
    measure: Measure = contrast.ratio.subject.measure
    return {
        "cell": index[contrast.subject],
        "baseline": index[contrast.baseline],
        "measure": measure.value,
        "ratio": contrast.ratio.value,
    }


def _change(change: Change) -> Fields:
    old, new = change.old.facets, change.new.facets
    return {
        "outcome": change.outcome.value,
        "regression": change.is_regression,
        "ratios": [_ratio(ratio) for ratio in change.ratios],
        "differs": [name for name in facets.ALL if (old[name] or None) != (new[name] or None)],
        "old": _cell(change.old),
        "new": _cell(change.new),
    }


def _ratio(ratio: Ratio) -> Fields:
    measure = ratio.subject.measure.value
    return {"measure": measure, "ratio": ratio.value, "interval": ratio.interval()}


def _skipped(records: Iterable[Skipped]) -> list[Fields]:
    return [{"path": str(each.path), "reason": each.reason} for each in records]
