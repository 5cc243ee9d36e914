"""A figure over repeats, and the ratio of two with its interval."""

import math
from dataclasses import dataclass
from enum import Enum

CONFIDENCE = 0.95


class Measure(Enum):
    """What speed is read from, best first. Each value names a field of `Metrics`."""

    RATE = "images_per_sec"
    EPOCH = "seconds_per_epoch"
    WALL = "wall_seconds"


@dataclass(frozen=True)
class Figure:
    measure: Measure
    values: tuple[float, ...]  # one for each repeat
    uncertainty: float | None = None  # of a single run, from its steps

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values)

    @property
    def speed(self) -> float:
        """Higher is faster, whatever the measure."""
        return self.mean if self.measure is Measure.RATE else 1 / self.mean

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation between repeats."""
        if len(self.values) < 2:
            return None
        mean = self.mean
        return math.sqrt(math.fsum((v - mean) ** 2 for v in self.values) / (len(self.values) - 1))

    @property
    def spread(self) -> float | None:
        return self.deviation if len(self.values) > 1 else self.uncertainty


@dataclass(frozen=True)
class Ratio:
    """The speed of `subject` over that of `baseline`: above 1 is faster, for times as well."""

    baseline: Figure
    subject: Figure

    @property
    def value(self) -> float:
        return self.subject.speed / self.baseline.speed

    def interval(self) -> tuple[float, float] | None:
        """Welch's t interval on the logarithm of the ratio; None if neither side was repeated.

        The variance of the logarithm of a mean is its relative variance (the delta method). A side
        with one run is taken to be as noisy as the other.
        """
        sides = (self.baseline, self.subject)
        repeated = [
            ((deviation / side.mean) ** 2, len(side.values))
            for side in sides
            if (deviation := side.deviation) is not None
        ]
        if not repeated:
            return None
        if not any(variance for variance, _ in repeated):
            return self.value, self.value
        total = sum(variance / runs for variance, runs in repeated)
        freedom = total**2 / sum((variance / runs) ** 2 / (runs - 1) for variance, runs in repeated)
        if len(repeated) == 1:
            total += repeated[0][0]
        factor = math.exp(critical_t(freedom) * math.sqrt(total))
        return self.value / factor, self.value * factor

    def is_slower(self, threshold_percent: float) -> bool:
        """By more than the threshold and, where there are repeats, by more than their noise."""
        if self.percent >= -threshold_percent:
            return False
        interval = self.interval()
        return interval is None or interval[1] < 1

    def is_faster(self, threshold_percent: float) -> bool:
        if self.percent <= threshold_percent:
            return False
        interval = self.interval()
        return interval is None or interval[0] > 1

    @property
    def percent(self) -> float:
        """The change in speed, rounded so that 100 to 95 is not beyond a threshold of 5."""
        return round(100 * (self.value - 1), 9)


def critical_t(freedom: float) -> float:
    """Student's two-sided critical value at `CONFIDENCE`, for degrees of freedom from 1 up.

    Importing SciPy's would take longer than all the rest of a comparison. With t = √ν tan θ, the
    density of θ is proportional to cos^(ν-1) θ. Simpson's rule integrates that, and Newton's method
    climbs to the angle that holds `CONFIDENCE`.
    """
    scale = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    scale /= math.sqrt(math.pi)
    weights = (1, *(4, 2) * 31, 4, 1)
    angle, step = 0.0, math.inf
    while step > 1e-9 * angle:
        width = angle / (len(weights) - 1)
        density = [scale * math.cos(i * width) ** (freedom - 1) for i in range(len(weights))]
        held = width / 3 * sum(w * d for w, d in zip(weights, density, strict=True))
        step = (CONFIDENCE - held) / density[-1]
        angle += step
    return math.sqrt(freedom) * math.tan(angle)
