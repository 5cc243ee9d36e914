"""The programs that are compared, and how one run of each is measured."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.frameworks.tensorflow import onednn_switch
from harness.planning.interpreter import interpreter_of
from harness.settings import Settings

ROOT = Path(__file__).parent.parent
FRAMEWORKS = ("tensorflow", "torch")
KERAS_APPLICATIONS = {
    "efficientnet_b0": "EfficientNetB0",
    "mobilenet_v2": "MobileNetV2",
    "convnext_tiny": "ConvNeXtTiny",
}


@dataclass(frozen=True)
class Work:
    model: str
    batch_size: int
    steps: int
    warmup: int
    device: str
    precision: str
    data_format: str

    def flags(self) -> list[str]:
        """Every contender takes these."""
        return [
            f"--model={self.model}",
            f"--batch_size={self.batch_size}",
            f"--num_batches={self.steps}",
            f"--num_warmup_batches={self.warmup}",
            f"--device={self.device}",
            f"--data_format={self.data_format}",
            f"--use_fp16={self.precision == 'fp16'}",
        ]


@dataclass(frozen=True)
class Measured:
    images_per_sec: float
    wall_seconds: float
    peak_bytes: int  # of its largest process
    output: str


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str]
    last_flags: Sequence[str] = ()  # they override the work's

    def command_for(self, work: Work) -> list[str]:
        return [*self.command, *work.flags(), *self.last_flags]

    def environment_for(self, work: Work) -> dict[str, str]:
        """Every peer gets oneDNN as the harness does, and true FP32."""
        on_cpu = onednn_switch(work.batch_size, work.data_format)
        onednn = on_cpu if work.device == "cpu" else {"TF_ENABLE_ONEDNN_OPTS": "0"}
        return {**os.environ, **onednn, "NVIDIA_TF32_OVERRIDE": "0", **self.environment}

    def run(self, work: Work) -> Measured:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
            began = time.perf_counter()
            process = subprocess.Popen(
                self.command_for(work),
                cwd=folder,
                env=self.environment_for(work),
                stdout=log,
                stderr=log,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            log.seek(0)
            output = log.read()
        total = re.search(r"^total images/sec: (\S+)", output, re.MULTILINE)
        if status or not total:
            sys.exit(f"{self.name} failed on {work}:\n{output[-3000:]}")
        return Measured(float(total[1]), seconds, usage.ru_maxrss * 1024, output)


def in_rotation(measures: Sequence[Callable[[], Measured]], rounds: int) -> list[list[Measured]]:
    """Each one's result in every round. Another goes first each round."""
    results: list[list[Measured]] = [[] for _ in measures]
    for turn in range(rounds):
        for place in range(len(measures)):
            index = (place + turn) % len(measures)
            results[index].append(measures[index]())
    return results


def ratios(ours: Sequence[Measured], theirs: Sequence[Measured], figure: str) -> list[float]:
    return [getattr(a, figure) / getattr(b, figure) for a, b in zip(ours, theirs, strict=True)]


def gpu_layout(precision: str) -> str:
    """The one that cuDNN computes in on a card with tensor cores."""
    return "NHWC" if precision == "fp16" else "NCHW"


def _module(name: str, *words: str, root: Path = ROOT) -> Contender:
    return Contender(name, [sys.executable, "-m", *words], {"PYTHONPATH": str(root.absolute())})


def harness_in(checkout: Path) -> Contender:
    return _module("harness", "harness", "--step_timeout=3600", root=checkout)  # it may be stopped


def harness_on(framework: str, checkout: Path = ROOT) -> Contender:
    """Every checkout gets this one's interpreter for the framework."""
    harness = harness_in(checkout)
    python = interpreter_of(Settings(framework=framework))
    flags = [f"--framework={framework}", f"--python={python}"]
    return replace(harness, command=[*harness.command, *flags])


HARNESS = harness_in(ROOT)
KERAS_FIT = _module("Keras fit", "benchmarks.keras_fit")
KERAS_FIT_WITHOUT_XLA = _module("Keras fit without XLA", "benchmarks.keras_fit", "--noxla")
BARE_LOOP = _module("bare loop", "benchmarks.bare_loop")


def tf_cnn_benchmarks(checkout: Path, python: Path) -> Contender:
    script = next(checkout.rglob("tf_cnn_benchmarks.py"), None)
    if script is None:
        sys.exit(f"There is no tf_cnn_benchmarks.py below {checkout}.")
    command = [str(python.absolute()), str(script.absolute())]
    return Contender("tf_cnn_benchmarks", command, {"TF_USE_LEGACY_KERAS": "1"})
