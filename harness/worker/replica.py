"""One replica's share of a step: its batch, the forward and backward pass, and the update."""

from __future__ import annotations

from typing import Any, Tuple

import numpy as np
import tensorflow as tf

from harness.models.kernels import DTYPES
from harness.protocol import Job
from harness.worker import compat, ops, seeded
from harness.worker.compat import Tensor
from harness.worker.model import Model
from harness.worker.optimizer import Optimizer

Batch = Tuple[Tensor, Tensor]  # inputs and labels; a label of -1 counts for nothing

# Labels differ every step. They come from a table on the device because TensorFlow's random
# numbers are not the same on every stack.
_LABEL_ROWS = 1009


class Replica:
    """Built under its device. `rank` is its place among all `count` replicas of the job."""

    def __init__(self, job: Job, model: Model, rank: int, count: int) -> None:
        self.model = model
        self._job = job
        self._count = count
        self._dtype = tf.as_dtype(DTYPES[job.precision])
        self._seed = tf.Variable([job.seed + (rank << 32), 0], dtype=tf.int64, trainable=False)
        self.wants_to_stop = tf.Variable(0.0, trainable=False)
        trained = [] if job.forward_only else model.variables
        self.optimizer = Optimizer(job.update, trained, model.decays)
        if job.data is None:
            inputs, labels = _synthetic(job, model, rank)
            self._inputs = tf.Variable(self._prepare(tf.constant(inputs)), trainable=False)
            self._labels = tf.Variable(labels, trainable=False)
            self._label_row = tf.Variable(0.0, trainable=False)

    def step(self, batch: Batch | None) -> Tensor:
        """Loss, top-1 and top-5 accuracy, and whether any replica wants to stop.

        The result is ready only once the weights are updated, so fetching it stops the clock.
        """
        if self._job.xla_compile and self._count == 1:
            return compat.function(self._step, xla=True)(batch)
        return self._step(batch)

    def _step(self, batch: Batch | None) -> Tensor:
        job = self._job
        if job.xla_compile and self._count > 1:  # XLA cannot hold the all-reduce
            figures, gradients = compat.function(self._learn, xla=True)(batch, None)
            weights = self.model.read()
        else:
            weights = self.model.read()
            figures, gradients = self._learn(batch, weights)
        if self._count > 1:
            figures, *gradients = all_reduce([figures / self._count, *gradients])
        done = [] if job.forward_only else self.optimizer.apply(gradients, weights)
        with tf.control_dependencies(done):
            return tf.identity(figures)

    def _learn(
        self, batch: Batch | None, weights: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        job, model = self._job, self.model
        weights = weights or model.read()
        seed = self._seed.assign_add(tf.constant([0, 1], tf.int64))
        if batch is None:
            inputs = self._inputs.value()
            labels = self._next_labels()
        else:
            inputs, labels = self._prepare(batch[0]), batch[1]
        run = ops.Pass(self._dtype, job.data_format, not job.forward_only, dropout_seed=seed)
        logits = tf.cast(model.logits(weights, inputs, run), tf.float32)
        shares = _shares(labels)
        shares /= tf.maximum(tf.reduce_sum(shares), 1.0)
        loss = reported = tf.reduce_sum(_losses(logits, labels) * shares)
        gradients = []
        if not job.forward_only:
            loss = tf.add_n([loss, *model.penalties()])
            gradients = _gradients(loss * (self.optimizer.loss_scale / self._count), weights)
            if job.report_total_loss:
                reported = loss + self._decay_loss(weights)
        top_1 = top_5 = tf.constant(0.0)
        if job.report_accuracy or job.steps_per_epoch:
            top_1 = tf.reduce_sum(_hits(logits, labels) * shares)
        if job.report_accuracy:
            flat = tf.reshape(logits, [-1, model.classes])
            near = tf.math.in_top_k(tf.maximum(tf.reshape(labels, [-1]), 0), flat, 5)
            top_5 = tf.reduce_sum(tf.cast(near, tf.float32) * tf.reshape(shares, [-1]))
        return tf.stack([reported, top_1, top_5, self.wants_to_stop.value()]), gradients

    def _next_labels(self) -> Tensor:
        """In floating point, because old releases have few integer kernels for a GPU."""
        row = self._label_row + 1
        row = self._label_row.assign(row * tf.cast(row < _LABEL_ROWS, tf.float32))
        return tf.cast(tf.gather(self._labels.value(), tf.cast(row, tf.int64)), tf.int64)

    def evaluate(self, batch: Batch) -> Tensor:
        """In inference mode: the sum of losses, the number right and the number counted."""
        inputs, labels = self._prepare(batch[0]), batch[1]
        run = ops.Pass(self._dtype, self._job.data_format, training=False)
        logits = tf.cast(self.model.logits(self.model.read(), inputs, run), tf.float32)
        shares = _shares(labels)
        parts = (_losses(logits, labels) * shares, _hits(logits, labels) * shares, shares)
        return tf.stack([tf.reduce_sum(part) for part in parts])

    def _decay_loss(self, weights: list[Tensor]) -> Any:
        decay = self._job.update.weight_decay
        decayed = [weight for weight, decays in zip(weights, self.model.decays) if decays]
        return decay * tf.add_n(list(map(tf.nn.l2_loss, decayed))) if decay and decayed else 0.0

    def _prepare(self, inputs: Tensor) -> Tensor:
        """Into the step's type and layout; pixels to about unit variance."""
        if self.model.vocabularies:
            return inputs
        if inputs.dtype == tf.uint8:
            inputs = (tf.cast(inputs, tf.float32) - 127.5) * (1 / 64)
        inputs = tf.cast(inputs, self._dtype)
        return tf.transpose(inputs, [0, 3, 1, 2]) if self._job.data_format == "NCHW" else inputs


def all_reduce(tensors: list[Tensor]) -> list[Tensor]:
    """Sums over every replica of the job."""
    context = tf.distribute.get_replica_context()
    placed = [tf.identity(tensor) for tensor in tensors]  # a variable's value names no device
    return list(context.all_reduce(tf.distribute.ReduceOp.SUM, placed))


def _synthetic(job: Job, model: Model, rank: int) -> tuple[seeded.Array, seeded.Array]:
    """Each example depends on its place in the global batch, however that is split."""
    inputs, labels = [], []
    for example in range(rank * job.batch_size, (rank + 1) * job.batch_size):
        stream, shape = f"input{example}", model.input_shape
        if model.vocabularies:
            inputs.append(seeded.integers(job.seed, stream, shape, min(model.vocabularies)))
        else:
            inputs.append(seeded.noise(job.seed, stream, shape))
        rows = (_LABEL_ROWS, *model.label_shape)
        labels.append(seeded.integers(job.seed, f"label{example}", rows, model.classes))
    return np.stack(inputs), np.stack(labels, axis=1).astype(np.float32)


def _shares(labels: Tensor) -> Tensor:
    return tf.cast(labels >= 0, tf.float32)


def _losses(logits: Tensor, labels: Tensor) -> Tensor:
    return ops.cross_entropy(logits, tf.maximum(labels, 0))


def _hits(logits: Tensor, labels: Tensor) -> Tensor:
    return tf.cast(tf.equal(tf.argmax(logits, -1), labels), tf.float32)


def _gradients(loss: Tensor, weights: list[Tensor]) -> list[Tensor]:
    gradients = tf.gradients(loss, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in gradients]  # an embedding's is sparse
