"""Run kernels alone, at their real shape and batch, and measure their distance from a reference.

The reference runs in NHWC on the CPU, from the same rounded inputs.
"""

from __future__ import annotations

import gc
import math
from typing import Any

import numpy as np
import tensorflow as tf

from harness.models import layers
from harness.models.catalog import NETWORKS
from harness.models.kernels import Kernel, kernels_of
from harness.protocol import Job, KernelChecked, KernelStarted, Phase, Placed
from harness.worker import compat, ops, seeded
from harness.worker.channel import Channel
from harness.worker.compat import Tensor
from harness.worker.devices import kind_of, open_devices, pinned
from harness.worker.seeded import Array

_CPU = "/device:CPU:0"


def run(job: Job, channel: Channel) -> None:
    device = open_devices(job, channel).names[0]
    with tf.device(device):
        kind = kind_of([tf.Variable(0.0)], job.device)
    channel.send(Placed(kind, compat.pci_addresses() if kind == "gpu" else [], {}))
    channel.enter(Phase.CHECK)
    gc.freeze()
    gc.enable()
    kernels = kernels_of(NETWORKS[job.model], training=not job.forward_only)
    for index in job.check_kernels or ():
        channel.send(KernelStarted(index))
        channel.send(KernelChecked(index, *_errors(kernels[index], job, device)))


def _errors(kernel: Kernel, job: Job, device: str) -> tuple[float, float]:
    dtype = tf.as_dtype(kernel.dtype(job.precision))
    with tf.device(_CPU):
        operands = [tf.cast(tf.cast(value, dtype), tf.float32) for value in _operands(kernel, job)]
    exact = tf.as_dtype(kernel.reference_dtype(job.precision, job.device))
    results = _evaluate(kernel, operands, device, dtype, job.data_format)
    references = _evaluate(kernel, operands, _CPU, exact, "NHWC")
    distances = np.array(list(map(_distance, results, references)))
    relative, largest = distances.max(axis=0).tolist()  # NumPy's maximum keeps a NaN
    return relative, largest


def _distance(result: Array, reference: Array) -> tuple[float, float]:
    if result.shape != reference.shape:
        return math.inf, math.inf
    difference = result - reference
    scale = _root_mean_square(reference) or 1.0
    return _root_mean_square(difference) / scale, float(np.abs(difference).max()) / scale


def _root_mean_square(values: Array) -> float:
    return math.sqrt(np.square(values).mean(dtype=np.float64))


def _operands(kernel: Kernel, job: Job) -> list[Array]:
    """Inputs, weights, and for a gradient the one that flows in from above. All in NHWC."""
    layer, batch, seed = kernel.layer, job.batch_size, job.seed
    values = [
        seeded.noise(seed, f"input{index}", (batch, *shape))
        for index, shape in enumerate(kernel.inputs)
    ]
    if isinstance(layer, layers.MaxPool):
        values = [_without_ties(values[0], layer.size)]
    for weight in layer.weights(kernel.inputs):
        noise = seeded.noise(seed, weight.name, weight.shape, weight.deviation or 0.25)
        values.append(noise + np.float32(weight.mean))
    if kernel.gradients:
        values.append(seeded.noise(seed, "upstream", (batch, *layer.output(kernel.inputs))))
    return values


def _without_ties(images: Array, size: int) -> Array:
    """Small integers, distinct in every window: kernels may break a tie either way."""
    rows, columns = np.indices(images.shape[1:3]) % size
    return np.round(3 * images) * size**2 + (rows * size + columns)[..., None].astype(np.float32)


def _evaluate(
    kernel: Kernel, operands: list[Tensor], device: str, dtype: tf.DType, data_format: str
) -> list[Array]:
    """The kernel's outputs, or its gradients, on the host in NHWC."""
    count = len(kernel.inputs)
    weights = range(count, count + len(kernel.layer.weights(kernel.inputs)))

    def is_transposed(tensor: Tensor, position: int) -> bool:
        return data_format == "NCHW" and tensor.shape.rank == 4 and position not in weights

    def graph(*tensors: Tensor) -> Any:
        run = ops.Pass(dtype, data_format)
        arguments = (kernel.layer, tensors[:count], [tensors[i] for i in weights], run)
        is_unfused = dtype == tf.float64 and isinstance(kernel.layer, layers.BatchNorm)
        output = (_unfused_batch_norm if is_unfused else ops.apply)(*arguments)
        if not kernel.gradients:
            return [output]
        return tf.gradients(output, [tensors[i] for i in kernel.gradients], tensors[-1])

    with tf.device(_CPU):
        laid_out = [
            tf.transpose(tensor, [0, 3, 1, 2]) if is_transposed(tensor, position) else tensor
            for position, tensor in enumerate(operands)
        ]
        typed = [t if i in weights else tf.cast(t, dtype) for i, t in enumerate(laid_out)]
    with tf.device(device):
        outputs = compat.function(pinned(device, graph))(*typed)
    arrays = [output.numpy().astype(np.float32, copy=False) for output in outputs]
    return [
        array.transpose(0, 2, 3, 1) if is_transposed(output, position) else array
        for array, output, position in zip(arrays, outputs, kernel.gradients or (0,))
    ]


def _unfused_batch_norm(
    layer: Any, inputs: ops.Tensors, weights: ops.Tensors, run: ops.Pass
) -> Tensor:
    """The fused kernel has no FP64 form."""
    offset, scale = run.cast(weights[0]), run.cast(weights[1]) if layer.scale else None
    mean, variance = tf.nn.moments(inputs[0], [0, 1, 2])
    return tf.nn.batch_normalization(inputs[0], mean, variance, offset, scale, layer.epsilon)
