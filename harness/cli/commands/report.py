"""`harness report`: the failure matrix of any number of result folders."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from harness.cli.exit_status import ExitStatus
from harness.errors import UsageError
from harness.paths import expand_home
from harness.report import overview
from harness.report.document import Document
from harness.report.formats import markdown, text
from harness.report.survey import Survey
from harness.results import folder
from harness.text import one_line

HELP = """
Usage: python -m harness report [DIR...] [--format=FORMAT] [--output=FILE]

The failure matrix of every result in or below the folders (default: results): each cell a figure
with its spread, or the status of its failure. Under it: FP16 over FP32, GPU over CPU, scaling,
slow cards, the fastest settings, what does not work and why, warnings, and the stacks.

  --format  text, markdown, csv, json, junit or html (default: by the ending of --output, or text)
  --output  write to this file, not to standard output

Example: python -m harness report results other-machine/results --output=report.html
"""

_FORMATS = {
    ".txt": "text",
    ".md": "markdown",
    ".csv": "csv",
    ".json": "json",
    ".xml": "junit",
    ".html": "html",
}
_WIDTH_OF_A_FILE = 100
_NARROWEST = 44


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_enum("format", None, list(_FORMATS.values()), "Format.", flag_values=flags)
    absl_flags.DEFINE_string("output", None, "The file to write.", flag_values=flags)


def main(flags: FlagValues, words: list[str]) -> ExitStatus:
    output = output_path(flags.output)
    folders = [Path(word) for word in words or ["results"]]
    return report(folders, output_format=flags.format or format_of(output), output=output)


def report(
    folders: Sequence[Path], *, output_format: str = "text", output: Path | None = None
) -> ExitStatus:
    """Show the failure matrix of the records in or below `folders`."""
    survey = load(folders)
    if output_format in ("text", "markdown"):
        deliver(as_prose(overview.document(survey), output_format, output), output_format, output)
    else:
        renderer = import_module(f"harness.report.formats.{output_format}")
        deliver(renderer.render(survey), output_format, output)
    if output or output_format not in ("text", "markdown"):
        name_skipped(survey)
    return ExitStatus.OK


def show(stored: Sequence[folder.Stored]) -> None:
    """Print the terminal report of just these records."""
    deliver(as_prose(overview.document(Survey(stored)), "text", None), "text", None)


def load(folders: Sequence[Path]) -> Survey:
    try:
        survey = Survey(folder.scan(folders))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if survey.cells:
        return survey
    where = ", ".join(map(str, folders))
    if not survey.skipped:
        raise UsageError(f"No {folder.RECORD_FILE} in {where}. For old logs, see `harness import`.")
    first, *others = survey.skipped
    more = f" (and {len(others)} more)" if others else ""
    hint = "" if first.path.suffix == ".json" else " For old logs, see `harness import`."
    raise UsageError(f"No readable record in {where}.{hint}\n{first.path}: {first.reason}{more}")


def name_skipped(survey: Survey) -> None:
    for each in survey.skipped:
        print(one_line(f"harness: skipped {each.path}: {each.reason}"), file=sys.stderr)


def output_path(word: str | None) -> Path | None:
    """The shell leaves the ~ of `--output=~/file`. Unlike Path's, this expansion never raises."""
    return expand_home(word) if word and word != "-" else None


def format_of(output: Path | None) -> str:
    return _FORMATS.get(output.suffix.lower(), "text") if output else "text"


def as_prose(document: Document, output_format: str, output: Path | None) -> str:
    if output_format == "markdown":
        return markdown.render(document)
    if output:
        return text.render(document, width=_WIDTH_OF_A_FILE, colour=False)
    width = shutil.get_terminal_size((_WIDTH_OF_A_FILE, 0)).columns
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    colour = sys.stdout.isatty() and not plain
    return text.render(document, width=max(width, _NARROWEST), colour=colour)


def deliver(content: str, output_format: str, output: Path | None) -> None:
    """Text follows the terminal's encoding. Files and the other formats are UTF-8."""
    if output is None and output_format == "text":
        is_unicode = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
        sys.stdout.write(content if is_unicode else text.in_ascii(content))
    elif output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content.encode())
    else:
        _write(output, content.encode())
        print(one_line(f"Wrote {output}"), file=sys.stderr)


def _write(output: Path, content: bytes) -> None:
    try:
        target = Path(os.path.realpath(output))
        if target.name == folder.RECORD_FILE:
            raise UsageError(f"{folder.RECORD_FILE} is a run's record. Choose another --output.")
        if output.exists() and not output.is_file():  # a pipe or a device; a folder raises
            output.write_bytes(content)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            folder.write_atomically(target, content)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from error
