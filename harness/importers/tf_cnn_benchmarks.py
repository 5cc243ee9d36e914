"""The output of tf_cnn_benchmarks: its header, step lines and total."""

import re

from harness.importers import names
from harness.importers.events import (
    NUMBER,
    TF_CNN_BENCHMARKS,
    Entered,
    Event,
    Header,
    Setup,
    Step,
    Total,
)
from harness.protocol import Phase
from harness.results.record import Config, Device, Stack

# Not anchored, so that they are found behind any prefix.
_STEP = re.compile(
    rf"(?<![\w.])(?P<number>\d{{1,9}})\s{{1,20}}[a-z]{{1,20}}/sec:\s+(?P<rate>{NUMBER})"
    rf"(?:\s+(?:\+/-|±)\s+(?P<uncertainty>{NUMBER})\s+\(jitter\s+=\s+(?P<jitter>{NUMBER})\))?"
    rf"(?:\s+(?P<loss>{NUMBER}))?"
)
_TOTAL = re.compile(
    rf"\b[Tt]otal\s+(?P<unit>[a-z]{{1,20}})/sec:\s*(?:(?P<thousands>\d{{1,3}}(?:,\d{{3}})+\.\d+)"
    rf"|(?P<comma>\d{{1,20}},\d\d?)(?!\d)|(?P<plain>{NUMBER}))"
)
_FIELD = re.compile(r"(?P<name>[A-Z][A-Za-z -]{3,11}):\s+(?P<value>\S.*)")
_PER_DEVICE = re.compile(r"(\d{1,9})(?:\.0)?\s+per device$")
_PHASES = {
    "Initializing graph": Phase.COMPILE,
    "Running warm up": Phase.WARMUP,
    "Done warm up": Phase.STEPS,
}


def read(text: str) -> Event | None:
    if "/sec:" in text:
        return _figure(text)
    if text in _PHASES:
        return Entered(_PHASES[text])
    if found := _FIELD.match(text):
        return _header(found["name"], found["value"])
    if found := _PER_DEVICE.match(text):
        return _setting(Config(batch_size=int(found[1]) or None))
    return None


def _figure(text: str) -> Event | None:
    if found := _TOTAL.search(text):
        digits = found["plain"] or (found["comma"] or "").replace(",", ".")
        digits = digits or found["thousands"].replace(",", "")
        return Total(float(digits), found["unit"], whole=not re.fullmatch(r"\d+\.?\d?", digits))
    if found := _STEP.search(text):
        optional = (found[name] for name in ("uncertainty", "jitter", "loss"))
        uncertainty, jitter, loss = (None if word is None else float(word) for word in optional)
        return Step(int(found["number"]), float(found["rate"]), uncertainty, jitter, loss)
    return None


def _setting(config: Config) -> Header:
    return Header(TF_CNN_BENCHMARKS, Setup(config))


def _header(name: str, value: str) -> Header | None:
    word = value.split()[0]
    match name:
        case "TensorFlow" if re.fullmatch(r"\d+\.\d[\w.+-]*", value):
            return Header(TF_CNN_BENCHMARKS, Setup(stack=Stack(tensorflow=value)), opens=True)
        case "Model" if word == value and not value.startswith('"'):  # Keras quotes its own
            return Header(TF_CNN_BENCHMARKS, Setup(Config(model=names.model(value))), opens=True)
        case "Dataset":
            data = "synthetic" if "synthetic" in value else value
            return Header(None, Setup(Config(data=data)))
        case "Mode" if word in ("training", "forward", "forward-only", "evaluation"):
            return _setting(Config(forward_only=word != "training"))
        case "Mode" if word.startswith("BenchmarkMode."):
            return _setting(Config(forward_only="TRAIN" not in word))
        case "Batch size" if value.endswith("global") and names.count(word):
            return Header(TF_CNN_BENCHMARKS, global_batch=names.count(word))
        case "Num batches":
            return _setting(Config(num_batches=names.count(value)))
        case "Data format" if value in ("NCHW", "NHWC"):
            return _setting(Config(data_format=value))
        case "Optimizer" if word == value:
            return Header(None, Setup(Config(optimizer=value)))
        case "Devices" if value.startswith("["):
            return _devices(value)
    return None


def _devices(value: str) -> Header:
    """`/gpu:0` is what was asked for: the tool prints it on a machine without a GPU too."""
    kinds = re.findall(r"(cpu|gpu):\d", value.lower())
    device = Device(kind="cpu" if set(kinds) == {"cpu"} else None)
    ranks = len(kinds) if "horovod" in value else None
    return Header(TF_CNN_BENCHMARKS, Setup(device=device), ranks=ranks)
