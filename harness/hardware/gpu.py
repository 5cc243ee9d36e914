"""A graphics or compute card, and what its sensors say."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Gpu:
    vendor: str  # "nvidia" or "amd"
    name: str
    arch: str | None = None  # "sm_70", "gfx803": the silicon's, whatever the runtime is told
    pci_address: str | None = None  # "0000:02:00.0"
    discrete: bool = True
    memory_bytes: int | None = None
    driver: str | None = None  # "580.65.06", "amdgpu 6.8.5", "nouveau"; None if none is bound
    index: int | None = None  # what --gpu_indices counts; None if this process is not to use it

    module: str | None = None  # the kernel driver that holds the card
    reachable: bool = False  # as far as we can tell, CUDA or ROCm can open it
    withheld: bool = False  # it has its driver, but no device file here: a container's doing
    selector: str | None = None  # its name in CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES
    uuids: tuple[str, ...] = ()  # its own, then those of its MIG slices
    partitioned: bool = False  # a process gets only a part of it
    render_minor: int | None = None  # AMD: /dev/dri/renderD<minor>
    kfd_id: int | None = None  # AMD: its name in KFD's per-process files
    nvml_error: str | None = None  # NVIDIA: why the installed NVML could not describe it


@dataclass(frozen=True)
class Reading:
    """One look at a card. A sensor that is missing or fails gives None."""

    power_watts: float | None = None
    temperature_celsius: float | None = None
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    utilization_percent: float | None = None
    throttle_reasons: tuple[str, ...] | None = None


class Sensors(Protocol):
    """One card's sensors. No method raises."""

    power_limit_watts: float | None
    default_power_limit_watts: float | None

    def read(self) -> Reading: ...

    def energy_joules(self) -> float | None:
        """A counter with an arbitrary zero."""

    def compute_pids(self) -> set[int]:
        """The processes that compute on the card, perhaps as another PID namespace numbers them."""
