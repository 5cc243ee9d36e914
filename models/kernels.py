"""The distinct kernels of a network, which can be checked or blamed one at a time."""

from __future__ import annotations

from dataclasses import dataclass

from . import layers
from .layers import Layer, Shape, Shapes
from .network import INPUT, Network


@dataclass(frozen=True)
class CrossEntropy(Layer):
    """The loss. It is no part of a network's description, but it is a kernel of every step."""

    def output(self, inputs: Shapes) -> Shape:
        return inputs[0][:-1]


@dataclass(frozen=True)
class Kernel:
    """A layer's forward pass, or its gradients for some of its operands (inputs, then weights)."""

    operation: str
    layer: Layer
    inputs: tuple[Shape, ...]
    gradients: tuple[int, ...] = ()

    def dtype(self, precision: str) -> str:
        """TensorFlow has no FP16 GPU kernel for LRN, and the loss is always FP32."""
        if isinstance(self.layer, (layers.LocalResponseNorm, CrossEntropy)):
            return "float32"
        return DTYPES[precision]

    def reference_dtype(self, precision: str, device: str) -> str:
        """FP32, unless that would be the very kernel under test, or no better than it.

        A CPU's FP32 sum over a whole batch of images can itself be out by FP32's limit.
        """
        sums_the_batch = isinstance(self.layer, (layers.BatchNorm, layers.Bias))
        has_fp64 = not isinstance(self.layer, layers.LocalResponseNorm)
        needs_more = self.dtype(precision) == "float32" and (device == "cpu" or sums_the_batch)
        return "float64" if needs_more and has_fp64 else "float32"

    def shape(self, batch_size: int, data_format: str) -> str:
        """As TensorFlow's own errors print it, with whatever else tells this kernel apart."""
        first = ",".join(map(str, batched(self.inputs[0], batch_size, data_format)))
        layer = self.layer
        if isinstance(layer, layers.Conv):
            height, width = layer.window
            return f"[{first}] {height}x{width}/{layer.stride} {layer.padding} to {layer.filters}"
        if isinstance(layer, layers.Pool):
            return f"[{first}] {layer.size}x{layer.size}/{layer.stride} {layer.padding}"
        if isinstance(layer, (layers.Dense, layers.Concat)):
            return f"[{first}] to {layer.output(self.inputs)[-1]}"
        return f"[{first}]"

    def describe(self, batch_size: int, data_format: str, precision: str) -> str:
        layout = f" {data_format}" if len(self.inputs[0]) == 3 else ""
        shape = self.shape(batch_size, data_format)
        return f"{self.operation} {shape} {self.dtype(precision)}{layout}"


DTYPES = {"fp32": "float32", "tf32": "float32", "fp16": "float16", "bf16": "bfloat16"}

# A layer's forward operation, then its input's gradient, then its weights' if that is separate.
# Layers that only move data, or whose result is random, are left out.
_OPERATIONS: dict[type[Layer], tuple[str, ...]] = {
    layers.Conv: ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    layers.Dense: ("MatMul", "MatMul (input gradient)", "MatMul (weight gradient)"),
    layers.Bias: ("BiasAdd", "BiasAddGrad"),
    layers.BatchNorm: ("FusedBatchNormV3", "FusedBatchNormGradV3"),
    layers.Relu: ("Relu", "ReluGrad"),
    layers.LocalResponseNorm: ("LRN", "LRNGrad"),
    layers.MaxPool: ("MaxPool", "MaxPoolGrad"),
    layers.AveragePool: ("AvgPool", "AvgPoolGrad"),
    layers.SpatialMean: ("Mean", "Mean (gradient)"),
    layers.Add: ("AddV2",),
    layers.Concat: ("ConcatV2",),
    layers.Lstm: ("LSTM", "LSTM (gradient)"),
    CrossEntropy: ("SparseSoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropy (gradient)"),
}


def batched(shape: Shape, batch_size: int, data_format: str) -> Shape:
    """A layer's shape as a tensor has it."""
    if len(shape) == 3 and data_format == "NCHW":
        return (batch_size, shape[2], shape[0], shape[1])
    return (batch_size, *shape)


def kernels_of(network: Network, *, training: bool) -> list[Kernel]:
    """In the order that a step first reaches their layers."""
    found: list[Kernel] = []
    for node in network.nodes:
        found += _passes(node.layer, node.inputs, reads_images=node.sources == (INPUT,))
    found += _passes(CrossEntropy(), (network.nodes[-1].output,), reads_images=False)
    return [kernel for kernel in dict.fromkeys(found) if training or not kernel.gradients]


def _passes(layer: Layer, inputs: tuple[Shape, ...], *, reads_images: bool) -> list[Kernel]:
    operations = _OPERATIONS.get(type(layer), ())
    operands = tuple(range(len(inputs) + len(layer.weights(inputs))))
    gradients = [(), (0,), (1,)] if len(operations) == 3 else [(), operands]
    return [
        Kernel(operation, layer, inputs, wanted)
        for operation, wanted in zip(operations, gradients)
        if not (reads_images and wanted == (0,))  # training takes no gradient of the images
    ]
