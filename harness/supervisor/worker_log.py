"""`worker.log`: the start and the end of all that the workers print."""

from contextlib import suppress
from pathlib import Path

LOG_FILE = "worker.log"
_HEAD_BYTES = _TAIL_BYTES = 2**20


class Excerpt:
    """The first and the last mebibyte of a stream."""

    def __init__(self) -> None:
        self.head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        room = _HEAD_BYTES - len(self.head)
        self.head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - _TAIL_BYTES)
        del self._tail[:excess]
        self._dropped += excess

    def rest(self) -> bytes:
        gap = f"\nharness: {self._dropped} bytes left out\n" if self._dropped else ""
        return gap.encode() + self._tail

    def lines(self) -> list[str]:
        return (self.head + self.rest()).decode(errors="replace").splitlines()


class WorkerLog:
    """The head reaches the file at once, for `tail -f`, and the rest on `close`.

    A full disk costs the file and nothing else.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._excerpt = Excerpt()
        self._append(b"")

    def write(self, chunk: bytes) -> None:
        written = len(self._excerpt.head)
        self._excerpt.add(chunk)
        if len(self._excerpt.head) > written:
            self._append(self._excerpt.head[written:])

    def note(self, text: str) -> None:
        self.write(f"harness: {text}\n".encode(errors="backslashreplace"))

    def close(self) -> None:
        self._append(self._excerpt.rest())

    def _append(self, content: bytes | bytearray) -> None:
        if self._path:
            with suppress(OSError), self._path.open("ab") as file:
                file.write(content)
