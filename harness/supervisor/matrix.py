"""Many runs, each in a fresh process and saved as it ends, so that a sweep can be resumed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.models.catalog import NETWORKS
from harness.protocol import Status
from harness.results import folder
from harness.results.folder import Stored
from harness.results.record import Caveat, Cell, Record
from harness.supervisor import largest_batch, run
from harness.supervisor.observer import Observer
from harness.supervisor.plan import Plan
from harness.supervisor.probe import Probe, probe
from harness.supervisor.run import Outcome

NOT_RUN = "not_run"
# A reboot or a package can mend these without any version changing, so --resume tries them again.
_UNSETTLED = {Status.INTERRUPTED, Status.BROKEN_STACK, Status.NO_DEVICE}


@dataclass(frozen=True)
class Entry:
    """One run of the matrix."""

    plan: Plan
    cell: Cell
    expected: Record  # its config, device and stack, as far as they are known beforehand
    earlier: Stored | None = None  # what --resume found


def schedule(
    plans: Sequence[tuple[Plan, bool]], *, repeats: int, resume: bool, observer: Observer
) -> list[Entry]:
    """Every run, repeats interleaved. Each plan comes with whether to find its largest batch."""
    probes: dict[tuple[str, tuple[int, ...]], Probe] = {}
    cells: dict[str, tuple[Plan, Record, bool]] = {}
    for plan, largest in plans:
        settings, stack = plan.settings, (plan.interpreter, plan.settings.gpu_indices)
        if stack not in probes:
            observer.doing(f"Starting {plan.interpreter}")
            seconds = settings.startup_timeout
            probes[stack] = probe(plan.interpreter, timeout_seconds=seconds, environ=plan.environ)
        expected = run.foresee(plan, probes[stack])
        if settings.check is None:
            wanted = expected.device.kind == "gpu" and settings.model in NETWORKS
            plan = replace(plan, settings=replace(settings, check=wanted))
        cells.setdefault(_key(plan, expected, largest), (plan, expected, largest))
    done = _settled(plans[0][0].settings.output_dir) if resume else {}
    return [
        Entry(
            plan,
            Cell(key=key, repeat=repeat, largest_batch=largest),
            expected,
            done.get((key, repeat)),
        )
        for repeat in range(repeats)
        for key, (plan, expected, largest) in cells.items()
    ]


def _key(plan: Plan, expected: Record, largest: bool) -> str:
    settings = plan.settings
    paths = (settings.data_dir, settings.train_list, settings.val_list, settings.data_root)
    files = [settings.model, *(str(path.resolve()) if path else None for path in paths)]
    identity = (expected.config, expected.device, expected.stack, files, settings.check, largest)
    return hashlib.sha256(ascii(msgspec.to_builtins(identity)).encode()).hexdigest()[:16]


def _settled(output_dir: Path) -> dict[tuple[str, int], Stored]:
    stored = folder.scan([output_dir]) if output_dir.exists() else ()
    return {
        (item.record.cell.key, item.record.cell.repeat): item
        for item in stored
        if isinstance(item, Stored)
        and item.record.cell
        and item.record.status not in _UNSETTLED
        and all(caveat.code != NOT_RUN for caveat in item.record.warnings)
    }


class Sweep:
    """Runs entries. A lost device, or a stack that cannot start, is not tried again."""

    def __init__(self, entries: Sequence[Entry], observer: Observer) -> None:
        self._observer = observer
        self._obstacles: list[tuple[Entry, Outcome]] = []
        self._largest = {
            entry.cell.key: entry.earlier.record.config.batch_size
            for entry in entries
            if entry.earlier and entry.cell.largest_batch
        }

    def run(self, entry: Entry) -> Outcome:
        for cause in self._obstacles_to(entry):
            return _not_run(entry, cause)
        try:
            outcome = run.run(self._sized(entry), self._observer, entry.cell)
        except UsageError as error:  # its data changed, or the disk filled: say where we were
            raise UsageError(f"{error} Finished cells are saved; --resume goes on.") from error
        if outcome.record.status is Status.DEVICE_LOST or not outcome.stack_started:
            self._obstacles.append((entry, outcome))
        return outcome

    def _sized(self, entry: Entry) -> Plan:
        plan, key = entry.plan, entry.cell.key
        if not entry.cell.largest_batch:
            return plan
        if key not in self._largest:
            self._largest[key] = largest_batch.find(plan, self._observer).settings.batch_size
        return replace(plan, settings=replace(plan.settings, batch_size=self._largest[key]))

    def _obstacles_to(self, entry: Entry) -> Iterator[Record]:
        ours = entry.expected
        for other, outcome in self._obstacles:
            if outcome.record.status is Status.DEVICE_LOST:
                cards = outcome.record.device.pci_addresses
                applies = not cards or not set(cards).isdisjoint(ours.device.pci_addresses)
            else:  # with TensorFlow up, it was these cards or their number that it lacked
                asks_alike = (other.expected.config.replicas, other.expected.device) == (
                    ours.config.replicas,
                    ours.device,
                )
                same_python = other.plan.interpreter == entry.plan.interpreter
                applies = same_python and (asks_alike or not outcome.record.stack.tensorflow)
            if applies:
                yield outcome.record


def _not_run(entry: Entry, cause: Record) -> Outcome:
    message = f"Not tried, because an earlier cell ended in {cause.status}. --resume tries it."
    failure = cause.failure and msgspec.structs.replace(cause.failure, kernel=None)
    record = msgspec.structs.replace(
        entry.expected,
        status=cause.status,
        failure=failure,
        warnings=(Caveat(code=NOT_RUN, message=message),),
        cell=entry.cell,
    )
    config = record.config
    place = folder.create_run_folder(entry.plan.settings.output_dir, config.model, config.precision)
    return Outcome(record, place, run.save(place, record))
