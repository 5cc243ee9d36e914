"""Start a stack and ask what it is, without giving it work."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from harness.diagnosis.live import judge
from harness.diagnosis.verdict import Context, Verdict
from harness.protocol import Framework, Interpreter, Status
from harness.settings import Settings
from harness.supervisor.environment import ALWAYS
from harness.supervisor.process import find_interpreter
from harness.supervisor.session import Session
from harness.supervisor.worker_log import WorkerLog


@dataclass(frozen=True)
class Probe:
    interpreter: str
    about: Interpreter | None
    framework: Framework | None
    failure: Verdict | None  # why there is no `framework`
    log: list[str]


def probe(
    python: str | None, *, timeout_seconds: float = 120, environ: Mapping[str, str] | None = None
) -> Probe:
    interpreter = find_interpreter(python)
    environ = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **(environ or os.environ), **ALWAYS}
    session = Session(interpreter, environ, Settings(startup_timeout=timeout_seconds), WorkerLog())
    facts = session.run(lambda _: None)
    if facts and facts.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    log = session.output.lines()
    failure = judge(facts, log, Context()) if facts and session.framework is None else None
    return Probe(interpreter, session.about, session.framework, failure, log)
