"""Pairs of card and stack that are known not to work, even where TensorFlow lists the card."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from harness.hardware.gpu import Gpu
from harness.protocol import Status

Version = tuple[int, ...]


@dataclass(frozen=True)
class Mismatch:
    """`archs` cannot use `part` in the releases for which `applies` holds."""

    archs: str  # a regular expression
    part: str  # a field of the record's `stack`
    applies: Callable[[Version], bool]
    summary: str
    remedy: str


_MISMATCHES = (
    Mismatch(
        r"sm_3\d",
        "tensorflow",
        lambda version: version >= (2, 15),
        "TensorFlow {version} is built on CUDA 12, which has no code for the {name} ({arch}).",
        "Kepler needs a TensorFlow built on CUDA 10 or 11, and a driver of the 470 branch.",
    ),
    Mismatch(
        r"sm_5\d",
        "tensorflow",
        lambda version: version >= (2, 17),
        "TensorFlow {version} has no kernels for the {name} ({arch}); 2.16 was the last with them.",
        "Run `pip install 'tensorflow[and-cuda]==2.16.2'` in an environment of its own, and name"
        " it with --python.",
    ),
    Mismatch(
        r"sm_(6\d|70)",
        "cudnn",
        lambda version: version >= (9, 11),
        "cuDNN {version} has no kernels for the {name} ({arch}): 9.11 dropped Pascal and Volta, so"
        " the first convolution fails.",
        "Run `pip install nvidia-cudnn-cu12==9.10.2.21` in TensorFlow's environment.",
    ),
    Mismatch(
        r"sm_12\d",
        "tensorflow",
        lambda version: (2, 18) <= version < (2, 21),
        "TensorFlow {version} is reported to fail on cards like the {name} ({arch}), with"
        " CUDA_ERROR_INVALID_PTX.",
        "Run `pip install 'tensorflow[and-cuda]==2.21.0'`.",
    ),
    Mismatch(
        r"gfx803",
        "rocm",
        lambda version: version >= (3, 7),
        "ROCm {version} is reported to compute wrongly or not at all on the {name} ({arch}); 3.5.1"
        " is the last stock release that worked.",
        "Use ROCm 3.5.1 with tensorflow-rocm 2.2. With a patched rocBLAS, run with --check.",
    ),
    Mismatch(
        r"gfx90[06]",
        "rocm",
        lambda version: version >= (6, 4),
        "AMD's rocBLAS of ROCm {version} has no kernels for the {name} ({arch}).",
        "Use ROCm 6.3.",
    ),
)


def mismatch(gpu: Gpu, versions: dict[str, str | None]) -> tuple[Status, str, str] | None:
    """The status, cause and remedy. `versions` has those of a build for this card's vendor."""
    for row in _MISMATCHES:
        text = versions.get(row.part)
        version = release(text)
        if version and re.fullmatch(row.archs, gpu.arch or "") and row.applies(version):
            summary = row.summary.format(version=text, name=gpu.name, arch=gpu.arch)
            return Status.UNSUPPORTED_ARCH, summary, row.remedy
    if release(versions.get("cuda")) >= (12,) and () < release(gpu.driver) < (525, 60):
        summary = f"NVIDIA's driver {gpu.driver} is too old for CUDA {versions['cuda']}."
        return Status.BROKEN_STACK, summary, "Install driver 525.60.13 or later."
    return None


def release(text: str | None) -> Version:
    """The numbers that a version starts with: (6, 3, 3) for 6.3.3-74, and () for no version."""
    match = re.match(r"\d{1,9}(\.\d{1,9})*", text or "")
    return tuple(map(int, match[0].split("."))) if match else ()
