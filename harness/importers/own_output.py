"""What `python -m harness` prints beyond the lines of tf_cnn_benchmarks, and a worker.log's end."""

import re
from dataclasses import replace

from harness.diagnosis.verdict import Verdict
from harness.importers import names
from harness.importers.events import HARNESS, Event, Header, Setup, Stated, Warned
from harness.protocol import Phase, Status
from harness.results.record import Caveat, Config, Device

_FIELD = re.compile(r"(?P<name>[A-Z][A-Za-z-]{2,10}):\s+(?P<value>\S.*)")
_DEVICE = re.compile(r"(?P<kind>GPU|CPU): (?P<name>.+?)(?: \((?P<arch>(?:gfx|sm_)\w+)\))?$")
_STATUSES, _PHASES = "|".join(Status), "|".join(Phase)
_VERDICT = rf"(?P<status>{_STATUSES})(?: in (?P<phase>{_PHASES}))?(?:$|: (?P<summary>.*))"
_ENDED = re.compile(rf"harness: worker ended: {_VERDICT}")
_FAILED = re.compile(rf"Failed:\s+{_VERDICT}")
_WARNING = re.compile(r"([a-z][a-z\d_]+): (.+)")
_VENDORS = {"gfx": "amd", "sm_": "nvidia"}
_MAX_EVIDENCE = 40


def read(text: str) -> Event | None:
    if found := _ENDED.match(text) or _FAILED.match(text):
        status = Status(found["status"])
        phase = Phase(found["phase"]) if found["phase"] else None
        verdict = Verdict(status, found["summary"] or f"The run ended as {status}.", (), "", phase)
        return Stated(None if status is Status.OK else verdict)
    field = _FIELD.match(text)
    return _field(field["name"], field["value"]) if field else None


def _field(name: str, value: str) -> Event | None:
    match name:
        case "Device" if found := _DEVICE.match(value):
            vendor = _VENDORS.get((found["arch"] or "")[:3])
            device = Device(
                kind="gpu" if found["kind"] == "GPU" else "cpu",
                vendor=vendor,
                name=found["name"],
                arch=found["arch"],
            )
            return Header(HARNESS, Setup(device=device))
        case "Precision" if names.precision(value):
            return Header(None, Setup(Config(precision=names.precision(value))))
        case "XLA" if value in ("off", "auto-clustering", "compiled step"):
            config = Config(xla=value != "off", xla_compile=value == "compiled step")
            return Header(HARNESS, Setup(config))
        case "Warm-up" if found := re.fullmatch(r"(\d{1,9}) batch(?:es)?", value):
            return Header(HARNESS, Setup(Config(num_warmup_batches=int(found[1]))))
        case "Stack" if value.startswith("Python "):
            return Header(HARNESS, Setup(stack=names.stack(value)))
        case "Label":
            return Header(None, Setup(Config(label=value)))
        case "Warning" if found := _WARNING.match(value):
            return Warned(Caveat(code=found[1], message=found[2]))
    return None


def continued(verdict: Verdict, line: str) -> Verdict | None:
    """`verdict` with one more of the lines that follow `Failed:`; None if `line` is not one."""
    field = _FIELD.match(line)
    if field and field["name"] == "Remedy":
        return replace(verdict, remedy=field["value"])
    if field and field["name"] == "Kernel":
        return replace(verdict, kernel=field["value"])
    if line[:1].isspace() and not verdict.remedy:
        return replace(verdict, evidence=(*verdict.evidence, line.strip())[:_MAX_EVIDENCE])
    return None
