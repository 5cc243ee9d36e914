"""Networks small enough to measure the machinery around the kernels."""

from .blocks import conv_relu, dense_relu, logits
from .layers import Flatten, MaxPool
from .network import Network, Recipe

# LeCun et al. 1998, at the widths of TensorFlow's MNIST tutorial.
LENET = Network(
    "lenet",
    (28, 28, 3),
    (
        (conv_relu(32, 5), MaxPool(2, stride=2)),
        (conv_relu(64, 5), MaxPool(2, stride=2)),
        (Flatten(), dense_relu(512), logits()),
    ),
    Recipe(batch_size=32, cpu_batch_size=32),
)

# tf_cnn_benchmarks' test of the input path. One unit sums 154,587 pixels, hence the low rate.
TRIVIAL = Network(
    "trivial",
    (227, 227, 3),
    (Flatten(), dense_relu(1), dense_relu(4096), logits()),
    Recipe(batch_size=32, cpu_batch_size=32, learning_rate=1e-5),
)

# Chainer's MNIST example.
MNIST_MLP = Network(
    "mnist_mlp",
    (28, 28, 1),
    (Flatten(), dense_relu(1000), dense_relu(1000), logits(10)),
    Recipe(
        batch_size=100,
        cpu_batch_size=100,
        optimizer="adam",
        learning_rate=0.001,
        weight_decay=0.0,
        examples_per_epoch=60_000,
    ),
)

NETWORKS = (LENET, TRIVIAL, MNIST_MLP)
