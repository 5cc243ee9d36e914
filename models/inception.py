"""GoogLeNet (Szegedy et al. 2014), InceptionV3 (2015) and InceptionV4 (2016).

None has an auxiliary head, as in tf_cnn_benchmarks.
"""

from __future__ import annotations

from .blocks import conv_relu, logits
from .layers import (
    AveragePool,
    BatchNorm,
    Concat,
    Conv,
    Dropout,
    Flatten,
    MaxPool,
    Pool,
    Relu,
    SpatialMean,
)
from .network import Block, Network, Recipe, fork

_ROW3, _COLUMN3, _ROW7, _COLUMN7 = (1, 3), (3, 1), (1, 7), (7, 1)
_AVERAGE = AveragePool(3, stride=1, padding="SAME")
_MAXIMUM = MaxPool(3, stride=1, padding="SAME")
_HALVE = MaxPool(3, stride=2)


def _mixed(*branches: Block) -> Block:
    return (fork(*branches), Concat())


def _conv(filters: int, size: int | tuple[int, int], stride: int = 1, pad: str = "SAME") -> Block:
    norm = BatchNorm(momentum=0.999, epsilon=1e-3, scale=False)
    return (Conv(filters, size, stride, pad), norm, Relu())


def _valid(filters: int, size: int = 3) -> Block:
    return _conv(filters, size, pad="VALID")


def _reduce(filters: int) -> Block:
    return _conv(filters, 3, stride=2, pad="VALID")


def _googlenet() -> Block:
    def module(one: int, to_three: int, three: int, to_five: int, five: int, pooled: int) -> Block:
        return _mixed(
            conv_relu(one, 1),
            (conv_relu(to_three, 1), conv_relu(three, 3)),
            (conv_relu(to_five, 1), conv_relu(five, 5)),
            (_MAXIMUM, conv_relu(pooled, 1)),
        )

    halve = MaxPool(3, stride=2, padding="SAME")
    return (
        (conv_relu(64, 7, stride=2), halve, conv_relu(64, 1), conv_relu(192, 3), halve),
        module(64, 96, 128, 16, 32, 32),
        module(128, 128, 192, 32, 96, 64),
        halve,
        module(192, 96, 208, 16, 48, 64),
        module(160, 112, 224, 24, 64, 64),
        module(128, 128, 256, 24, 64, 64),
        module(112, 144, 288, 32, 64, 64),
        module(256, 160, 320, 32, 128, 128),
        halve,
        module(256, 160, 320, 32, 128, 128),
        module(384, 192, 384, 48, 128, 128),
        (AveragePool(7, stride=1), Flatten(), logits()),
    )


def _inception3() -> Block:
    def grid35(pooled: int) -> Block:
        return _mixed(
            _conv(64, 1),
            (_conv(48, 1), _conv(64, 5)),
            (_conv(64, 1), _conv(96, 3), _conv(96, 3)),
            (_AVERAGE, _conv(pooled, 1)),
        )

    def grid17(width: int) -> Block:
        row, column = _conv(width, _ROW7), _conv(width, _COLUMN7)
        return _mixed(
            _conv(192, 1),
            (_conv(width, 1), row, _conv(192, _COLUMN7)),
            (_conv(width, 1), column, row, column, _conv(192, _ROW7)),
            (_AVERAGE, _conv(192, 1)),
        )

    def grid8(pool: Pool) -> Block:
        both_ways = fork(_conv(384, _ROW3), _conv(384, _COLUMN3))
        return _mixed(
            _conv(320, 1),
            (_conv(384, 1), both_ways),
            (_conv(448, 1), _conv(384, 3), both_ways),
            (pool, _conv(192, 1)),
        )

    return (
        (_reduce(32), _valid(32), _conv(64, 3), _HALVE, _valid(80, 1), _valid(192), _HALVE),
        (grid35(32), grid35(64), grid35(64)),
        _mixed(_reduce(384), (_conv(64, 1), _conv(96, 3), _reduce(96)), _HALVE),
        (grid17(128), grid17(160), grid17(160), grid17(192)),
        _mixed(
            (_conv(192, 1), _reduce(320)),
            (_conv(192, 1), _conv(192, _ROW7), _conv(192, _COLUMN7), _reduce(192)),
            _HALVE,
        ),
        (grid8(_AVERAGE), grid8(_MAXIMUM)),
        (AveragePool(8, stride=1), Flatten(), logits()),
    )


def _inception4() -> Block:
    stem = (
        (_reduce(32), _valid(32), _conv(64, 3)),
        _mixed(_HALVE, _reduce(96)),
        _mixed(
            (_conv(64, 1), _valid(96)),
            (_conv(64, 1), _conv(64, _COLUMN7), _conv(64, _ROW7), _valid(96)),
        ),
        _mixed(_reduce(192), _HALVE),
    )
    grid35 = _mixed(
        (_AVERAGE, _conv(96, 1)),
        _conv(96, 1),
        (_conv(64, 1), _conv(96, 3)),
        (_conv(64, 1), _conv(96, 3), _conv(96, 3)),
    )
    widen = (_conv(224, _ROW7), _conv(256, _COLUMN7))
    grid17 = _mixed(
        (_AVERAGE, _conv(128, 1)),
        _conv(384, 1),
        (_conv(192, 1), widen),
        (_conv(192, 1), _conv(192, _ROW7), _conv(224, _COLUMN7), widen),
    )
    row, column = _conv(256, _ROW3), _conv(256, _COLUMN3)
    grid8 = _mixed(
        (_AVERAGE, _conv(256, 1)),
        _conv(256, 1),
        (_conv(384, 1), fork(row, column)),
        (_conv(384, 1), _conv(448, _ROW3), _conv(512, _COLUMN3), fork(column, row)),
    )
    return (
        stem,
        [grid35] * 4,
        _mixed(_HALVE, _reduce(384), (_conv(192, 1), _conv(224, 3), _reduce(256))),
        [grid17] * 7,
        _mixed(
            _HALVE,
            (_conv(192, 1), _reduce(192)),
            (_conv(256, 1), _conv(256, _ROW7), _conv(320, _COLUMN7), _reduce(320)),
        ),
        [grid8] * 3,
        (SpatialMean(), Dropout(0.2), logits()),
    )


NETWORKS = (
    Network("googlenet", (224, 224, 3), _googlenet(), Recipe(batch_size=32)),
    Network("inception3", (299, 299, 3), _inception3(), Recipe(batch_size=32)),
    Network("inception4", (299, 299, 3), _inception4(), Recipe(batch_size=32, cpu_batch_size=2)),
)
