"""AlexNet (Krizhevsky et al. 2012) and its descendant OverFeat (Sermanet et al. 2013)."""

from .blocks import conv_relu, dense_dropout, logits
from .layers import Flatten, LocalResponseNorm, MaxPool
from .network import Network, Recipe

_POOL = MaxPool(3, stride=2)
_NORM = LocalResponseNorm(n=5, k=2.0, alpha=1e-4, beta=0.75)
_HEAD = (Flatten(), dense_dropout(4096), dense_dropout(4096))

# The one-tower form that tf_cnn_benchmarks builds, without normalisation.
ALEXNET = Network(
    "alexnet",
    (227, 227, 3),
    (
        (conv_relu(64, 11, stride=4, padding="VALID"), _POOL),
        (conv_relu(192, 5), _POOL),
        (conv_relu(384, 3), conv_relu(384, 3), conv_relu(256, 3), _POOL),
        (_HEAD, logits()),
    ),
    Recipe(batch_size=512, cpu_batch_size=16),
)

# The paper's widths and normalisation, as Chainer's ImageNet example trains them.
ALEXNET_LRN = Network(
    "alexnet_lrn",
    (227, 227, 3),
    (
        (conv_relu(96, 11, stride=4, padding="VALID"), _NORM, _POOL),
        (conv_relu(256, 5), _NORM, _POOL),
        (conv_relu(384, 3), conv_relu(384, 3), conv_relu(256, 3), _POOL),
        (_HEAD, logits(1000)),
    ),
    Recipe(32, cpu_batch_size=32, optimizer="momentum", learning_rate=0.01, weight_decay=0.0),
)

OVERFEAT = Network(
    "overfeat",
    (231, 231, 3),
    (
        (conv_relu(96, 11, stride=4, padding="VALID"), MaxPool(2, stride=2)),
        (conv_relu(256, 5, padding="VALID"), MaxPool(2, stride=2)),
        (conv_relu(512, 3), conv_relu(1024, 3), conv_relu(1024, 3), MaxPool(2, stride=2)),
        (Flatten(), dense_dropout(3072), dense_dropout(4096), logits()),
    ),
    Recipe(batch_size=32),
)

NETWORKS = (ALEXNET, ALEXNET_LRN, OVERFEAT)
