"""From files and folders of logs to a folder of records."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harness import logtext
from harness.errors import UsageError
from harness.importers import headings, reading, splitting
from harness.importers.events import Setup
from harness.results import folder
from harness.results.record import Record

MAX_LOG_MIB = 256
_PREFIX = "imported-"


class Unreadable(Exception):
    """This file gives no record. The message says why."""


@dataclass(frozen=True)
class Imported:
    record: Record
    outcome: str  # "new", "updated" or "unchanged"


def logs_below(root: Path) -> Iterator[Path]:
    """The files of a folder in the order of their names, without hidden ones and our results."""
    for parent, folders, files in os.walk(root, onerror=_unreadable_folder):
        is_result = folder.RECORD_FILE in files
        folders[:] = [] if is_result else sorted(_visible(folders))
        yield from (Path(parent, name) for name in sorted(_visible(files)) if not is_result)


def _visible(names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if not name.startswith("."))


def _unreadable_folder(error: OSError) -> None:
    raise UsageError(f"Cannot read the folder {error.filename}: {error.strerror}.")


def read_log(path: Path, defaults: Setup, *, read_path: bool = False) -> dict[str, Record]:
    """The runs of one file by their digests, in the file's order."""
    if read_path:
        defaults = headings.from_path(str(path)).over(defaults)
    records: dict[str, Record] = {}
    copies: Counter[str] = Counter()
    try:
        _check_size(path)
        with path.open("rb") as stream:
            for run in splitting.runs(logtext.read_lines(stream)):
                if record := reading.record(run, defaults, str(path)):
                    digest = run.digest()
                    copies[digest] += 1
                    records[_digest(digest, copies[digest])] = record
    except OSError as error:
        raise Unreadable(error.strerror) from error
    except logtext.NotText as error:
        raise Unreadable(str(error)) from error
    if not records:
        raise Unreadable("no run of tf_cnn_benchmarks, Keras, Chainer or this harness in it")
    return records


def _check_size(path: Path) -> None:
    status = path.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
        raise Unreadable("not a plain file")
    if status.st_size == 0 and stat.S_ISREG(status.st_mode):
        raise Unreadable("an empty file")
    if status.st_size > MAX_LOG_MIB * 2**20:
        raise Unreadable(f"larger than the limit of {MAX_LOG_MIB} MiB")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Store:
    """An output folder, in which a run has one place however often it is imported.

    A record's folder is `imported-LOG-POSITION-DIGEST`, so that names sort as the log does.
    """

    def __init__(self, output_dir: Path) -> None:
        self._root = output_dir
        try:
            names = [path.name for path in output_dir.iterdir()] if output_dir.exists() else []
        except OSError as error:
            raise self._unwritable(error) from error
        self._folders = {n.rpartition("-")[2]: n for n in names if n.startswith(_PREFIX)}

    def add(self, records: dict[str, Record]) -> list[Imported]:
        log = next(iter(records))[:8]
        try:
            return [
                self._add(f"{_PREFIX}{log}-{position:04}", digest, record)
                for position, (digest, record) in enumerate(records.items(), start=1)
            ]
        except OSError as error:
            raise self._unwritable(error) from error

    def _add(self, name: str, digest: str, record: Record) -> Imported:
        old = self._stored(digest)
        if old and _file_name(old) != _file_name(record) and _contradicts(old, record):
            # The same few words, such as a bare crash, can be the whole log of different runs.
            digest = _digest(digest, _file_name(record))
            old = self._stored(digest)
        if old:
            record = _merged(record, old)
            if folder.encode(record) == folder.encode(old):
                return Imported(old, "unchanged")
        place = self._root / self._folders.setdefault(digest, f"{name}-{digest}")
        place.mkdir(parents=True, exist_ok=True)
        folder.save(place, record, durable=False)  # the log is still there after a power cut
        return Imported(record, "updated" if old else "new")

    def _stored(self, digest: str) -> Record | None:
        if digest not in self._folders:
            return None
        found = folder.read(self._root / self._folders[digest] / folder.RECORD_FILE)
        return found.record if isinstance(found, folder.Stored) else None

    def _unwritable(self, error: OSError) -> UsageError:
        return UsageError(
            f"Cannot write results to {self._root}: {error.strerror}. Choose another --output_dir."
        )


def _setup(record: Record) -> Setup:
    return Setup(record.config, record.device, record.stack)


def _file_name(record: Record) -> str | None:
    return record.source.file if record.source else None


def _contradicts(old: Record, new: Record) -> bool:
    before = _setup(old).said()
    return any(before.get(name, value) != value for name, value in _setup(new).said().items())


def _merged(new: Record, old: Record) -> Record:
    """Flags of an earlier import stay, unless this one gives others."""
    setup = _setup(new).over(_setup(old))
    if setup == _setup(old) and new.status is old.status and new.metrics == old.metrics:
        return old
    device = new.device if new.device.name else setup.device
    return replace(new, config=setup.config, device=device, stack=setup.stack)
