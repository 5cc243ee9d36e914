"""Totals of a card's and the host's sensors over spans of time, in constant memory."""

import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass

import psutil

from harness.hardware import host
from harness.hardware.gpu import Gpu, Reading, Sensors

_AVERAGED = ("power_watts", "clock_mhz", "memory_clock_mhz", "utilization_percent")
_FEWEST_SAMPLES = 2
_SHORTEST_COUNTED_SECONDS = 2.0  # NVML's energy counter moves only every 20 to 100 ms


class _Counter:
    """How far a rising counter moved between each `resume` and `pause`; None if it ever failed."""

    def __init__(self) -> None:
        self.total: float | None = None
        self._failed = False
        self._from: float | None = None

    def resume(self, value: float | None) -> None:
        self._from = value

    def pause(self, value: float | None) -> None:
        if self._failed or value is None or self._from is None or value < self._from:
            self.total, self._failed = None, True
        else:
            self.total = (self.total or 0) + value - self._from


@dataclass
class _Integral:
    samples: int = 0
    seconds: float = 0.0
    total: float = 0.0


class CardMeter:
    def __init__(self, gpu: Gpu, sensors: Sensors) -> None:
        self.gpu = gpu
        self.sensors = sensors
        self.max_temperature_celsius: float | None = None
        self.most_other_processes = 0
        self._energy = _Counter()
        self._integrals = {sensor: _Integral() for sensor in _AVERAGED}
        self._sampled_seconds = 0.0
        self._reasons_known_seconds = 0.0
        self._reason_seconds: defaultdict[str, float] = defaultdict(float)

    def resume(self) -> None:
        self._energy.resume(self.sensors.energy_joules())

    def pause(self) -> None:
        self._energy.pause(self.sensors.energy_joules())

    def sample(self, seconds: float) -> Reading:
        """Read the card, and let the reading stand for the `seconds` since the one before."""
        reading = self.sensors.read()
        self._sampled_seconds += seconds
        for sensor, integral in self._integrals.items():
            if (value := getattr(reading, sensor)) is not None:
                integral.samples += 1
                integral.seconds += seconds
                integral.total += value * seconds
        if (celsius := reading.temperature_celsius) is not None:
            self.max_temperature_celsius = max(celsius, self.max_temperature_celsius or celsius)
        if reading.throttle_reasons is not None:
            self._reasons_known_seconds += seconds
            for reason in reading.throttle_reasons:
                self._reason_seconds[reason] += seconds
        return reading

    def count_others(self, own_pids: set[int]) -> None:
        """From inside a container the worker has a number that we do not know, but it is one."""
        pids = self.sensors.compute_pids()
        others = len(pids - own_pids) if pids & own_pids else len(pids) - 1
        self.most_other_processes = max(self.most_other_processes, others)

    def mean(self, sensor: str) -> float | None:
        """Over time. None if the sensor was silent for most of it."""
        integral = self._integrals[sensor]
        if integral.samples < _FEWEST_SAMPLES or integral.seconds < self._sampled_seconds / 2:
            return None
        return integral.total / integral.seconds

    def energy_joules(self, timed_seconds: float) -> float | None:
        if self._energy.total and timed_seconds >= _SHORTEST_COUNTED_SECONDS:
            return self._energy.total
        watts = self.mean("power_watts")
        return None if watts is None else watts * timed_seconds

    def throttle_shares(self) -> dict[str, float] | None:
        """The share of the time for which each reason held the clock down."""
        if not self._reasons_known_seconds:
            return None
        return {
            reason: seconds / self._reasons_known_seconds
            for reason, seconds in sorted(self._reason_seconds.items())
        }


class HostMeter:
    """The worker, with its descendants since --python may be a wrapper script, and its cores."""

    def __init__(self, worker_pid: int) -> None:
        self.cores = host.allowed_cores()
        self._worker_pid = worker_pid
        self._processes: list[psutil.Process] = []
        self._worker, self._supervisor, self._busy = _Counter(), _Counter(), _Counter()

    def resume(self) -> None:
        if not self._processes:
            with contextlib.suppress(psutil.Error, OSError):
                worker = psutil.Process(self._worker_pid)
                self._processes = [worker, *worker.children(recursive=True)]
        for counter, seconds in self._cpu_seconds():
            counter.resume(seconds)

    def pause(self) -> None:
        for counter, seconds in self._cpu_seconds():
            counter.pause(seconds)

    def worker_pids(self) -> set[int]:
        return {process.pid for process in self._processes}

    def memory_bytes(self) -> int | None:
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error, OSError):
                total += process.memory_info().rss
        return total or None

    def worker_cpu_seconds(self) -> float | None:
        return self._worker.total

    def other_cpu_seconds(self) -> float | None:
        """What everything but the worker and this process took of our cores."""
        if self._busy.total is None or self._worker.total is None:
            return None
        return max(0.0, self._busy.total - self._worker.total - (self._supervisor.total or 0))

    def _cpu_seconds(self) -> list[tuple[_Counter, float | None]]:
        return [
            (self._worker, self._worker_seconds()),
            (self._supervisor, time.process_time()),
            (self._busy, self._busy_seconds()),
        ]

    def _worker_seconds(self) -> float | None:
        """A descendant that has ended lives on in its parent's times for children."""
        seconds = []
        for process in self._processes:
            with contextlib.suppress(psutil.Error, OSError):
                own = process.cpu_times()
                seconds.append(own.user + own.system + own.children_user + own.children_system)
        return sum(seconds) if seconds else None

    def _busy_seconds(self) -> float | None:
        """Interrupts are left out, as most are the worker's. Steal is another guest's time."""
        try:
            cores = psutil.cpu_times(percpu=True)
        except (psutil.Error, OSError):
            return None
        return sum(
            core.user + core.nice + core.system + getattr(core, "steal", 0.0)
            for number, core in enumerate(cores)
            if number in self.cores
        )
