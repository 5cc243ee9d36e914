"""`harness compare`: what got slower, broke or was fixed between two result folders."""

from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from harness.cli.commands import report
from harness.cli.exit_status import ExitStatus
from harness.errors import UsageError
from harness.report import changes
from harness.report.formats import json
from harness.results import comparison

HELP = """
Usage: python -m harness compare OLD NEW [--threshold=PERCENT] [--format=FORMAT] [--output=FILE]

Pair the results in two folders, like with like. Shows each ratio of speed, the cells that newly
fail or newly work, what differs in the stack, and what could not be paired.

  --threshold  the loss of speed, in percent, beyond which a cell has regressed (default: 5)
  --format     text, markdown or json (default: by the ending of --output, or text)
  --output     write to this file, not to standard output

Exit status: 1 on a new failure, or a slow-down beyond the threshold and the noise between repeats;
2 if nothing could be paired; otherwise 0.
"""

_FORMATS = ["text", "markdown", "json"]


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("threshold", "5", "In percent.", flag_values=flags)
    absl_flags.DEFINE_enum("format", None, _FORMATS, "Format.", flag_values=flags)
    absl_flags.DEFINE_string("output", None, "The file to write.", flag_values=flags)


def main(flags: FlagValues, words: list[str]) -> ExitStatus:
    if len(words) != 2:
        raise UsageError(f"compare takes two folders, OLD and NEW, not {len(words)}.")
    output = report.output_path(flags.output)
    output_format = flags.format or report.format_of(output)
    if output_format not in _FORMATS:
        raise UsageError(f"compare writes text, markdown or json, not {output_format}.")
    return compare(
        Path(words[0]),
        Path(words[1]),
        threshold_percent=_percent(flags.threshold),
        output_format=output_format,
        output=output,
    )


def compare(
    old: Path,
    new: Path,
    *,
    threshold_percent: float,
    output_format: str = "text",
    output: Path | None = None,
) -> ExitStatus:
    """Show what got slower, broke or was fixed between two result folders."""
    before, after = report.load([old]), report.load([new])
    found = comparison.between(before.cells, after.cells, threshold_percent)
    if output_format == "json":
        content = json.render_comparison(found, [*before.skipped, *after.skipped])
    else:
        content = report.as_prose(changes.document(found, before, after), output_format, output)
    report.deliver(content, output_format, output)
    if output or output_format == "json":
        report.name_skipped(before)
        report.name_skipped(after)
    if not found.changes:
        raise UsageError(f"Nothing in {old} could be paired with anything in {new}.")
    return ExitStatus.FAILED if found.regressions else ExitStatus.OK


def _percent(word: str) -> float:
    try:
        if 0 <= (percent := float(word.removesuffix("%"))) <= 100:
            return percent
    except ValueError:
        pass
    raise UsageError(f"--threshold={word} is not a percentage from 0 to 100.")
