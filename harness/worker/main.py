"""The worker's life: say what it runs on, take a job, do it, say how it ended."""

from __future__ import annotations

import faulthandler
import gc
import importlib.util
import os
import re
import resource
import signal
import sys
import traceback
from pathlib import Path

from harness.protocol import Failed, Interpreter, Phase, Status, decode_job
from harness.worker.channel import Channel
from harness.worker.faults import Fault

_STACK_PACKAGE = re.compile(
    r"((?:tensorflow|tf_nightly|tf_keras|keras|numpy|nvidia|_?rocm)\w*)-([^-]+)\.dist-info", re.I
)


def main(events_descriptor: int, *, core_dump: bool) -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (ceiling if core_dump else 0, ceiling))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # how the supervisor asks a hung worker where it is
    channel = Channel(events_descriptor)
    try:
        _work(channel)
    except BaseException as error:
        traceback.print_exc()
        channel.send(_as_event(error))
        sys.stdout.flush()
        os._exit(1)  # a broken driver or a dead peer would hang the usual teardown
    channel.enter(Phase.TEARDOWN)
    gc.freeze()  # collecting the graph on the way out takes up to a second


def _work(channel: Channel) -> None:
    channel.send(Interpreter(sys.version.split()[0], _stack_packages()))
    gc.disable()  # start-up makes millions of objects and little garbage
    _import_tensorflow()
    from harness.worker import check, compat, train

    channel.send(compat.framework())
    line = sys.stdin.buffer.readline()
    if line:
        job = decode_job(line)
        (train if job.check_kernels is None else check).run(job, channel)


def _stack_packages() -> dict[str, str]:
    """From folder names, which is far quicker than reading each package's metadata."""
    paths = (path for entry in reversed(sys.path) for path in Path(entry).glob("*.dist-info"))
    matches = (_STACK_PACKAGE.fullmatch(path.name) for path in paths)
    return {match[1].lower().replace("_", "-"): match[2] for match in matches if match}


def _import_tensorflow() -> None:
    if "tensorflow" not in sys.modules and importlib.util.find_spec("tensorflow") is None:
        raise Fault(Status.BROKEN_STACK, f"{sys.executable} has no TensorFlow installed.")
    # TensorFlow imports Keras, and with it SciPy and Matplotlib, unless that fails. Built-in
    # networks need none of them, and a Keras model imports them later.
    deferred = {"keras.src.optimizers", "tf_keras.src.optimizers"} - set(sys.modules)
    sys.modules.update(dict.fromkeys(deferred))  # type: ignore[arg-type]
    try:
        importlib.import_module("tensorflow")
    finally:
        for name in deferred:
            sys.modules.pop(name, None)


def _as_event(error: BaseException) -> Failed:
    if isinstance(error, Fault):
        return Failed(error.summary, error.status.value, error.evidence)
    lines = [line for line in f"{type(error).__name__}: {error}".splitlines() if line.strip()]
    # TensorFlow puts a Python stack in the middle of its messages, and the cause at either end.
    lines = [line[:2000] for line in lines if not line.lstrip().startswith('File "')]
    return Failed(lines[0], None, lines if len(lines) <= 40 else lines[:10] + lines[-30:])
