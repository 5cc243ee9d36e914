"""A comparison, as a document."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.report import troubles, wording
from harness.report.document import Document, Entry, Item, Section, Tone, section, table
from harness.report.matrix import result
from harness.report.survey import Survey
from harness.results import facets
from harness.results.cells import Cell
from harness.results.comparison import Change, Comparison, Outcome, Reason, Unpaired
from harness.results.figures import CONFIDENCE, Figure, Ratio

_TONES: dict[Outcome, Tone] = {
    Outcome.NEWLY_FAILS: "bad",
    Outcome.SLOWER: "bad",
    Outcome.NEWLY_WORKS: "good",
    Outcome.FASTER: "good",
    Outcome.STILL_FAILS: "doubtful",
    Outcome.WITHIN_NOISE: "doubtful",
}
_REASONS = {
    Reason.INTERRUPTED: "It was interrupted, so it has no verdict.",
    Reason.NO_NETWORK: "{other} has no finished run of this network.",
    Reason.OTHER_SETTINGS: "{other} ran this network only with other settings ({differences}).",
    Reason.OTHER_DEVICE: "{other} ran this only on another device ({differences}).",
    Reason.NO_FIGURE: "The runs have no figure in common, or only wall times of unequal runs.",
    Reason.AMBIGUOUS: "Several cells match equally well. Compare folders that hold one each.",
    Reason.TAKEN: "Its match in {other} is paired with a closer cell.",
}
_ROW_FACETS = (*facets.without(facets.SETTINGS, "log", "unit"), *facets.CARDS, "tuning")


def document(comparison: Comparison, old: Survey, new: Survey) -> Document:
    rows = [row for change in comparison.changes for row in _rows(change, old, new)]
    titles = ["network", "old", "new", "speed", "verdict"]
    sections = [
        *section("Cells", table(titles, rows), _legend(comparison)),
        *_new_failures(comparison, new),
        *_setups(comparison, old, new),
        *_unpaired(comparison, old, new),
        *troubles.skipped([*old.skipped, *new.skipped]),
    ]
    return Document("Benchmark comparison", _summary(comparison), sections)


def why_unpaired(unpaired: Unpaired) -> str:
    cell, nearest = unpaired.cell, unpaired.nearest
    names: Sequence[str] = (*facets.WORKLOAD, "data_format")
    if unpaired.reason is Reason.OTHER_DEVICE:
        names = ("kind", "name", "arch")
    sentence = _REASONS[unpaired.reason].format(
        other="NEW" if unpaired.side == "old" else "OLD",
        differences=", ".join(wording.changed(cell, nearest, names)) if nearest else "",
    )
    if unpaired.reason is Reason.NO_NETWORK and cell.record.source and not cell.facets["model"]:
        return "Its log names no network. Import it with --model."
    return sentence


def _verdict(outcome: Outcome) -> str:
    return outcome.value.replace("_", " ")


def _summary(comparison: Comparison) -> str:
    outcomes = Counter(change.outcome for change in comparison.changes)
    tally = ", ".join(f"{_verdict(outcome)} ({number})" for outcome, number in outcomes.items())
    sentences = ["Nothing could be paired."]
    if comparison.changes:
        regressions = len(comparison.regressions)
        sentences = [
            f"{wording.count(regressions, 'regression')}." if regressions else "No regression.",
            f"{wording.count(len(comparison.changes), 'cell')} paired: {tally}.",
        ]
    if comparison.unpaired:
        sentences.append(f"Not paired: {wording.count(len(comparison.unpaired), 'cell')}.")
    return " ".join(sentences)


def _name(change: Change, old: Survey, new: Survey) -> Entry:
    survey, cell = (new, change.new) if change.new.passed else (old, change.old)
    notes = survey.layout.details(cell)
    if len(old.layout.setups) > 1 or len(new.layout.setups) > 1:
        before, after = old.layout.setup_of[change.old].name, new.layout.setup_of[change.new].name
        notes.append(before if before == after else f"{before} → {after}")
    notes += wording.changed(change.old, change.new, facets.without(_ROW_FACETS, "tuning"))
    return Entry(wording.network(cell), notes)


def _rows(change: Change, old: Survey, new: Survey) -> list[list[Entry]]:
    """A row for each measure that both sides have. The verdict on all of them is in the first."""
    name = _name(change, old, new)
    verdict = Entry(_verdict(change.outcome), (), _TONES.get(change.outcome), rigid=True)
    if not change.ratios:
        return [[name, _side(change.old), _side(change.new), Entry(), verdict]]
    first, *others = change.ratios
    sides = [
        _side(change.old, first.baseline, change.new),
        _side(change.new, first.subject, change.old),
    ]
    rows = [[name, *sides, _speed(first), verdict]]
    for ratio in others:
        sides = [result(change.old, ratio.baseline), result(change.new, ratio.subject)]
        rows.append([Entry(name.text, ["per epoch"]), *sides, _speed(ratio), Entry()])
    return rows


def _side(cell: Cell, figure: Figure | None = None, partner: Cell | None = None) -> Entry:
    entry = result(cell, figure)
    doubts = wording.on_trust(cell, partner) if partner else []
    return replace(entry, notes=[*entry.notes, *wording.accuracy(cell), *doubts])


def _speed(ratio: Ratio) -> Entry:
    interval = ratio.interval()
    note = "no repeats" if interval is None else "–".join(map(wording.number, interval))
    return Entry(f"{wording.number(ratio.value)}×", [note], rigid=True)


def _legend(comparison: Comparison) -> str:
    ratios = [ratio for change in comparison.changes for ratio in change.ratios]
    repeated = [len(r.baseline.values) > 1 or len(r.subject.values) > 1 for r in ratios]
    sentences = [
        f"Speed is new over old. The threshold is {comparison.threshold_percent:g}%."
        * bool(ratios),
        f"Under a ratio is its {CONFIDENCE:.0%} interval, from the repeats." * any(repeated),
        "With no repeats there is no interval, and the threshold alone decides: run with"
        " --repeats=3 to tell a change from noise." * (not all(repeated)),
    ]
    return " ".join(filter(None, sentences))


def _new_failures(comparison: Comparison, new: Survey) -> list[Section]:
    broken = [c.new for c in comparison.changes if c.outcome is Outcome.NEWLY_FAILS]
    items = [_new_failure(cell, new.layout.full_name(cell)) for cell in dict.fromkeys(broken)]
    return section("New failures", items)


def _new_failure(cell: Cell, name: str) -> Item:
    if not cell.failed:
        facts = [("cause", w.message) for w in cell.warnings if w.code == "cpu_fallback"]
        return Item(f"cpu_fallback: {name}", facts, tone="bad")
    run = cell.failed[0]
    evidence = run.record.failure.evidence if run.record.failure else ()
    return Item(f"{run.record.status}: {name}", troubles.failure_facts(run), evidence, "bad")


def stack_differences(changes: Sequence[Change]) -> list[tuple[str, str]]:
    """Between the two setups that these changes share."""
    found = [
        difference
        for change in changes
        for difference in wording.differences(change.old.facets, change.new.facets, ["tuning"])
    ]
    shared = wording.differences(changes[0].old.facets, changes[0].new.facets, facets.SETUP)
    return list(dict.fromkeys([*shared, *found]))


def _setups(comparison: Comparison, old: Survey, new: Survey) -> list[Section]:
    meetings = facets.group(
        comparison.changes, lambda c: (old.layout.setup_of[c.old], new.layout.setup_of[c.new])
    )
    items = [
        Item(
            f"{before.name} → {after.name}",
            stack_differences(changes) or [("", "Nothing, as far as the records say.")],
        )
        for (before, after), changes in meetings.items()
    ]
    return section("What differs in the stack", items)


def _unpaired(comparison: Comparison, old: Survey, new: Survey) -> list[Section]:
    items = []
    for each in comparison.unpaired:
        layout = (old if each.side == "old" else new).layout
        entry = result(each.cell)
        facts = [
            ("result", " ".join([entry.text, *entry.notes])),
            ("on", layout.setup_of[each.cell].title),
            ("why", why_unpaired(each)),
        ]
        items.append(Item(f"{each.side.upper()}: {layout.name(each.cell)}", facts))
    return section("Not paired", items)
