"""From stored records to runs: a copy counts once, and so does a job of several machines."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from harness.protocol import Status
from harness.results.folder import Skipped, Stored
from harness.results.record import Caveat, Record, Steps

# What a machine reports when the fault lies with another one.
_CONSEQUENCES = (Status.COLLECTIVE_FAILURE, Status.INTERRUPTED)


@dataclass(frozen=True)
class Collected:
    runs: list[Stored]
    skipped: list[Skipped]


def collect(found: Iterable[Stored | Skipped]) -> Collected:
    """Each run once, without its traces: thousands of them would fill the memory."""
    skipped = []
    jobs: dict[str | bytes, list[Stored]] = {}
    seen: set[bytes] = set()
    for item in found:
        if isinstance(item, Skipped):
            skipped.append(item)
        elif (digest := _digest(item.record)) not in seen:
            seen.add(digest)
            job_id = item.record.cluster.job_id if item.record.cluster else None
            run = Stored(item.path, _without_traces(item.record))
            jobs.setdefault(job_id or digest, []).append(run)
    return Collected([_as_one(members) for members in jobs.values()], skipped)


def _digest(record: Record) -> bytes:
    # A live matrix hands over records that were never on disk, whose text may not be UTF-8.
    try:
        content = msgspec.msgpack.encode(record, order="deterministic")
    except (UnicodeEncodeError, OverflowError):
        content = ascii(record).encode()
    return hashlib.blake2b(content, digest_size=16).digest()


def _without_traces(record: Record) -> Record:
    telemetry = record.telemetry
    if telemetry is not None:
        cards = tuple(
            replace(
                card, power_watts=(), temperature_celsius=(), clock_mhz=(), utilization_percent=()
            )
            for card in telemetry.cards
        )
        telemetry = replace(telemetry, sample_seconds=(), host_memory_bytes=(), cards=cards)
    return replace(record, steps=Steps(), epochs=record.epochs[-1:], telemetry=telemetry)


def _as_one(members: list[Stored]) -> Stored:
    """The chief's record, with the failure of whichever machine was at fault."""
    chief, *others = members = sorted(members, key=_task_index)
    cluster = chief.record.cluster
    if cluster is None or cluster.job_id is None:
        return chief
    warnings = [*chief.record.warnings]
    for other in others:
        warnings += [replace(w, message=_on(other, w.message)) for w in other.record.warnings]
    if (present := len({_task_index(member) for member in members})) < len(cluster.hosts):
        message = f"Only {present} of the job's {len(cluster.hosts)} machines left a record here."
        warnings.append(Caveat(code="partial_job", message=message))
    record = replace(chief.record, warnings=tuple(warnings))

    failed = [member for member in members if member.record.status is not Status.OK]
    if not failed:
        return Stored(chief.path, record)
    culprit = min(failed, key=lambda member: member.record.status in _CONSEQUENCES)
    failure = culprit.record.failure
    if failure is not None:
        failure = replace(failure, summary=_on(culprit, failure.summary))
    return Stored(
        culprit.path, replace(record, status=culprit.record.status, metrics=None, failure=failure)
    )


def _task_index(member: Stored) -> int:
    return member.record.cluster.task_index if member.record.cluster else 0


def _on(member: Stored, sentence: str) -> str:
    return f"On {member.record.host or 'a peer'} (task {_task_index(member)}): {sentence}"
