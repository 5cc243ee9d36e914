"""What got slower, broke or was fixed between two sets of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from harness.protocol import Status
from harness.results import facets, pairing
from harness.results.cells import Cell, by_facets, ratios
from harness.results.figures import Ratio

_CARD_MODEL = ("kind", "name", "arch")


class Outcome(Enum):
    """In the order in which a reader wants them."""

    NEWLY_FAILS = "newly_fails"
    SLOWER = "slower"
    NEWLY_WORKS = "newly_works"
    FASTER = "faster"
    STILL_FAILS = "still_fails"
    WITHIN_NOISE = "within_noise"  # beyond the threshold, but the repeats cannot tell
    UNCHANGED = "unchanged"


class Reason(Enum):
    """Why a cell has no partner."""

    INTERRUPTED = "interrupted"
    NO_NETWORK = "no_such_network"
    OTHER_SETTINGS = "other_settings"
    OTHER_DEVICE = "other_device"
    NO_FIGURE = "no_figure_in_common"
    AMBIGUOUS = "ambiguous"
    TAKEN = "paired_with_a_closer_cell"


@dataclass(frozen=True)
class Change:
    old: Cell
    new: Cell
    ratios: list[Ratio]
    outcome: Outcome

    @property
    def is_regression(self) -> bool:
        return self.outcome in (Outcome.NEWLY_FAILS, Outcome.SLOWER)


@dataclass(frozen=True)
class Unpaired:
    side: str  # "old" or "new"
    cell: Cell
    reason: Reason
    nearest: Cell | None = None  # on the other side


@dataclass(frozen=True)
class Comparison:
    threshold_percent: float
    changes: list[Change]
    unpaired: list[Unpaired]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.is_regression]


def between(old: Sequence[Cell], new: Sequence[Cell], threshold_percent: float) -> Comparison:
    olds, news = _ended(old), _ended(new)
    old_devices, new_devices = by_facets(olds, _CARD_MODEL), by_facets(news, _CARD_MODEL)
    changes = []
    refused: dict[Cell, tuple[Reason, Cell]] = {}
    for before, after in _pairs(olds, news):
        has_own_kind = (
            facets.pick(before.facets, _CARD_MODEL) in new_devices
            or facets.pick(after.facets, _CARD_MODEL) in old_devices
        )
        if reason := _objection(before, after, has_own_kind=has_own_kind):
            refused |= {before: (reason, after), after: (reason, before)}
        else:
            changes.append(_change(before, after, threshold_percent))
    paired = {cell for change in changes for cell in (change.old, change.new)}
    for before, after in _wiped_out(_rest(olds, paired), news, paired, refused):
        changes.append(_change(before, after, threshold_percent))
    paired = {cell for change in changes for cell in (change.old, change.new)}
    changes.sort(key=lambda change: list(Outcome).index(change.outcome))
    unpaired = [
        *_explain("old", _rest(old, paired), news, paired, refused),
        *_explain("new", _rest(new, paired), olds, paired, refused),
    ]
    return Comparison(threshold_percent, changes, unpaired)


def _ended(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.status is not Status.INTERRUPTED]


def _rest(cells: Sequence[Cell], paired: set[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell not in paired]


def _pairs(olds: Sequence[Cell], news: Sequence[Cell]) -> Iterator[pairing.Pair]:
    """An unknown setting matches any other, except that an unknown network is not any network."""
    offered = by_facets(olds, ["model"])
    for model, alike in by_facets(news, ["model"]).items():
        yield from pairing.pair(offered.get(model, []), alike, facets.WORKLOAD)


def _objection(old: Cell, new: Cell, *, has_own_kind: bool) -> Reason | None:
    same_device = not facets.differing(old.facets, new.facets, _CARD_MODEL)
    # The default layout follows the card. On one card, another layout is another benchmark.
    started = not (old.never_started or new.never_started)
    if same_device and started and facets.differing(old.facets, new.facets, ["data_format"]):
        return Reason.OTHER_SETTINGS
    if old.failed or new.failed or _fell_back(old, new) or _fell_back(new, old):
        return None
    if not same_device and has_own_kind:
        return Reason.OTHER_DEVICE
    return None if ratios(old, new) else Reason.NO_FIGURE


def _wiped_out(
    olds: Sequence[Cell],
    news: Sequence[Cell],
    paired: set[Cell],
    refused: dict[Cell, tuple[Reason, Cell]],
) -> Iterator[pairing.Pair]:
    """Old cells whose every possible successor failed: which one is the heir does not matter.

    A stack that cannot start may not know its device, batch or layout, and one such record can
    stand for several old cells.
    """
    working = [cell for cell in olds if cell.passed and cell not in refused]
    free = [cell for cell in news if cell not in paired and not cell.never_started]
    never_started = [cell for cell in news if cell.never_started]
    on_gpus = [cell for cell in working if cell.facets["kind"] == "gpu"]
    no_gpu = [cell for cell in _rest(news, paired) if _found_no_gpu(cell)]
    groups = (
        *pairing.candidates(working, free, (*facets.WORKLOAD, "data_format")),
        *pairing.candidates(working, never_started, facets.WORKLOAD),
        *pairing.candidates(on_gpus, no_gpu, facets.WORKLOAD_ON_ANY_DEVICE),
    )
    heirs: dict[Cell, Cell] = {}
    survivors: set[Cell] = set()
    for some, successors in groups:
        if any(cell.passed and not _fell_back(some[0], cell) for cell in successors):
            survivors.update(some)
        else:
            heirs |= {cell: successors[0] for cell in some if cell not in heirs}
    yield from ((cell, heir) for cell, heir in heirs.items() if cell not in survivors)


def _found_no_gpu(cell: Cell) -> bool:
    return bool(cell.facets["cpu_fallback"]) or (
        cell.never_started and cell.facets["kind"] == "cpu"
    )


def _fell_back(meant: Cell, ran: Cell) -> bool:
    return meant.facets["kind"] == "gpu" and bool(ran.facets["cpu_fallback"])


def _change(old: Cell, new: Cell, threshold_percent: float) -> Change:
    found = ratios(old, new)
    return Change(old, new, found, _outcome(old, new, found, threshold_percent))


def _outcome(old: Cell, new: Cell, found: Sequence[Ratio], threshold_percent: float) -> Outcome:
    lost_its_gpu = _fell_back(old, new)
    if (old.passed and (lost_its_gpu or not new.passed)) or (new.failed and not old.failed):
        return Outcome.NEWLY_FAILS
    if any(ratio.is_slower(threshold_percent) for ratio in found):
        return Outcome.SLOWER
    if new.failed or lost_its_gpu:
        return Outcome.STILL_FAILS
    if old.failed or _fell_back(new, old):
        return Outcome.NEWLY_WORKS
    if any(ratio.is_faster(threshold_percent) for ratio in found):
        return Outcome.FASTER
    if any(abs(ratio.percent) > threshold_percent for ratio in found):
        return Outcome.WITHIN_NOISE
    return Outcome.UNCHANGED


def _explain(
    side: str,
    cells: Sequence[Cell],
    others: Sequence[Cell],
    paired: set[Cell],
    refused: dict[Cell, tuple[Reason, Cell]],
) -> Iterator[Unpaired]:
    """The most exact reason for each cell, found by overruling the vaguer ones."""
    reasons: dict[Cell, tuple[Reason, Cell | None]] = {}
    others_by_model = by_facets(others, ["model"])
    for model, alike in by_facets(cells, ["model"]).items():
        rivals = others_by_model.get(model, [])
        for same in (["model"], ["precision"], ["precision", "batch_size"]):
            for some, near in pairing.candidates(alike, rivals, same):
                reasons |= dict.fromkeys(some, (Reason.OTHER_SETTINGS, near[0]))
        for reason, pool in ((Reason.TAKEN, rivals), (Reason.AMBIGUOUS, _rest(rivals, paired))):
            for some, _ in pairing.candidates(alike, pool, facets.WORKLOAD):
                reasons |= dict.fromkeys(some, (reason, None))
    reasons |= refused
    for cell in cells:
        if cell.status is Status.INTERRUPTED:
            yield Unpaired(side, cell, Reason.INTERRUPTED)
        else:
            yield Unpaired(side, cell, *reasons.get(cell, (Reason.NO_NETWORK, None)))
