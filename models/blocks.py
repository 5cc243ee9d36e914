"""The small blocks that several families share."""

from __future__ import annotations

from .layers import Bias, Conv, Dense, Dropout, Relu
from .network import IMAGENET_CLASSES, Block


def conv_relu(filters: int, size: int, stride: int = 1, padding: str = "SAME") -> Block:
    return (Conv(filters, size, stride, padding), Bias(), Relu())


def dense_relu(units: int) -> Block:
    return (Dense(units), Bias(), Relu())


def dense_dropout(units: int) -> Block:
    return (dense_relu(units), Dropout(0.5))


def logits(classes: int = IMAGENET_CLASSES) -> Block:
    return (Dense(classes, gain=1.0), Bias())
