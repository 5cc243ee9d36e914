"""The weight update: TensorFlow's fused optimizer kernels, weight decay and loss scaling."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from harness.protocol import Update
from harness.worker.compat import Tensor

# What each optimizer keeps for every weight, by its starting value.
_SLOTS = {"sgd": (), "momentum": (0.0,), "rmsprop": (1.0, 0.0), "adam": (0.0, 0.0)}


class Optimizer:
    def __init__(self, update: Update, variables: Sequence[Tensor], decays: Sequence[bool]) -> None:
        self._update = update
        self._variables = variables
        self._decays = decays
        # RMSprop starts its mean square at one in tf_cnn_benchmarks, and at zero in Keras, whose
        # form has no momentum.
        starts = _SLOTS[update.optimizer]
        if update.optimizer == "rmsprop" and not update.rmsprop_momentum:
            starts = (0.0, 0.0)
        self._slots = [
            [tf.Variable(tf.fill(variable.shape, start), trainable=False) for start in starts]
            for variable in variables
        ]
        self._count = tf.Variable(0.0, trainable=False)
        self._good_streak = tf.Variable(0.0, trainable=False)
        self.skipped = tf.Variable(0.0, trainable=False)
        self.loss_scale: Any = update.loss_scale
        if update.dynamic_loss_scale:
            self.loss_scale = tf.Variable(update.loss_scale, trainable=False)

    def apply(self, gradients: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Any]:
        """Update from the gradients of the scaled loss. Returns the ops to wait for."""
        if not self._update.dynamic_loss_scale:
            return self._descend(gradients, weights, self.loss_scale)
        scale = self.loss_scale.value()
        finite = tf.math.is_finite(tf.add_n([tf.reduce_sum(gradient) for gradient in gradients]))
        # At a scale of one an overflow is no longer the scale's doing: let it show as NaN.
        accept = tf.logical_or(finite, scale <= 1)

        def descend() -> Tensor:
            with tf.control_dependencies(self._descend(gradients, weights, scale)):
                return tf.constant(0.0)

        skipped = tf.cond(accept, descend, lambda: tf.constant(1.0))
        streak = (self._good_streak + 1) * (1 - skipped)
        grow = tf.cast(streak >= self._update.double_loss_scale_every, tf.float32)
        return [
            self.skipped.assign_add(skipped, read_value=False),
            self._good_streak.assign(streak * (1 - grow), read_value=False),
            self.loss_scale.assign(scale * (1 + grow - skipped / 2), read_value=False),
        ]

    def _descend(
        self, gradients: Sequence[Tensor], weights: Sequence[Tensor], scale: Any
    ) -> list[Any]:
        update = self._update
        is_scaled = update.dynamic_loss_scale or update.loss_scale != 1
        unscale, decay = 1 / scale, update.weight_decay
        constants = self._constants()
        if is_scaled and update.optimizer == "sgd" and update.gradient_clip is None:
            # The update is linear, so the rate can undo the scale: one kernel less for each weight.
            constants["alpha"] *= unscale
            is_scaled, decay = False, decay * scale
        done = []
        for index, gradient in enumerate(gradients):
            if is_scaled:
                gradient = gradient * unscale
            # Wait until the backward pass has moved on to the layer before. TensorFlow would copy
            # a weight that is updated while still being read, and compute every decay up front.
            # Dynamic scaling has waited for every gradient already.
            awaited = [] if update.dynamic_loss_scale else gradients[max(0, index - 1) : index + 1]
            with tf.control_dependencies(awaited):
                if update.weight_decay and self._decays[index]:
                    gradient = gradient + decay * weights[index]
                if (limit := update.gradient_clip) is not None:
                    gradient = tf.clip_by_value(gradient, -limit, limit)
                variable, slots = self._variables[index], self._slots[index]
                done.append(self._kernel(variable, slots, gradient, constants))
        return done

    def _constants(self) -> dict[str, Tensor]:
        """The kernel's scalar arguments, built once for all weights."""
        update = self._update
        values: dict[str, Any] = {"lr": update.learning_rate}
        if update.optimizer == "sgd":
            values = {"alpha": update.learning_rate}
        elif update.optimizer == "momentum":
            values["momentum"] = update.momentum
        elif update.optimizer == "rmsprop":
            values["rho"] = update.rmsprop_decay
            values["momentum"] = update.rmsprop_momentum
            values["epsilon"] = update.rmsprop_epsilon
        else:
            count = self._count.assign_add(1.0)
            for name, beta in (("beta1", update.adam_beta1), ("beta2", update.adam_beta2)):
                values[name], values[f"{name}_power"] = beta, tf.pow(beta, count)
            values["epsilon"] = update.adam_epsilon
        return {name: tf.convert_to_tensor(value, tf.float32) for name, value in values.items()}

    def _kernel(
        self, variable: Tensor, slots: list[Tensor], gradient: Tensor, constants: dict[str, Tensor]
    ) -> Any:
        kernels, name = tf.raw_ops, self._update.optimizer
        if name == "sgd":
            return kernels.ResourceApplyGradientDescent(
                var=variable.handle, delta=gradient, **constants
            )
        common = {"var": variable.handle, "grad": gradient, **constants}
        if name == "momentum":
            return kernels.ResourceApplyMomentum(accum=slots[0].handle, use_nesterov=True, **common)
        if name == "rmsprop":
            return kernels.ResourceApplyRMSProp(ms=slots[0].handle, mom=slots[1].handle, **common)
        return kernels.ResourceApplyAdam(m=slots[0].handle, v=slots[1].handle, **common)
