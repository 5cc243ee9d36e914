"""What a comparison says of the kernels that got slower."""

from collections.abc import Iterator
from pathlib import Path

from harness import shell
from harness.analysis.compare.comparison import Change, Comparison
from harness.analysis.compare.kernels import SlowerKernel
from harness.analysis.compare.pairs import are_two_cards
from harness.analysis.profiles import profiled_records
from harness.report import wording
from harness.report.document import Block, Entry, Section, ShellLine, section, table
from harness.report.layout import Layout
from harness.report.profile import sentences, tables
from harness.report.row_limit import BRIEF, RowLimit

_MAX_ROWS, _MAX_PAIRS, _MAX_NAMES = 8, 8, 3
_MIN_NOTABLE_SHARE = 0.05  # of the step, for a drift or for added idle time
_TITLES = ("kernel", "direction", "old ms", "new ms", "added", "time")
_LEGEND = "Added time is a share of the old step. A time is that of all calls in one step."


def opening(comparison: Comparison, old: Layout) -> Iterator[str | ShellLine]:
    """Name the kernel that added most time, and say how to time and report it."""
    if change := comparison.change_with_worst_kernel:
        kernel = change.kernels[0]
        name = sentences.with_direction(sentences.kernel_name(kernel.new), kernel.direction)
        before, after = map(sentences.milliseconds, (kernel.old_ms, kernel.new_ms))
        yield (
            f"Most added time: {name} in {old.short_name(change.old)}, from {before} to {after} ms"
            " a step."
        )
        yield from _files(comparison, change)
    unexplained = [c for c in comparison.changes if c.is_slower and c.profiles and not c.kernels]
    for change in BRIEF.first(unexplained, _MAX_NAMES)[0]:
        yield f"No kernel stands out in {old.short_name(change.old)}.{_other_causes(change)}"
    if any(map(_lacks_a_profile, comparison.changes)):
        yield "To find the kernels that slowed, run both sides with `matrix --profile`."


def _lacks_a_profile(change: Change) -> bool:
    """Whether a slowdown could be traced to its kernels if both sides had a profile."""
    cells = (change.old, change.new)
    are_ours = all(cell.record.source is None and not cell.record.burn for cell in cells)
    is_one_card = not are_two_cards(*cells)
    return change.is_slower and are_ours and is_one_card and not all(map(profiled_records, cells))


def _script_command(script: Path, change: Change) -> str:
    """The script sets the run's switches itself, but glibc has read its own by then."""
    stack = change.new.record.stack
    tunables = stack.environment.get("GLIBC_TUNABLES")
    variables = {"GLIBC_TUNABLES": tunables} if tunables else {}
    return shell.command([stack.interpreter or "python", str(script)], variables)


def _files(comparison: Comparison, change: Change) -> Iterator[str | ShellLine]:
    files = comparison.kernel_files
    if files is None:
        return
    if files.script:
        yield ShellLine("To time that kernel alone:", _script_command(files.script, change))
    if files.miopen_command:
        yield ShellLine("To time it with MIOpen alone:", files.miopen_command)
    if files.report:
        yield f"A report to post, with private names hidden: {files.report}"
    if files.error:
        yield f"Its script and report could not be written: {files.error}."


def _other_causes(change: Change) -> str:
    profiles = change.profiles
    assert profiles is not None
    text = ""
    if profiles.drift >= 1 + _MIN_NOTABLE_SHARE:
        text += f" Kernels of most kinds take about {wording.number(profiles.drift)}× their time."
    if profiles.added_idle_ms >= _MIN_NOTABLE_SHARE * profiles.old_step_ms:
        text += f" Idle time grew by {sentences.milliseconds(profiles.added_idle_ms)} ms a step."
    return text


def sections(comparison: Comparison, old: Layout, row_limit: RowLimit) -> list[Section]:
    changes = [change for change in comparison.changes if change.kernels]
    shown, left_out = row_limit.first(changes, _MAX_PAIRS, "pair")
    result = []
    for change in shown:
        kernels, more = row_limit.first(change.kernels, _MAX_ROWS, "kernel")
        blocks: list[Block] = table(_TITLES, [_row(kernel, change) for kernel in kernels])
        closing = (_LEGEND, left_out) if change is shown[-1] else ()
        title = f"Slower kernels in {old.short_name(change.old)}"
        result += section(title, blocks, more, _other_causes(change).strip(), *closing)
    return result


def _row(kernel: SlowerKernel, change: Change) -> list[Entry]:
    assert change.profiles is not None
    names = _vendor_names(kernel) if change.new.record.device.kind == "gpu" else []
    figures = (
        sentences.milliseconds(kernel.old_ms) if kernel.old else "",
        sentences.milliseconds(kernel.new_ms),
        wording.percent(kernel.added_ms / change.profiles.old_step_ms, 1),
        f"{wording.number(kernel.new_ms / kernel.old_ms)}×" if kernel.old_ms else "new",
    )
    return [
        Entry(sentences.kernel_name(kernel.new), names),
        Entry(kernel.direction.value, rigid=True),
        *(Entry(figure, rigid=True) for figure in figures),
    ]


def _vendor_names(kernel: SlowerKernel) -> list[str]:
    """Show what the library runs now, and what it ran before if that has changed."""
    before, after = kernel.old.names if kernel.old else (), kernel.new.names
    gone = [f"was {tables.shorten(name)}" for name in before if name not in after]
    return [*map(tables.shorten, after), *gone]
