"""This machine's replicas, and the compiled functions that drive them together."""

from __future__ import annotations

import math
import secrets
from typing import Any, Sequence

import tensorflow as tf

from harness.models.catalog import NETWORKS
from harness.protocol import Job, Status
from harness.worker import compat
from harness.worker.compat import Tensor
from harness.worker.devices import Devices, pinned
from harness.worker.faults import Fault
from harness.worker.model import BuiltIn, Model
from harness.worker.replica import Batch, Replica, all_reduce

# Replicas apply the same summed gradients, so only the rounding of the comparison may show.
_DRIFT_LIMIT = 1e-5


class Trainer:
    def __init__(self, job: Job, devices: Devices) -> None:
        self.devices = devices
        self._job = job
        self.replica_count = job.local_replicas * max(1, len(job.worker_hosts))
        self.first_rank = job.local_replicas * job.task_index
        self.replicas: list[Replica] = []
        for rank, device in enumerate(devices.names, self.first_rank):
            with tf.device(device):
                self.replicas.append(Replica(job, self._build_model(), rank, self.replica_count))
        self.model = self.replicas[0].model
        self._evaluate = [
            compat.function(pinned(device, replica.evaluate))
            for replica, device in zip(self.replicas, devices.names)
        ]
        self._sum = compat.function(self._sum_graph)

    def _build_model(self) -> Model:
        job = self._job
        if job.model in NETWORKS:
            return BuiltIn(NETWORKS[job.model], job.seed)
        from harness.worker.keras_model import KerasModel

        first: Any = self.replicas[0].model if self.replicas else None
        return KerasModel(job.model, job.precision, job.seed, twin=first)

    def compile_step(self, example: Sequence[Tensor]) -> Any:
        """One graph for the whole step. It takes each replica's inputs and labels, or nothing."""

        def step(*tensors: Tensor) -> list[Tensor]:
            batches = list(zip(tensors[::2], tensors[1::2]))
            return self.devices.each(
                lambda index: self.replicas[index].step(batches[index] if batches else None)
            )

        with tf.device(self.devices.names[0]):
            return compat.function(step).get_concrete_function(*example)

    def evaluate(self, index: int, batch: Batch) -> Any:
        with tf.device(self.devices.names[index]):
            return self._evaluate[index](batch).numpy().astype(float)

    def sum_over_machines(self, values: Sequence[float]) -> list[float]:
        """Every machine must call this at the same point."""
        if len(self._job.worker_hosts) < 2:
            return list(values)
        return list(self._sum(tf.constant(values, tf.float32))[0].numpy().tolist())

    def _sum_graph(self, values: Tensor) -> list[Tensor]:
        return self.devices.each(lambda index: all_reduce([values * float(index == 0)])[0])

    def agree_on_job_id(self) -> str | None:
        """Also proves that every machine has arrived."""
        if len(self._job.worker_hosts) < 2:
            return None
        sums = self.sum_over_machines([float(secrets.randbelow(256)) for _ in range(8)])
        return "".join(f"{int(value) % 256:02x}" for value in sums)

    def verify_weights(self) -> None:
        """A finite loss proves little: the last update, or one replica alone, may have gone bad."""
        for replica, device in zip(self.replicas, self.devices.names):
            with tf.device(device):
                for variable in (*replica.model.variables, *replica.model.state):
                    if not math.isfinite(tf.reduce_sum(variable.value()).numpy()):
                        summary = f"The weights {variable.name} are not finite after the last step."
                        raise Fault(Status.NON_FINITE, summary)
        if self.replica_count > 1:
            drift = compat.function(lambda: self.devices.each(self._drift))()[0].numpy()
            if not drift <= _DRIFT_LIMIT:
                summary = f"The replicas ended with different weights (relative drift {drift:.1e})."
                raise Fault(Status.WRONG_RESULT, summary)

    def _drift(self, index: int) -> Tensor:
        own = [variable.value() for variable in self.replicas[index].model.variables]
        gaps = [
            tf.reduce_max(tf.abs(mine - total / self.replica_count))
            / (tf.reduce_max(tf.abs(mine)) + 1e-12)
            for mine, total in zip(own, all_reduce(own))
        ]
        return all_reduce([tf.reduce_max(tf.stack(gaps)) / self.replica_count])[0]
