"""Ctrl-C, `docker stop` and a closed terminal, held back until the record is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_requested = threading.Event()
_depth = 0


def requested() -> bool:
    return _requested.is_set()


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, these signals only set `requested`. Every wait inside must be short or look at it."""
    global _depth
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: _requested.set()) for number in numbers}
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        for number, handler in before.items():
            signal.signal(number, handler)
        if not _depth:
            _requested.clear()
