"""The report's table of contents."""

from harness.protocol import Status
from harness.report import matrix, speeds, troubles, wording
from harness.report.document import Document
from harness.report.survey import Survey


def document(survey: Survey) -> Document:
    sections = [
        *matrix.matrix(survey),
        *speeds.slow_cards(survey),
        *speeds.precisions(survey),
        *speeds.gpu_over_cpu(survey),
        *speeds.scaling(survey),
        *speeds.fastest(survey),
        *speeds.training(survey),
        *speeds.telemetry(survey),
        *troubles.failures(survey),
        *troubles.warnings(survey),
        *troubles.stacks(survey),
        *troubles.skipped(survey.skipped),
    ]
    return Document("Benchmark report", _summary(survey), sections)


def _summary(survey: Survey) -> str:
    interrupted = sum(cell.status is Status.INTERRUPTED for cell in survey.cells)
    counts = {
        "ok": sum(not cell.failed for cell in survey.cells),
        "failed": sum(not cell.passed for cell in survey.cells) - interrupted,
        "failed in some repeats": sum(bool(cell.passed and cell.failed) for cell in survey.cells),
        "interrupted": interrupted,
    }
    tally = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
    size = f"{wording.count(survey.runs, 'run')} in {wording.count(len(survey.cells), 'cell')}"
    sentences = [f"{size}: {tally}." if tally else "No runs."]
    if survey.redone:
        sentences.append(f"Left out: {wording.count(survey.redone, 'interrupted repeat')}.")
    if survey.skipped:
        sentences.append(f"Skipped: {wording.count(len(survey.skipped), 'unreadable record')}.")
    return " ".join(sentences)
