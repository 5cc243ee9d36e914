"""What is wrong with this machine's cards and stack, found without training anything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.diagnosis.live import judge
from harness.diagnosis.verdict import Context, Facts, Verdict
from harness.hardware import inventory, support, visibility
from harness.hardware.gpu import Gpu
from harness.protocol import Phase, Status
from harness.results.record import Stack
from harness.supervisor import stack as stacks
from harness.supervisor.probe import Probe

_SEE_A_DOCTOR = "Run `python -m harness doctor`. "
_BUILDS = {"nvidia": "cuda", "amd": "rocm"}
_OTHER_TENSORFLOWS = ("tensorflow", "tensorflow-cpu", "tf-nightly")
_RELATIVES_OF_GFX1030 = ("gfx1031", "gfx1032", "gfx1034")


@dataclass(frozen=True)
class Examination:
    gpus: tuple[Gpu, ...]
    stack: Stack
    tensorflow_gpus: tuple[str, ...] | None  # the names that it lists; None if it did not load
    problems: tuple[Verdict, ...]
    notes: tuple[str, ...]


def examine(probe: Probe, sysfs_root: Path, environ: Mapping[str, str]) -> Examination:
    gpus = inventory.discover(sysfs_root, environ)
    stack = stacks.describe(probe.interpreter, probe.about, probe.framework, gpus, environ)
    wanted = _wanted(gpus, stack, probe)
    problems = [
        replace(problem, remedy=problem.remedy.removeprefix(_SEE_A_DOCTOR))
        for problem in _problems(wanted, stack, probe, sysfs_root)
    ]
    return Examination(
        gpus=gpus,
        stack=stack,
        tensorflow_gpus=tuple(probe.framework.gpu_names) if probe.framework else None,
        problems=tuple(dict.fromkeys(problems)),
        notes=tuple(dict.fromkeys(_notes(gpus, wanted, stack, environ))),
    )


def _wanted(gpus: Sequence[Gpu], stack: Stack, probe: Probe) -> list[Gpu]:
    """The cards that should work: only one vendor's, if TensorFlow already drives those."""
    cards = [gpu for gpu in gpus if gpu.discrete and gpu.index is not None]
    own = [gpu for gpu in cards if _BUILDS[gpu.vendor] == stack.build]
    return own if own and probe.framework and probe.framework.gpu_names else cards


def _problems(
    wanted: Sequence[Gpu], stack: Stack, probe: Probe, sysfs_root: Path
) -> Iterator[Verdict]:
    if clash := _two_tensorflows(stack.packages):
        yield clash
    if probe.failure:
        yield probe.failure
    listed = len(probe.framework.gpu_names) if probe.framework else 0
    unexplained = []
    for gpu in wanted:
        blocker = inventory.blocker(gpu, sysfs_root)
        if gpu.reachable and listed >= len(wanted):
            blocker = None  # TensorFlow has the card, which outweighs what the files suggest
        mismatch = _mismatch(gpu, stack)
        for status, summary, remedy in filter(None, (blocker, mismatch)):
            yield Verdict(status, summary, (), remedy)
        # The wrong build is a second problem behind a missing driver, so it is told at once too.
        if _BUILDS[gpu.vendor] != stack.build or not (blocker or mismatch):
            unexplained.append(gpu)
    if probe.framework and listed < len(unexplained):
        names = _unlisted(unexplained, probe.framework.gpu_names)
        suspects = [gpu for gpu in unexplained if gpu.name in names] or unexplained
        yield _why_unused(names, suspects[0], stack, probe.log)


def _two_tensorflows(packages: Mapping[str, str]) -> Verdict | None:
    others = [name for name in _OTHER_TENSORFLOWS if name in packages]
    if "tensorflow-rocm" not in packages or not others:
        return None
    return Verdict(
        Status.BROKEN_STACK,
        f"{others[0]} and tensorflow-rocm share one environment, and overwrite each other's files.",
        tuple(f"{name} {packages[name]}" for name in (*others, "tensorflow-rocm")),
        f"Run `pip uninstall {' '.join(others)} tensorflow-rocm` there, then install"
        " tensorflow-rocm alone. Keep the harness in another environment and name this one with"
        " --python.",
    )


def _mismatch(gpu: Gpu, stack: Stack) -> tuple[Status, str, str] | None:
    if stack.build not in (None, _BUILDS[gpu.vendor]):
        return None
    versions = {part: getattr(stack, part) for part in ("tensorflow", "cuda", "cudnn", "rocm")}
    return support.mismatch(gpu, versions)


def _unlisted(gpus: Sequence[Gpu], names: Sequence[str]) -> list[str]:
    """By name where names agree, since TensorFlow gives no address until it opens a card."""
    left = [gpu.name for gpu in gpus]
    for name in names:
        if name in left:
            left.remove(name)
    missing = len(gpus) - len(names)
    return left if len(left) == missing else [f"remaining {missing} of {len(gpus)} cards"]


def _why_unused(names: Sequence[str], gpu: Gpu, stack: Stack, log: Sequence[str]) -> Verdict:
    facts = Facts(phase=Phase.STARTUP, status=Status.NO_DEVICE, unused_gpus=tuple(names))
    context = Context(
        vendor=gpu.vendor,
        arch=gpu.arch,
        device_kind="gpu",
        build=stack.build,
        tensorflow=stack.tensorflow,
    )
    return judge(facts, log, context)


def _notes(
    gpus: Sequence[Gpu], wanted: Sequence[Gpu], stack: Stack, environ: Mapping[str, str]
) -> Iterator[str]:
    settings = [f"{name}={environ[name]!r}" for name in visibility.VARIABLES if name in environ]
    if not any(gpu.discrete for gpu in gpus):
        yield "No discrete AMD or NVIDIA card was found."
    for gpu in gpus:
        if gpu.index is None and gpu.withheld:
            yield f"The {gpu.name} at {gpu.pci_address} was not passed into this container."
        elif gpu.index is None:
            yield f"The {gpu.name} at {gpu.pci_address} is hidden by {' or '.join(settings)}."
        elif gpu.discrete and gpu not in wanted:
            yield f"The {gpu.name} needs another TensorFlow than this {stack.build} build."
        elif gpu.arch in _RELATIVES_OF_GFX1030 and "HSA_OVERRIDE_GFX_VERSION" not in environ:
            yield (
                f"AMD's builds leave out {gpu.arch}. Users run it as a gfx1030, with"
                " HSA_OVERRIDE_GFX_VERSION=10.3.0."
            )
