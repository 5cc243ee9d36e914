"""What the cards and the host do during the timed steps. docs/telemetry.md has the rules."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.hardware.gpu import Gpu, Reading
from harness.hardware.meters import CardMeter, HostMeter
from harness.hardware.sensors import open_sensors
from harness.results.record import CardTelemetry, Caveat, Telemetry
from harness.supervisor import conditions

MOST_TRACE_POINTS = 600
_BRISK_SECONDS = 10  # a short run needs its samples sooner
_BRISK_READINGS_PER_SECOND = 8  # of all cards together
_SHORTEST_INTERVAL_SECONDS, _INTERVAL_SECONDS = 0.25, 1.0
_CENSUS_INTERVAL_SECONDS = 5.0  # listing a card's processes is the slowest question


@dataclass(frozen=True)
class _Point:
    seconds: float
    readings: tuple[Reading, ...]
    host_memory_bytes: int | None


class Sampler:
    """Driven by the supervisor's loop: `start`, `poll` often, `stop`, and again after a pause.

    Nothing is sampled at `start` or `stop` themselves, when the card may be between two jobs.
    """

    def __init__(
        self,
        gpus: Sequence[Gpu],
        worker_pid: int,
        sysfs_root: Path,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._cards = [CardMeter(gpu, open_sensors(gpu, sysfs_root)) for gpu in gpus]
        self._host = HostMeter(worker_pid)
        self._brisk_interval = min(
            max(len(gpus) / _BRISK_READINGS_PER_SECOND, _SHORTEST_INTERVAL_SECONDS),
            _INTERVAL_SECONDS,
        )
        self._resumed_at: float | None = None
        self._stopped_seconds = 0.0  # this and the next two count timed seconds, without pauses
        self._sampled_seconds = 0.0
        self._census_seconds = 0.0
        self._samples = 0
        self._stride = 1
        self._trace: list[_Point] = []

    def start(self) -> None:
        if self._resumed_at is None:
            self._host.resume()
            for card in self._cards:
                card.resume()
            self._resumed_at = self._clock()

    def poll(self) -> None:
        if self._resumed_at is not None:
            seconds = self._stopped_seconds + self._clock() - self._resumed_at
            interval = self._brisk_interval if seconds < _BRISK_SECONDS else _INTERVAL_SECONDS
            if seconds - self._sampled_seconds >= interval:
                self._sample(seconds)

    def stop(self) -> None:
        if self._resumed_at is not None:
            self._stopped_seconds += self._clock() - self._resumed_at
            self._resumed_at = None
            for card in self._cards:
                card.pause()
            self._host.pause()

    def result(self) -> Telemetry:
        self.stop()
        return Telemetry(
            sample_seconds=tuple(round(point.seconds, 2) for point in self._trace),
            cards=tuple(self._card_result(place) for place in range(len(self._cards))),
            host_cpu_seconds=_rounded(self._host.worker_cpu_seconds()),
            other_cpu_seconds=_rounded(self._host.other_cpu_seconds()),
            host_memory_bytes=tuple(point.host_memory_bytes for point in self._trace),
        )

    def caveats(self) -> list[Caveat]:
        result = self.result()
        found = [
            conditions.contended_cpu(
                result.other_cpu_seconds,
                self._stopped_seconds,
                len(self._host.cores),
                on_gpu=bool(self._cards),
            )
        ]
        for meter, card in zip(self._cards, result.cards, strict=True):
            found += [conditions.throttled(meter, card), conditions.contended_card(meter)]
        return [caveat for caveat in found if caveat]

    def _sample(self, seconds: float) -> None:
        readings = tuple(card.sample(seconds - self._sampled_seconds) for card in self._cards)
        self._sampled_seconds = seconds
        if seconds >= self._census_seconds:
            self._census_seconds = seconds + _CENSUS_INTERVAL_SECONDS
            for card in self._cards:
                card.count_others(self._host.worker_pids())
        if self._samples % self._stride == 0:
            self._trace.append(_Point(seconds, readings, self._host.memory_bytes()))
        self._samples += 1
        if len(self._trace) > MOST_TRACE_POINTS:
            del self._trace[1::2]
            self._stride *= 2

    def _card_result(self, place: int) -> CardTelemetry:
        card = self._cards[place]

        def trace(sensor: str) -> tuple[float | None, ...]:
            return tuple(_rounded(getattr(point.readings[place], sensor)) for point in self._trace)

        return CardTelemetry(
            pci_address=card.gpu.pci_address,
            mean_power_watts=_rounded(card.mean("power_watts")),
            power_limit_watts=card.sensors.power_limit_watts,
            energy_joules=_rounded(card.energy_joules(self._stopped_seconds)),
            max_temperature_celsius=card.max_temperature_celsius,
            mean_clock_mhz=_rounded(card.mean("clock_mhz")),
            mean_memory_clock_mhz=_rounded(card.mean("memory_clock_mhz")),
            mean_utilization_percent=_rounded(card.mean("utilization_percent")),
            throttle_reasons=None if (shares := card.throttle_shares()) is None else tuple(shares),
            power_watts=trace("power_watts"),
            temperature_celsius=trace("temperature_celsius"),
            clock_mhz=trace("clock_mhz"),
            utilization_percent=trace("utilization_percent"),
        )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)
