"""What a run amounts to: its setup, its verdict and its record."""

import dataclasses
import math
import re

from msgspec.structs import replace

from harness.diagnosis import judging, logged
from harness.diagnosis.remedies import remedy
from harness.diagnosis.verdict import Context, Verdict
from harness.importers import devices, events
from harness.importers.events import Setup, filled
from harness.importers.run import Run
from harness.protocol import Status
from harness.results.record import Caveat, Device, Failure, Metrics, Record, Source, Steps

_FRAMEWORKS = {events.KERAS: "Keras", events.CHAINER: "Chainer"}
_OLD_TOOL_OVERFLOWS = (
    "tf_cnn_benchmarks' synthetic pixels drive AlexNet and VGG to NaN on healthy hardware too. "
    "Run the network with `python -m harness`, whose inputs have unit variance."
)


@dataclasses.dataclass(frozen=True)
class Reading:
    setup: Setup
    failure: Verdict | None  # None if the log shows none, though it may end early
    dropped_gpu: Verdict | None  # why TensorFlow went without a GPU that nobody had ruled out
    card_seen: bool
    complete: bool
    warnings: tuple[Caveat, ...]


def read(run: Run, defaults: Setup) -> Reading:
    """`defaults` fill in what the log leaves unsaid."""
    said = run.setup()
    cpu_chosen = said.device.kind == "cpu" or (run.stated and not run.stated.verdict)
    dropped = None
    if not (run.gpus_used or cpu_chosen):
        dropped = logged.why_no_gpu(run.scan, certain=run.begun or run.scan.ended)
    course = logged.Course(
        phase=run.phase,
        finished=run.finished,
        non_finite=run.non_finite,
        stated=run.stated.verdict if run.stated else None,
    )
    fell_back = dropped is not None and run.trained
    setup = _setup(run, said, defaults, fell_back)
    context = _context(setup, run)
    failure = logged.judge(run.scan, course, context)
    if run.total and not failure and not 0 < run.total.rate < math.inf:
        summary = f"The total, {run.total.rate} {run.total.unit}/sec, is no measurement."
        failure = Verdict(Status.ERROR, summary, (), "Run it again.", run.phase)
    if failure and run.non_finite and _overflows_anywhere(run, setup):
        failure = dataclasses.replace(failure, remedy=_OLD_TOOL_OVERFLOWS)
    dropped_gpu = judging.from_finding(dropped, run.scan, context, None) if dropped else None
    warnings = list(run.warnings)
    if fell_back and dropped_gpu:
        message = f"This ran on the CPU. {dropped_gpu.summary}"
        warnings.append(Caveat(code="cpu_fallback", message=message))
    if _may_be_tf32(run, setup):
        message = "On this card TensorFlow 2.4 and later compute FP32 as TF32 unless told not to."
        warnings.append(Caveat(code="maybe_tf32", message=message))
    card_seen = bool(run.gpus_seen.name or (dropped and dropped.signature.card_seen))
    return Reading(setup, failure, dropped_gpu, card_seen, _is_complete(run), tuple(warnings))


def _is_complete(run: Run) -> bool:
    """A table of epochs has no closing line, and people leave rows out. `time` shows its end."""
    if run.finished or not run.epochs or run.steps:
        return run.finished
    unplanned = run.columns is not None and run.setup().config.num_epochs is None
    return run.wall_seconds is not None or (unplanned and _seconds_per_epoch(run) is not None)


def _setup(run: Run, said: Setup, defaults: Setup, fell_back: bool) -> Setup:
    config, stack = said.config, said.stack
    if run.global_batch and config.batch_size and run.global_batch % config.batch_size == 0:
        config = replace(config, replicas=run.global_batch // config.batch_size)
    if run.epoch_began:
        config = replace(config, num_epochs=run.epoch_began.of)
    if run.xla_seen and config.xla is None:
        config = replace(config, xla=True)
    if run.total and run.total.unit != "images":
        config = replace(config, unit=run.total.unit)
    if run.tool == events.CHAINER and run.command and config.model is None:
        config = replace(config, model=run.command.chainer_example)
    stack = filled(stack, defaults.stack)
    if stack.framework is None:
        stack = replace(stack, framework=_FRAMEWORKS.get(run.tool or ""))
    device = _device(run, said.device, defaults.device, fell_back)
    return Setup(filled(config, defaults.config), device, stack)


def _device(run: Run, said: Device, default: Device, fell_back: bool) -> Device:
    """What really ran. A card's name, whoever gave it, is never put on a run on the CPU."""
    if fell_back or said.kind == "cpu":
        named = (each.name for each in (run.header.device, default) if each.name)
        on_cpu = (n for n in named if n == run.header.device.name or default.kind != "gpu")
        return Device(kind="cpu", name=next(on_cpu, None))
    if run.header.device.name:
        return run.header.device
    used = run.gpus_used
    if len({each.name for each in used}) > 1 and (run.setup().config.replicas or run.ranks) != 1:
        return Device(kind="gpu", name=" + ".join(dict.fromkeys(str(each.name) for each in used)))
    seen = run.gpus_seen
    if used:
        seen = filled(used[0], seen) if used[0].name == seen.name else used[0]
    if seen.name:
        return replace(filled(seen, devices.from_name(seen.name)), kind="gpu")
    if said.name or (said.kind == "gpu" and default.kind == "cpu"):
        return said
    return filled(said, default)


def _context(setup: Setup, run: Run) -> Context:
    config, device = setup.config, filled(setup.device, run.gpus_seen)
    return Context(
        vendor=device.vendor,
        arch=device.arch,
        device_kind=device.kind,
        tensorflow=setup.stack.tensorflow,
        model=config.model,
        precision=config.precision,
        data_format=config.data_format,
        batch_size=config.batch_size,
        xla=config.xla,
    )


def _overflows_anywhere(run: Run, setup: Setup) -> bool:
    no_batch_norm = (setup.config.model or "").startswith(("alexnet", "vgg"))
    synthetic = setup.config.data in (None, "synthetic")
    return run.tool == events.TF_CNN_BENCHMARKS and no_batch_norm and synthetic


def _may_be_tf32(run: Run, setup: Setup) -> bool:
    ampere = re.fullmatch(r"sm_(8\d|9\d|1\d\d)", setup.device.arch or "")
    before = re.match(r"1\.|2\.[0-3](\.|$)", setup.stack.tensorflow or "")
    others = run.tool in (events.TF_CNN_BENCHMARKS, events.KERAS)
    return bool(others and ampere and not before and setup.config.precision == "fp32")


def record(run: Run, defaults: Setup, file: str) -> Record | None:
    """None if this stretch of the log is no run."""
    reading = read(run, defaults)
    failure = reading.failure
    has_figures = reading.complete and run.trained
    if not failure and not has_figures:
        failure = _ended_early(run, reading)
    is_named = run.named or defaults.config.model or run.gpus_seen.name
    explained = failure and failure.status not in (Status.ERROR, Status.INTERRUPTED)
    if not (has_figures or (failure and (run.begun or is_named or (explained and run.scan.ended)))):
        return None
    return Record(
        status=failure.status if failure else Status.OK,
        config=reading.setup.config,
        device=reading.setup.device,
        stack=reading.setup.stack,
        metrics=None if failure else _metrics(run),
        steps=_steps(run),
        epochs=tuple(run.epochs),
        failure=_failure(failure) if failure else None,
        warnings=reading.warnings,
        source=Source(file=file, tool=run.tool or events.TF_CNN_BENCHMARKS, line=run.line or 1),
    )


def _ended_early(run: Run, reading: Reading) -> Verdict | None:
    if reading.dropped_gpu and not run.trained and run.named and not run.begun:
        return reading.dropped_gpu
    if not run.begun or run.stated:
        return None
    advice = remedy(Status.INTERRUPTED, Context())
    return Verdict(Status.INTERRUPTED, "The log ends before the run does.", (), advice, run.phase)


def _failure(verdict: Verdict) -> Failure:
    return Failure(
        summary=verdict.summary,
        evidence=verdict.evidence,
        remedy=verdict.remedy,
        phase=verdict.phase,
        signal=verdict.signal,
        kernel=verdict.kernel,
    )


def _metrics(run: Run) -> Metrics:
    first, last = (run.steps[0], run.steps[-1]) if run.steps else (None, None)
    # tf_cnn_benchmarks prints a loss of 0 when it runs forward only.
    first_loss = (first.loss or None) if first and first.number == 1 else None
    return Metrics(
        images_per_sec=run.total.rate if run.total else None,
        uncertainty=last.uncertainty if last else None,
        jitter=last.jitter if last else None,
        first_loss=first_loss,
        seconds_per_epoch=run.printed.seconds_per_epoch or _seconds_per_epoch(run),
        wall_seconds=run.wall_seconds,
        validation_accuracy=run.epochs[-1].validation_accuracy if run.epochs else None,
    )


def _seconds_per_epoch(run: Run) -> float | None:
    """The mean over all epochs, the first and its compilation included."""
    timed = [epoch.seconds for epoch in run.epochs if epoch.seconds is not None]
    last = run.epochs[-1] if run.epochs else None
    if timed:
        mean = sum(timed) / len(timed)
    elif last and last.elapsed_seconds and last.epoch and _rows_are_epochs(run):
        mean = last.elapsed_seconds / last.epoch
    else:
        return None
    return round(mean, 2 if mean >= 1 else 5) if 0 < mean < math.inf else None


def _rows_are_epochs(run: Run) -> bool:
    """A row for every thousandth iteration falls inside an epoch, so it does not time one."""
    numbers = [epoch.epoch for epoch in run.epochs]
    consecutive = numbers == list(range(numbers[0], numbers[0] + len(numbers))) and numbers[0] > 0
    return "iteration" not in (run.columns or ()) or consecutive


def _steps(run: Run) -> Steps:
    """The losses alone: a step line gives a rounded running mean, not a step's time."""
    numbers = [step.number for step in run.steps]
    stride = numbers[-1] - numbers[-2] if len(numbers) > 2 else max(numbers, default=1)
    return Steps(loss=tuple(step.loss for step in run.steps), stride=max(stride, 1))
