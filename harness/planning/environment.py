"""The worker's environment: the user's own, with the switches of the tuned path."""

import sys

from harness import frameworks
from harness.frameworks import Environ
from harness.settings import Settings

_OUTPUT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
_BUS_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
_NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
# Neither framework caches memory on a CPU, so glibc would hand it back after each step and fault it
# in again, which is slow and uneven. Its caches of small blocks would keep the freed tensors from
# merging, and grow the heap.
_MALLOC = {"mmap_max": 0, "trim_threshold": 2**40, "tcache_count": 0, "mxfast": 0}
KEEP_FREED_MEMORY = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())
}


def worker_environment(
    settings: Settings, environ: Environ, *, vendors: frozenset[str], may_use_cpu: bool
) -> dict[str, str]:
    """Build a worker's environment. A flag overrides a variable, and that overrides a default."""
    adapter = frameworks.named(settings.framework)
    if not vendors and not may_use_cpu:
        vendors = frozenset({"nvidia"})  # ROCm needs sysfs, so a card that we missed is NVIDIA's
    return {
        **(_BUS_ORDER if "nvidia" in vendors else {}),
        **(KEEP_FREED_MEMORY if may_use_cpu and sys.platform == "linux" else {}),
        **adapter.environment(settings, environ, vendors, may_use_cpu),
        **(_NO_GPUS if settings.device == "cpu" else {}),
        **adapter.ALWAYS,
        **_OUTPUT,
    }


def probe_environment(environ: Environ, framework: str = frameworks.DEFAULT) -> dict[str, str]:
    """Build the environment of a worker that only describes its stack."""
    return {**_BUS_ORDER, **environ, **frameworks.named(framework).ALWAYS, **_OUTPUT}
