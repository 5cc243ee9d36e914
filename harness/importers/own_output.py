"""What `python -m harness` prints beyond the lines of tf_cnn_benchmarks, and a worker.log's end."""

import re
from dataclasses import replace

from harness.diagnosis.verdict import Verdict
from harness.importers import names
from harness.importers.events import HARNESS, NUMBER, Event, Header, Row, Setup, Stated, Warned
from harness.protocol import Phase, Status
from harness.results.record import Caveat, Config, Device, Epoch, Metrics

_FIELD = re.compile(r"(?P<name>[A-Z][A-Za-z -]{2,10}):\s+(?P<value>\S.*)")
_DEVICE = re.compile(r"(?P<kind>GPU|CPU): (?P<name>.+?)(?: \((?P<arch>(?:gfx|sm_)\w+)\))?$")
_STATUSES, _PHASES = "|".join(Status), "|".join(Phase)
_VERDICT = rf"(?P<status>{_STATUSES})(?: in (?:(?P<phase>{_PHASES})|None))?(?:$|: (?P<summary>.*))"
_ENDED = re.compile(rf"harness: worker ended: {_VERDICT}")
_FAILED = re.compile(rf"Failed:\s+{_VERDICT}")
_WARNING = re.compile(r"([a-z][a-z\d_]+): (.+)")
_EPOCH = re.compile(r"Epoch (\d{1,9}):\s*((?:\w+ \S+\s+){0,4}elapsed \S+) s$")
_EPOCH_FIELDS = {
    "loss": "loss",
    "accuracy": "accuracy",
    "val_loss": "validation_loss",
    "val_accuracy": "validation_accuracy",
    "elapsed": "elapsed_seconds",
}
_EPOCH_FIGURE = re.compile(rf"\b({'|'.join(_EPOCH_FIELDS)}) ({NUMBER})")
_VENDORS = {"gfx": "amd", "sm_": "nvidia"}
_MAX_EVIDENCE = 40


def read(text: str) -> Event | None:
    if found := _ENDED.match(text) or _FAILED.match(text):
        status = Status(found["status"])
        phase = Phase(found["phase"]) if found["phase"] else None
        verdict = Verdict(status, found["summary"] or f"The run ended as {status}.", (), "", phase)
        return Stated(None if status is Status.OK else verdict, ends_worker_log=found.re is _ENDED)
    if found := _EPOCH.match(text):
        figures = {_EPOCH_FIELDS[name]: float(x) for name, x in _EPOCH_FIGURE.findall(found[2])}
        return Row(Epoch(epoch=int(found[1]), **figures))
    field = _FIELD.match(text)
    return _field(field["name"], field["value"]) if field else None


def _field(name: str, value: str) -> Event | None:
    match name:
        case "Device" if found := _DEVICE.match(value):
            vendor = _VENDORS.get((found["arch"] or "")[:3])
            device = Device(
                kind="gpu" if found["kind"] == "GPU" else "cpu",
                vendor=vendor,
                name=None if found["name"] == "unnamed" else found["name"],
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
        case "Duration" if found := re.fullmatch(rf"({NUMBER}) s", value):
            return Header(None, Setup(Config(duration_seconds=float(found[1]))))
        case "Workers" if found := re.match(r"(\d{1,9}), of which this is", value):
            return Header(HARNESS, Setup(Config(workers=int(found[1]))))
        case "Unit" if found := re.match(r"(\w+), wherever a line says images", value):
            return Header(HARNESS, Setup(Config(unit=found[1])))
        case "Per epoch" if found := re.fullmatch(rf"({NUMBER}) s", value):
            return Header(None, metrics=Metrics(seconds_per_epoch=float(found[1])))
        case "Done" if value.startswith("worker 0 prints"):
            return Stated(None)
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
    if field and field["name"] in ("Search", "Reproduce", "Log"):
        return verdict
    if line[:1].isspace() and not verdict.remedy:
        return replace(verdict, evidence=(*verdict.evidence, line.strip())[:_MAX_EVIDENCE])
    return None
