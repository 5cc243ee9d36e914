"""Each vendor's sensors, in our units."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.hardware import nvidia, nvml, pci, sysfs
from harness.hardware.gpu import Gpu, Reading, Sensors

# nvmlClocksEventReason*, without the bits for an idle card and for clocks that someone has set.
_NVML_REASONS = {
    0x04: "power_cap",
    0x08: "hardware_slowdown",
    0x60: "thermal",
    0x80: "power_brake",
}
_NVML_CORE_CLOCK, _NVML_MEMORY_CLOCK, _NVML_DIE_TEMPERATURE = 1, 2, 0
_STARRED_LEVEL = re.compile(r"(\d+)\s*mhz *\*", re.IGNORECASE)
_WORKING_SET_BYTES = 64 << 20  # a ROCm process holds a little memory on cards that it never uses


def open_sensors(gpu: Gpu, sysfs_root: Path) -> Sensors:
    return NvmlSensors(gpu) if gpu.vendor == "nvidia" else AmdgpuSensors(gpu, sysfs_root)


class NvmlSensors:
    def __init__(self, gpu: Gpu) -> None:
        try:
            handles = nvml.handles() if gpu.pci_address else []
        except nvml.Unavailable:
            handles = []
        self._handle = next((h for h in handles if nvidia.address(h) == gpu.pci_address), None)
        self.power_limit_watts = _scaled(self._get("EnforcedPowerLimit"), 1e3)
        self.default_power_limit_watts = _scaled(self._get("PowerManagementDefaultLimit"), 1e3)

    def read(self) -> Reading:
        rates = self._get("UtilizationRates")
        bits = self._get_first(("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"))
        temperature = self._get_first(("Temperature", "TemperatureV"), _NVML_DIE_TEMPERATURE)
        return Reading(
            power_watts=_scaled(self._get("PowerUsage"), 1e3),
            temperature_celsius=_scaled(temperature, 1),
            clock_mhz=_scaled(self._get("ClockInfo", _NVML_CORE_CLOCK), 1),
            memory_clock_mhz=_scaled(self._get("ClockInfo", _NVML_MEMORY_CLOCK), 1),
            utilization_percent=_scaled(rates.gpu, 1) if rates else None,
            throttle_reasons=None
            if bits is None
            else tuple(reason for mask, reason in _NVML_REASONS.items() if bits & mask),
        )

    def energy_joules(self) -> float | None:
        return _scaled(self._get("TotalEnergyConsumption"), 1e3)  # Volta and later

    def compute_pids(self) -> set[int]:
        return {process.pid for process in self._get("ComputeRunningProcesses") or ()}

    def _get(self, name: str, *arguments: int) -> Any:
        return None if self._handle is None else nvml.get(name, self._handle, *arguments)

    def _get_first(self, names: Iterable[str], *arguments: int) -> Any:
        """For a call that NVML has renamed."""
        values = (self._get(name, *arguments) for name in names)
        return next((value for value in values if value is not None), None)


class AmdgpuSensors:
    """The files and units are those of the kernel's Documentation/gpu/amdgpu/thermal.rst."""

    def __init__(self, gpu: Gpu, sysfs_root: Path) -> None:
        self._device = _amdgpu_folder(gpu, sysfs_root)
        self._hwmon = next(iter(sysfs.entries(self._device / "hwmon")), self._device / "hwmon")
        self._processes = sysfs_root / "class/kfd/kfd/proc"
        self._kfd_id = gpu.kfd_id
        self._critical_celsius = [self._read(f"temp{n}_crit", 1e3) for n in (1, 2, 3)]
        self.power_limit_watts = self._read("power1_cap", 1e6) or None
        self.default_power_limit_watts = self._read("power1_cap_default", 1e6) or None

    def read(self) -> Reading:
        # Since Linux 6.6 most cards have only one of the two. No working card draws 0 W.
        power = self._read("power1_average", 1e6) or self._read("power1_input", 1e6) or None
        temperatures = [self._read(f"temp{n}_input", 1e3) for n in (1, 2, 3)]
        return Reading(
            power_watts=power,
            temperature_celsius=next(filter(None, temperatures), None),  # an MI300 has no edge
            clock_mhz=self._clock_mhz("freq1_input", "pp_dpm_sclk"),
            memory_clock_mhz=self._clock_mhz("freq2_input", "pp_dpm_mclk"),
            utilization_percent=_scaled(sysfs.number(self._device / "gpu_busy_percent"), 1),
            throttle_reasons=self._limits_reached(power, temperatures),
        )

    def energy_joules(self) -> float | None:
        return None

    def compute_pids(self) -> set[int]:
        return {
            int(process.name)
            for process in sysfs.entries(self._processes)
            if process.name.isdecimal()
            and (sysfs.number(process / f"vram_{self._kfd_id}") or 0) >= _WORKING_SET_BYTES
        }

    def _read(self, name: str, per_unit: float) -> float | None:
        return _scaled(sysfs.number(self._hwmon / name), per_unit)

    def _clock_mhz(self, sensor: str, levels: str) -> float | None:
        """Old kernels have only the list of levels, with a star on the one in use."""
        if (clock := self._read(sensor, 1e6)) is not None:
            return clock
        starred = _STARRED_LEVEL.search(sysfs.text(self._device / levels) or "")
        return float(starred[1]) if starred else None

    def _limits_reached(
        self, power: float | None, temperatures: list[float | None]
    ) -> tuple[str, ...] | None:
        """amdgpu names no reason in text, so hold the readings against the limits that it gives."""
        pairs = zip(temperatures, self._critical_celsius, strict=True)
        margins = [critical - now for now, critical in pairs if now and critical]
        reached = {}
        if power and self.power_limit_watts:
            reached["power_cap"] = power >= 0.97 * self.power_limit_watts
        if margins:
            reached["thermal"] = min(margins) <= 1
        return tuple(reason for reason in reached if reached[reason]) if reached else None


def _amdgpu_folder(gpu: Gpu, sysfs_root: Path) -> Path:
    """The one folder that sysfs has three ways to. A copied tree may hold the sensors in any."""
    cards = pci.drm_folders(sysfs_root)
    ways = [
        sysfs_root / f"bus/pci/devices/{gpu.pci_address}",
        sysfs_root / f"class/drm/renderD{gpu.render_minor}/device",
        *(card for card in cards if gpu.pci_address and pci.address_of(card) == gpu.pci_address),
    ]
    return next((way for way in ways if sysfs.exists(way / "hwmon")), ways[0])


def _scaled(value: int | None, per_unit: float) -> float | None:
    return None if value is None or value < 0 else value / per_unit
