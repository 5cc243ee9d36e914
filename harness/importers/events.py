"""What a line of a log can say. Each format's reader turns lines into these."""

from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import astuple, replace

from harness.diagnosis.verdict import Verdict
from harness.protocol import Phase
from harness.results.record import Caveat, Config, Device, Epoch, Metrics, Stack

_Part = TypeVar("_Part", Config, Device, Stack, Metrics)

TF_CNN_BENCHMARKS, HARNESS, KERAS, CHAINER = "tf_cnn_benchmarks", "harness", "keras", "chainer"
# A loss as Python, NumPy and C print it.
NUMBER = r"[-+]?(?:\d{1,40}(?:\.\d{0,40})?(?:[eE][-+]?\d{1,3})?|(?i:nan|inf(?:inity)?)\b)"


@dataclass(frozen=True)
class Setup:
    """What is said of a run's settings, device and stack."""

    config: Config = field(default_factory=Config)
    device: Device = field(default_factory=Device)
    stack: Stack = field(default_factory=Stack)

    def over(self, other: "Setup") -> "Setup":
        """This, with its gaps filled from `other`."""
        return Setup(
            filled(self.config, other.config),
            filled(self.device, other.device),
            filled(self.stack, other.stack),
        )

    def said(self) -> dict[str, object]:
        return _said(self.config) | _said(self.device) | _said(self.stack)


def _said(part: _Part) -> dict[str, object]:
    blank = type(part)()
    if part == blank:
        return {}
    values = zip(part.__struct_fields__, astuple(part), astuple(blank), strict=True)
    return {name: value for name, value, unsaid in values if value != unsaid}


def filled(part: _Part, other: _Part) -> _Part:
    return replace(other, **_said(part))


@dataclass(frozen=True)
class Heading:
    """Typed by a person above a run."""

    setup: Setup


@dataclass(frozen=True)
class Command:
    """An echoed command line."""

    setup: Setup
    chainer_example: str | None = None  # the network, if the script turns out to be Chainer's


@dataclass(frozen=True)
class Header:
    """A line of the form `Name: value`, mostly a setting that a tool prints before it trains."""

    tool: str | None
    setup: Setup = field(default_factory=Setup)
    opens: bool = False  # the tool prints it before any other
    global_batch: int | None = None
    metrics: Metrics | None = None
    ranks: int | None = None  # processes that each print the whole job's figures


@dataclass(frozen=True)
class GpuSeen:
    """A line that TensorFlow prints while it looks for devices."""

    device: Device
    used: bool = False


@dataclass(frozen=True)
class StartingUp:
    """A line that a process prints only before it trains."""


@dataclass(frozen=True)
class XlaCompiled:
    """TensorFlow says so once, whoever asked for XLA."""


@dataclass(frozen=True)
class Entered:
    phase: Phase


@dataclass(frozen=True)
class Step:
    number: int
    rate: float
    uncertainty: float | None
    jitter: float | None
    loss: float | None


@dataclass(frozen=True)
class Total:
    rate: float
    unit: str
    whole: bool  # has both decimals, so the line was not cut short


@dataclass(frozen=True)
class EpochBegan:
    number: int
    of: int


@dataclass(frozen=True)
class EpochTimed:
    """Keras' figures for the epoch that began last, or for an `evaluate` after it."""

    steps: int | None
    figures: Epoch


@dataclass(frozen=True)
class StoppedEarly:
    """By a rule of the training script's."""


@dataclass(frozen=True)
class TableBegan:
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    figures: Epoch


@dataclass(frozen=True)
class Timed:
    """The wall time, from `time`."""

    seconds: float


@dataclass(frozen=True)
class Stated:
    """Our own verdict; None for `ok`."""

    verdict: Verdict | None
    ends_worker_log: bool = False  # then it is on all above it: the check, the run and the search


@dataclass(frozen=True)
class Warned:
    caveat: Caveat


Progress = Step | Total | EpochBegan | EpochTimed | StoppedEarly | TableBegan | Row
Event = (
    Heading
    | Command
    | Header
    | GpuSeen
    | StartingUp
    | XlaCompiled
    | Entered
    | Progress
    | Timed
    | Stated
    | Warned
)
