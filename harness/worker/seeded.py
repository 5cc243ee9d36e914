"""Numbers that depend on the seed alone, not on the device, TensorFlow or NumPy.

NumPy promises a bit generator's raw stream across releases, and nothing built on it.
"""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np

from harness.models.layers import Shape, Weight

Array = Any  # NumPy 1.18 has no generic array type

_INT16_DEVIATION = 2**16 / math.sqrt(12)


def _bits(seed: int, stream: str, shape: Shape) -> Array:
    count = math.prod(shape)
    words = np.random.PCG64([seed, zlib.crc32(stream.encode())]).random_raw(-(-count // 4))
    return words.view("<i2")[:count].reshape(shape)


def noise(seed: int, stream: str, shape: Shape, deviation: float = 1.0) -> Array:
    """Uniform, with mean zero."""
    values = _bits(seed, stream, shape).astype(np.float32)
    values *= np.float32(deviation / _INT16_DEVIATION)
    return values


def integers(seed: int, stream: str, shape: Shape, below: int) -> Array:
    return _bits(seed, stream, (*shape, 2)).view("<u4")[..., 0].astype(np.int64) % below


def initial_value(seed: int, owner: str, weight: Weight) -> Array:
    if weight.deviation:
        return noise(seed, f"{owner}/{weight.name}", weight.shape, weight.deviation)
    return np.full(weight.shape, weight.mean, np.float32)
