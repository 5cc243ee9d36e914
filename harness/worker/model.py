"""One copy of a network, with its variables, on the current device."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import tensorflow as tf

from harness.models.layers import BatchNorm, Shape
from harness.models.network import INPUT, Network
from harness.worker import ops, seeded
from harness.worker.compat import Tensor


class Model(Protocol):
    """What a training step needs of a network."""

    input_shape: Shape
    label_shape: Shape
    classes: int
    vocabularies: tuple[int, int] | None
    variables: list[Tensor]  # the trainable ones
    decays: list[bool]  # for each of them: whether weight decay applies
    state: list[Tensor]  # the other variables

    def read(self) -> list[Tensor]:
        """What to take gradients of, one for each of `variables`."""

    def logits(self, weights: list[Tensor], inputs: Tensor, run: ops.Pass) -> Tensor:
        """The forward pass. In training it also updates `state`."""

    def penalties(self) -> list[Tensor]:
        """The model's own terms of the loss, after a forward pass."""

    def forward_macs(self) -> int | None:
        """For one example."""


class BuiltIn:
    """A network from `harness.models`, in TensorFlow's own ops."""

    def __init__(self, network: Network, seed: int) -> None:
        self._network = network
        self.input_shape = network.input_shape
        self.label_shape = network.nodes[-1].output[:-1]
        self.classes = network.classes
        self.vocabularies = network.vocabularies
        owned = [(node.name, weight) for node in network.nodes for weight in node.weights]
        self.decays = [weight.decays for _, weight in owned]
        self.variables = [
            tf.Variable(seeded.initial_value(seed, owner, weight), name=f"{owner}/{weight.name}")
            for owner, weight in owned
        ]
        # Every batch norm's moving mean and variance lie in one vector, so that a step updates
        # them all with four kernels in place of hundreds.
        moments = [
            (node.output[-1], start, 1 - node.layer.momentum)
            for node in network.nodes
            if isinstance(node.layer, BatchNorm)
            for start in (0.0, 1.0)
        ]
        self.state = []
        if moments:
            self._moment_sizes, starts, rates = zip(*moments)
            self._moment_rates = np.repeat(np.array(rates, np.float32), self._moment_sizes)
            initial = np.repeat(np.array(starts, np.float32), self._moment_sizes)
            self.state = [tf.Variable(initial, trainable=False, name="moving_moments")]

    def read(self) -> list[Tensor]:
        return [variable.value() for variable in self.variables]

    def logits(self, weights: list[Tensor], inputs: Tensor, run: ops.Pass) -> Tensor:
        if self.state and not run.training:
            run.moving_moments = tf.split(self.state[0], self._moment_sizes)
        remaining = iter(weights)
        outputs = {INPUT: inputs}
        for index, node in enumerate(self._network.nodes):
            with tf.name_scope(node.name):
                own = [next(remaining) for _ in node.weights]
                outputs[index] = ops.apply(node.layer, [outputs[i] for i in node.sources], own, run)
        if self.state and run.training:
            change = (tf.concat(run.batch_moments, 0) - self.state[0]) * self._moment_rates
            self.state[0].assign_add(change, read_value=False)
        return outputs[index]

    def penalties(self) -> list[Tensor]:
        return []

    def forward_macs(self) -> int:
        return self._network.forward_macs_per_image
