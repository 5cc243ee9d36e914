"""VGG (Simonyan and Zisserman 2014), configurations A, D and E of table 1."""

from __future__ import annotations

from .blocks import conv_relu, dense_dropout, logits
from .layers import Flatten, MaxPool
from .network import Network, Recipe


def _vgg(name: str, depths: tuple[int, ...]) -> Network:
    stages = [
        ([conv_relu(width, 3)] * depth, MaxPool(2, stride=2))
        for width, depth in zip((64, 128, 256, 512, 512), depths)
    ]
    head = (Flatten(), dense_dropout(4096), dense_dropout(4096), logits())
    return Network(name, (224, 224, 3), (stages, head), Recipe(batch_size=64, cpu_batch_size=2))


NETWORKS = (
    _vgg("vgg11", (1, 1, 2, 2, 2)),
    _vgg("vgg16", (2, 2, 3, 3, 3)),
    _vgg("vgg19", (2, 2, 4, 4, 4)),
)
