"""From a finished training to its metrics, and to what a reader should know about them."""

import re
from collections.abc import Iterator
from statistics import fmean

from harness.hardware import host, peaks, support
from harness.models.catalog import NETWORKS
from harness.protocol import Finished, Job
from harness.results.record import Caveat, Config, Device, Metrics, Stack, Telemetry
from harness.supervisor import conditions
from harness.supervisor.jobs import compute_capability
from harness.supervisor.plan import Plan
from harness.supervisor.training import Training

_NATIVE_FROM = {"fp16": 53, "bf16": 80}  # compute capabilities
_AMD_WITHOUT_BF16 = re.compile(r"gfx(80.|90[0269c]|10..)")  # before CDNA and RDNA 3
_INPUT_BOUND_RATIO = 0.9  # of the synthetic rate
_NOTABLE_SKIPPED_SHARE = 0.05


def metrics(
    training: Training, config: Config, telemetry: Telemetry | None, wall_seconds: float
) -> Metrics:
    finished, series, job = training.finished, training.series, training.session.job
    assert finished is not None and job is not None
    local_images = series.count * job.batch_size * job.local_replicas
    rate = local_images * (config.workers or 1) / finished.timed_seconds
    flops = _flops_per_image(job, finished)
    tflops = flops * rate / 1e12 if flops else None
    cards = training.plan.cards(training.session)
    peak_tflops = _total([peaks.peak_tflops(gpu, job.precision) for gpu in cards], job)
    joules = _total([card.energy_joules for card in telemetry.cards] if telemetry else [], job)
    epochs, waited = training.epochs, finished.input_wait_seconds
    return Metrics(
        images_per_sec=rate,
        uncertainty=series.uncertainty,
        jitter=series.jitter,
        first_loss=training.first_loss,
        seconds_per_epoch=fmean(epoch.seconds or 0 for epoch in epochs) if epochs else None,
        wall_seconds=wall_seconds,
        validation_accuracy=epochs[-1].validation_accuracy if epochs else None,
        peak_host_memory_bytes=finished.peak_host_memory_bytes,
        peak_device_memory_bytes=finished.peak_device_memory_bytes,
        images_per_joule=local_images / joules if joules else None,
        tflops=tflops,
        peak_share=tflops / (config.workers or 1) / peak_tflops if tflops and peak_tflops else None,
        input_wait_share=None if waited is None else waited / finished.timed_seconds,
        input_images_per_sec=finished.input_images_per_sec,
        synthetic_images_per_sec=finished.synthetic_images_per_sec,
    )


def _total(per_card: list[float | None], job: Job) -> float | None:
    """None unless every one of this machine's replicas has its figure."""
    known = [value for value in per_card if value is not None]
    return sum(known) if len(known) == job.local_replicas else None


def _flops_per_image(job: Job, finished: Finished) -> int | None:
    if job.model in NETWORKS:
        return NETWORKS[job.model].flops_per_image(training=not job.forward_only)
    macs = finished.forward_macs_per_image
    return macs and 2 * macs * (1 if job.forward_only else 3)


def setup_caveats(plan: Plan, job: Job, device: Device, stack: Stack) -> Iterator[Caveat]:
    """What is known before the first step."""
    on_cpu, precision = job.device == "cpu", job.precision.upper()
    if on_cpu and plan.settings.device == "auto":
        message = (
            "No GPU is in use, so this measures the CPU. `harness doctor` shows what it finds."
        )
        yield Caveat(code="cpu_fallback", message=message)
    capability = compute_capability(device.arch)
    lacks_type = capability is not None and capability < _NATIVE_FROM.get(job.precision, 0)
    lacks_type |= job.precision == "bf16" and bool(_AMD_WITHOUT_BF16.fullmatch(device.arch or ""))
    if lacks_type or (on_cpu and host.emulates(job.precision)):
        message = (
            f"This {job.device.upper()} has no {precision} arithmetic: TensorFlow emulates it."
        )
        yield Caveat(code="emulated_precision", message=f"{message} Expect FP32 to be faster.")
    versions = {name: getattr(stack, name) for name in ("tensorflow", "cuda", "cudnn", "rocm")}
    own = (gpu for gpu in plan.gpus if gpu.pci_address in device.pci_addresses)
    if known := next(filter(None, (support.mismatch(gpu, versions) for gpu in own)), None):
        yield Caveat(code="known_bad_stack", message=" ".join(known[1:]))
    if others := [gpu.name for gpu in plan.required if gpu.vendor != device.vendor]:
        message = f"This TensorFlow cannot drive the {others[0]}; another --python could."
        yield Caveat(code="unused_gpu", message=message)
    if job.data and job.data.train.estimated and job.steps_per_epoch:
        message = (
            f"An epoch is about {job.data.train.examples} examples, going by a sample of them."
        )
        yield Caveat(code="estimated_epoch", message=message)
    if not job.num_warmup_batches:
        message = "With --num_warmup_batches=0 the figure includes compiling the step."
        yield Caveat(code="no_warmup", message=message)


def run_caveats(training: Training, config: Config, figures: Metrics) -> Iterator[Caveat]:
    """What the steps showed."""
    if training.sampler:
        yield from training.sampler.caveats()
    if drift := conditions.unsteady(training.series.seconds):
        yield drift
    job, finished = training.session.job, training.finished
    assert job is not None and finished is not None
    is_warm = job.num_warmup_batches > 0  # or the long step is the one that compiled
    if is_warm and (stall := conditions.stalled(training.series, finished.timed_seconds)):
        yield stall
    rate, synthetic = figures.images_per_sec, figures.synthetic_images_per_sec
    if rate and synthetic and rate < _INPUT_BOUND_RATIO * synthetic:
        fewer = " or --nodistortions" * training.plan.settings.distortions
        message = (
            f"Steps waited for input {figures.input_wait_share:.0%} of the time. The input alone "
            f"reaches {figures.input_images_per_sec:.1f} {config.unit}/sec, and synthetic data "
            f"{synthetic:.1f}. Try smaller images, TFRecords, a faster disk, more CPU cores"
            f"{fewer}."
        )
        yield Caveat(code="input_bound", message=message)
    if job.steps_per_epoch and (rest := training.series.count % job.steps_per_epoch):
        message = (
            f"The last {rest} steps are no whole epoch, so they have no row and no validation."
        )
        yield Caveat(code="partial_epoch", message=message)
    skipped = finished.skipped_updates
    if skipped > _NOTABLE_SKIPPED_SHARE * training.series.count:
        message = f"Dynamic loss scaling skipped {skipped} updates. Try a lower --fp16_loss_scale."
        yield Caveat(code="skipped_updates", message=message)
