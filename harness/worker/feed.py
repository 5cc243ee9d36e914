"""Real data on its way to the replicas."""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow as tf

from harness.protocol import Data, Job
from harness.worker.compat import Tensor
from harness.worker.inputs import pipeline
from harness.worker.replica import Batch
from harness.worker.trainer import Trainer


class Feed:
    """One input pipeline for each replica, prefetched to its device."""

    def __init__(self, job: Job, data: Data, trainer: Trainer) -> None:
        self._job, self._data, self._trainer = job, data, trainer
        self._iterators = []
        # Built once: TensorFlow never frees the functions that a dataset traces.
        indices = range(len(trainer.replicas) if data.validation else 0)
        self._validation = [self._dataset(index, training=False) for index in indices]
        for index, device in enumerate(trainer.devices.names):
            dataset = self._dataset(index, training=True)
            if not device.endswith("CPU:0"):
                dataset = dataset.apply(tf.data.experimental.prefetch_to_device(device, 2))
            with tf.device(device):
                self._iterators.append(iter(dataset))

    def next(self) -> list[Tensor]:
        """Each replica's inputs and labels in turn."""
        try:
            return [tensor for iterator in self._iterators for tensor in next(iterator)]
        except tf.errors.OpError as error:
            raise pipeline.fault(error, self._data) from error

    def validation(self, index: int) -> Iterator[Batch]:
        """One pass over a replica's share."""
        try:
            with tf.device("/device:CPU:0"):
                iterator = iter(self._validation[index])
            yield from iterator
        except tf.errors.OpError as error:
            raise pipeline.fault(error, self._data) from error

    def _dataset(self, index: int, *, training: bool) -> Any:
        trainer = self._trainer
        with tf.device("/device:CPU:0"):
            return pipeline.batches(
                self._data,
                training=training,
                input_shape=trainer.model.input_shape,
                classes=trainer.model.classes,
                batch_size=self._job.batch_size,
                shard=trainer.first_rank + index,
                shards=trainer.replica_count,
                seed=self._job.seed,
            )
