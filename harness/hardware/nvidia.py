"""NVIDIA's cards, from NVML, and from the PCI bus where NVML does not list them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.hardware import nvml, pci, sysfs, visibility
from harness.hardware.gpu import Gpu
from harness.protocol import Status


def find(sysfs_root: Path) -> list[Gpu]:
    """In bus order, which is CUDA's under CUDA_DEVICE_ORDER=PCI_BUS_ID."""
    error = None
    try:
        gpus = [_from_nvml(handle) for handle in nvml.handles()]
    except nvml.Unavailable as unavailable:
        gpus, error = [], str(unavailable)
    known = {gpu.pci_address for gpu in gpus}
    for function in pci.functions(sysfs_root, "nvidia"):
        chip = pci.chip("nvidia", function.device_id, function.revision)
        if chip and function.address not in known:
            gpus.append(_from_bus(function, chip, sysfs_root, left_out=bool(known), error=error))
    return sorted(gpus, key=lambda gpu: gpu.pci_address or "")


def visible(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> list[tuple[int, str]]:
    """Places in `gpus`, each with its CUDA_VISIBLE_DEVICES word: a UUID holds in any order."""
    return [
        (place, gpus[place].uuids[0] if word.isdecimal() and _is_whole(gpus[place]) else word)
        for place, word in visibility.listed(gpus, environ.get("CUDA_VISIBLE_DEVICES"))
    ]


def blocker(gpu: Gpu, sysfs_root: Path) -> tuple[Status, str, str] | None:
    """For a card that the nvidia module holds."""
    if gpu.withheld:
        return (
            Status.NO_DEVICE,
            f"The {gpu.name} has its driver, but no device file (/dev/nvidia*) here.",
            "Start the container with `--gpus all` (Apptainer: `--nv`), or ask the scheduler for a"
            " GPU. On a host, run `nvidia-smi` once as root to make the files.",
        )
    if sysfs.denies_device_file(sysfs_root, "nvidiactl"):
        return (
            Status.BROKEN_STACK,
            f"This user may not open /dev/nvidiactl, so CUDA cannot use the {gpu.name}.",
            "Join the group that `ls -l /dev/nvidiactl` shows, and log in again.",
        )
    if gpu.nvml_error:
        return (
            Status.BROKEN_STACK,
            f"The driver of the {gpu.name} does not answer: {gpu.nvml_error.rstrip('.')}.",
            "Reboot if the driver was upgraded, or reinstall it; `nvidia-smi` must list the card.",
        )
    return None


def address(handle: Any) -> str | None:
    info = nvml.get("PciInfo", handle)
    return f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}.0" if info else None


def _is_whole(gpu: Gpu) -> bool:
    return bool(gpu.uuids) and not gpu.partitioned


def _from_nvml(handle: Any) -> Gpu:
    capability = nvml.get("CudaComputeCapability", handle)
    memory = nvml.get("MemoryInfo", handle)
    partitioned = bool((nvml.get("MigMode", handle) or [0])[0])
    count = (nvml.get("MaxMigDeviceCount", handle) or 0) if partitioned else 0
    slices = (nvml.get("MigDeviceHandleByIndex", handle, index) for index in range(count))
    uuids = (nvml.get("UUID", part) for part in (handle, *slices) if part is not None)
    return Gpu(
        vendor="nvidia",
        name=nvml.get("Name", handle) or "NVIDIA GPU",
        arch="sm_{}{}".format(*capability) if capability else None,
        pci_address=address(handle),
        memory_bytes=memory.total if memory else None,
        driver=nvml.call("nvmlSystemGetDriverVersion") or "nvidia",
        module="nvidia",
        reachable=True,
        uuids=tuple(filter(None, uuids)),
        partitioned=partitioned,
    )


def _from_bus(
    function: pci.Function, chip: pci.Chip, sysfs_root: Path, *, left_out: bool, error: str | None
) -> Gpu:
    """CUDA can work where NVML is not installed, so the driver's own files are asked too."""
    driven = function.module == "nvidia"
    folder = sysfs.beside(sysfs_root, "proc") / f"driver/nvidia/gpus/{function.address}"
    facts = dict(re.findall(r"(.+?):[ \t]+(.+)", sysfs.text(folder / "information") or ""))
    device_file = f"nvidia{facts.get('Device Minor', 'ctl')}"
    withheld = driven and (left_out or sysfs.lacks_device_file(sysfs_root, device_file))
    version = sysfs.text(sysfs_root / "module/nvidia/version") if driven else None
    return Gpu(
        vendor="nvidia",
        name=facts.get("Model", chip.name),
        arch=chip.arch,
        pci_address=function.address,
        driver=version or function.module,
        module=function.module,
        reachable=driven and not withheld and not error,
        withheld=withheld,
        uuids=(facts["GPU UUID"],) if "GPU UUID" in facts else (),
        nvml_error=error if driven else None,
    )
