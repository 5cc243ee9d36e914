"""What `fit` prints in Keras 1, 2 and 3, with and without the progress bar."""

import re

from harness.importers import names
from harness.importers.events import (
    NUMBER,
    EpochBegan,
    EpochTimed,
    Event,
    Header,
    Setup,
    StoppedEarly,
)
from harness.results.record import Config, Epoch

_BEGAN = re.compile(r"(?<!\w)Epoch\s+(\d{1,9})/(\d{1,9})(?:\s*$|\s*(?=\d{4}-\d\d-\d\d |WARNING))")
_STOPPED = re.compile(r"Epoch \d+: early stopping")
_TIMED = re.compile(
    r"(?:(?<![\d/])(?P<done>\d{1,9})/(?P<steps>\d{1,9})\s+(?:\[[=>.]+\]\s+-|[━─=-]+)|^-|^)\s*"
    r"(?P<seconds>\d{1,9}(?:\.\d+)?)(?:s\b|(?=\s+-))"
    r"(?=(?:\s+-)?\s+(?:[\d.]+[mµu]?s/(?:step|sample)|\w+:))"
)
_PER_STEP = re.compile(r"(?<![\d.])(\d{1,9}(?:\.\d+)?)(m|µ|u|)s/(?:step|sample)")
_METRIC = re.compile(rf"-\s(\w{{1,80}}):\s+({NUMBER})")
_SUMMARY = re.compile(r'Model: "([\w.-]{1,80})"$')
_ACCURACIES = ("accuracy", "acc", "sparse_categorical_accuracy", "categorical_accuracy")
_SECONDS_IN = {"": 1.0, "m": 1e-3, "u": 1e-6, "µ": 1e-6}


def read(text: str) -> Event | None:
    if "loss:" in text:
        return _timed(text)
    if "Epoch" in text:
        if found := _BEGAN.search(text):
            return EpochBegan(int(found[1]), int(found[2]))
        return StoppedEarly() if _STOPPED.match(text) else None
    if text.startswith("Model") and (found := _SUMMARY.match(text)):
        return Header(None, Setup(Config(model=names.known_model(found[1]))))
    return None


def _timed(text: str) -> EpochTimed | None:
    found = _TIMED.search(text)
    if not found or found["done"] != found["steps"]:
        return None
    metrics = {name: float(value) for name, value in _METRIC.findall(text)}
    steps = int(found["steps"]) if found["steps"] else None
    seconds = float(found["seconds"])
    if seconds == 0 and steps and (per_step := _PER_STEP.search(text)):  # rounded down to nothing
        seconds = steps * float(per_step[1]) * _SECONDS_IN[per_step[2]]

    def accuracy(prefix: str) -> float | None:
        return next((metrics[prefix + n] for n in _ACCURACIES if prefix + n in metrics), None)

    figures = Epoch(
        epoch=0,
        loss=metrics.get("loss"),
        accuracy=accuracy(""),
        validation_loss=metrics.get("val_loss"),
        validation_accuracy=accuracy("val_"),
        seconds=seconds,
    )
    return EpochTimed(steps, figures)
