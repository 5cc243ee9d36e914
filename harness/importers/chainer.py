"""The table of Chainer's `PrintReport`, and the settings that its examples print above it."""

import re

from harness.importers.events import CHAINER, NUMBER, Event, Header, Row, Setup, TableBegan
from harness.results.record import Config, Device, Epoch

_SETTING = re.compile(
    r"(?:# (?P<name>Minibatch-size|epoch)|GPU): (?P<value>-?\d{1,9})$"
    r"|Device: @?(?P<device>numpy|intel64|native|cupy|cuda)\b"
)
_CELLS = re.compile(rf"\d{{1,9}}(?:\s+{NUMBER}){{1,40}}$")
_FIELDS = {
    "main/loss": "loss",
    "main/accuracy": "accuracy",
    "validation/main/loss": "validation_loss",
    "validation/main/accuracy": "validation_accuracy",
    "val/main/loss": "validation_loss",
    "val/main/accuracy": "validation_accuracy",
    "elapsed_time": "elapsed_seconds",
}


def read(text: str) -> Event | None:
    if text.startswith("epoch") and "main/" in text:
        return TableBegan(tuple(text.split()))
    if not (found := _SETTING.match(text)):
        return None
    if found["name"] == "epoch":
        return Header(CHAINER, Setup(Config(num_epochs=int(found["value"]))))
    if found["name"]:
        return Header(CHAINER, Setup(Config(batch_size=int(found["value"]))))
    on_cpu = found["value"] == "-1" or found["device"] in ("numpy", "intel64", "native")
    # Other scripts print such a line too, so it names no tool.
    return Header(None, Setup(device=Device(kind="cpu" if on_cpu else "gpu")), opens=True)


def read_row(text: str, columns: tuple[str, ...]) -> Row | None:
    """A row of the table. Between validations, Chainer leaves the validation columns blank."""
    if not _CELLS.match(text):
        return None
    cells = text.split()
    if len(cells) != len(columns):
        columns = tuple(name for name in columns if not name.startswith("val"))
    if len(cells) != len(columns):
        return None
    values = {_FIELDS[n]: float(c) for n, c in zip(columns, cells, strict=True) if n in _FIELDS}
    return Row(Epoch(epoch=int(cells[0]), **values))
