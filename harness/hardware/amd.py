"""AMD's cards, from the topology of KFD, the kernel's compute driver, and from the PCI bus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.hardware import pci, sysfs, visibility
from harness.hardware.gpu import Gpu
from harness.protocol import Status

_APU_TARGETS = (
    *("gfx700", "gfx703", "gfx801", "gfx810", "gfx902", "gfx909", "gfx90c"),
    *("gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115"),
)


def find(sysfs_root: Path) -> list[Gpu]:
    """In ROCm's order, which is KFD's. Cards that KFD does not know come last."""
    unclaimed = pci.functions(sysfs_root, "amd")
    gpus = []
    for node in sysfs.entries(sysfs_root / "class/kfd/kfd/topology/nodes"):
        facts = sysfs.properties(node / "properties")
        if facts.get("simd_count"):  # a CPU's node has none
            function = _claim(unclaimed, facts)
            gpus.append(_from_node(node, facts, function, sysfs_root))
    # The parts of a partitioned MI300 are nodes of their own with one unique_id.
    parts = Counter(gpu.uuids for gpu in gpus if gpu.uuids)
    gpus = [replace(gpu, partitioned=parts[gpu.uuids] > 1) for gpu in gpus]
    return gpus + [gpu for function in unclaimed if (gpu := _from_bus(function, sysfs_root))]


def visible(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> list[tuple[int, str]]:
    """Places in `gpus`, each with its HIP_VISIBLE_DEVICES word. HIP counts what ROCr leaves."""
    left = [place for place, _ in visibility.listed(gpus, environ.get("ROCR_VISIBLE_DEVICES"))]
    value = environ.get("HIP_VISIBLE_DEVICES", environ.get("CUDA_VISIBLE_DEVICES"))
    listed = visibility.listed([gpus[place] for place in left], value)
    return [(left[place], str(place)) for place, _ in listed]


def blocker(gpu: Gpu, sysfs_root: Path) -> tuple[Status, str, str] | None:
    """For a card that amdgpu holds."""
    device_files = ["kfd", *([f"dri/renderD{gpu.render_minor}"] if gpu.render_minor else [])]
    for name in device_files:
        if sysfs.lacks_device_file(sysfs_root, name):
            return (
                Status.NO_DEVICE,
                f"/dev/{name} is missing, so ROCm cannot open the {gpu.name}.",
                "Start the container with `--device /dev/kfd --device /dev/dri`. On a host, use a"
                " kernel built with CONFIG_HSA_AMD.",
            )
        if sysfs.denies_device_file(sysfs_root, name):
            return (
                Status.BROKEN_STACK,
                f"This user may not open /dev/{name}, so ROCm cannot use the {gpu.name}.",
                "Run `sudo usermod -aG render,video $USER` and log in again. For a container, add"
                " `--group-add $(stat -c %g /dev/kfd)`.",
            )
    if not gpu.reachable:
        return (
            Status.NO_DEVICE,
            f"amdgpu drives the {gpu.name}, but its compute driver, KFD, does not list it.",
            "`sudo dmesg | grep kfd` says why; a gfx803 card needs a slot with PCIe 3.0 atomics."
            " In a container, add `--device /dev/dri`.",
        )
    return None


def gfx_target(version: int) -> str:
    """KFD's gfx_target_version as a name: 90010 is gfx90a."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def _address(facts: Mapping[str, int]) -> str | None:
    location = facts.get("location_id")
    if not location:
        return None
    bus, device, function = location >> 8 & 0xFF, location >> 3 & 31, location & 7
    return f"{facts.get('domain', 0):04x}:{bus:02x}:{device:02x}.{function}"


def _claim(unclaimed: list[pci.Function], facts: Mapping[str, int]) -> pci.Function | None:
    """Take a node's PCI function out of the list. Old kernels leave the domain out."""
    address = _address(facts)
    for function in unclaimed:
        if address and function.address:
            same = function.address.endswith(address if "domain" in facts else address[4:])
        else:
            same = function.device_id == facts.get("device_id")
        if same:
            unclaimed.remove(function)
            return function
    return None


def _from_node(
    node: Path, facts: Mapping[str, int], function: pci.Function | None, sysfs_root: Path
) -> Gpu:
    device_id = facts.get("device_id", 0)
    chip = pci.chip("amd", device_id, function.revision if function else None)
    version = facts.get("gfx_target_version")  # not before 2021's kernels
    arch = gfx_target(version) if version else chip.arch if chip else None
    if arch and arch.startswith(_APU_TARGETS):
        discrete = False
    else:  # An MI300A has CPU cores too, and is there to compute.
        discrete = chip.discrete if chip else not facts.get("cpu_cores_count")
    minor = facts.get("drm_render_minor")
    render_file = f"dri/renderD{minor}" if minor else "kfd"
    withheld = any(sysfs.lacks_device_file(sysfs_root, name) for name in ("kfd", render_file))
    return Gpu(
        vendor="amd",
        name=_name(function, chip.name if chip else f"AMD GPU ({device_id:04x})"),
        arch=arch,
        pci_address=(function.address if function else None) or _address(facts),
        discrete=discrete,
        memory_bytes=sysfs.properties(node / "mem_banks/0/properties").get("size_in_bytes")
        or _memory_bytes(function),
        driver=_driver("amdgpu", sysfs_root),
        module="amdgpu",
        reachable=not withheld and not sysfs.denies_device_file(sysfs_root, render_file),
        withheld=withheld,
        uuids=(f"GPU-{facts['unique_id']:016x}",) if facts.get("unique_id") else (),
        render_minor=minor,
        kfd_id=sysfs.number(node / "gpu_id"),
    )


def _from_bus(function: pci.Function, sysfs_root: Path) -> Gpu | None:
    chip = pci.chip("amd", function.device_id, function.revision)
    if chip is None:
        return None
    # KFD refuses to describe a card that a container was not given.
    files = [entry.name for entry in sysfs.entries(function.folder / "drm")]
    render_files = [f"dri/{name}" for name in files if name.startswith("renderD")]
    return Gpu(
        vendor="amd",
        name=_name(function, chip.name),
        arch=chip.arch,
        pci_address=function.address,
        discrete=chip.discrete,
        memory_bytes=_memory_bytes(function),
        driver=_driver(function.module, sysfs_root),
        module=function.module,
        withheld=any(sysfs.lacks_device_file(sysfs_root, name) for name in render_files),
    )


def _name(function: pci.Function | None, fallback: str) -> str:
    return (sysfs.text(function.folder / "product_name") if function else None) or fallback


def _memory_bytes(function: pci.Function | None) -> int | None:
    return sysfs.number(function.folder / "mem_info_vram_total") if function else None


def _driver(module: str | None, sysfs_root: Path) -> str | None:
    """Only AMD's own build of amdgpu has a version; the kernel's has the kernel's."""
    version = sysfs.text(sysfs_root / "module/amdgpu/version") if module == "amdgpu" else None
    return f"{module} {version}" if version else module
