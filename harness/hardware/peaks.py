"""The most arithmetic that a card can do, by its data sheet."""

import re

from harness.hardware import tables
from harness.hardware.gpu import Gpu

_BRANDS = re.compile(r"^((nvidia|amd|geforce|tesla|radeon|instinct)\s+)+")


def peak_tflops(gpu: Gpu, precision: str) -> float | None:
    """Dense TFLOP/s. None for an unknown card, a part of a card, or a type that it lacks."""
    name = _BRANDS.sub("", gpu.name.lower())
    for row in tables.rows("peaks.csv"):
        if row["arch"] == gpu.arch and re.fullmatch(row["name"], name, re.IGNORECASE):
            return float(row[precision]) if row.get(precision) and not gpu.partitioned else None
    return None
