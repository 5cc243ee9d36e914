"""Trace real steps and look at their ops. Any stack can run it: python -m tests.worker.graphs."""

import sys
from functools import lru_cache

import tensorflow as tf
from tensorflow.python.framework import kernels

from harness.protocol import Data, Job, Split, Update
from harness.worker import compat
from harness.worker.devices import Devices
from harness.worker.trainer import Trainer


def trainer_of(model, *, precision="fp32", data_format="NHWC", batch_size=2, **more):
    job = Job(model, "cpu", precision, data_format, batch_size, **more)
    return Trainer(job, Devices(["/device:CPU:0"]))


def step_graph(model, **settings):
    return trainer_of(model, **settings).compile_step(()).graph


def operations(graph):
    """Name and type attributes of each op, those inside a conditional too."""
    described = graph.as_graph_def()
    inner = [node for function in described.library.function for node in function.node_def]
    return {
        (node.op, tuple(sorted((k, v.type) for k, v in node.attr.items() if v.type)))
        for node in (*described.node, *inner)
    }


@lru_cache(maxsize=None)  # noqa: UP033 - this file runs on Python 3.8
def has_gpu_kernel(op, types):
    given = dict(types)
    return any(
        kernel.device_type in ("GPU", "DEFAULT")
        and all(given.get(c.name) in c.allowed_values.list.type for c in kernel.constraint)
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )


def without_gpu_kernel(graph):
    """A placeholder is a function's argument, and never runs."""
    return sorted(
        f"{op} {[tf.as_dtype(dtype).name for _, dtype in types]}"
        for op, types in operations(graph)
        if op != "Placeholder" and not has_gpu_kernel(op, types)
    )


def every_variant_of_the_step(precision):
    """Between them: every optimizer, loss scaling, accuracy, real data and validation."""
    for optimizer in ("momentum", "rmsprop", "adam"):
        update = Update(optimizer, gradient_clip=1.0, dynamic_loss_scale=True)
        yield step_graph("mnist_mlp", precision=precision, update=update, report_accuracy=True)
    data = Data("images", "images", Split([], 1))
    trainer = trainer_of("lenet", precision=precision, data_format="NCHW", data=data)
    batch = (tf.zeros([2, 28, 28, 3], tf.uint8), tf.zeros([2], tf.int64))
    yield trainer.compile_step(batch).graph
    yield compat.function(trainer.replicas[0].evaluate).get_concrete_function(batch).graph
    yield step_graph("resnet50", precision=precision, forward_only=True)


# Between them, every kind of layer.
REPRESENTATIVES = ("resnet50", "inception3", "alexnet_lrn", "seq2seq")

if __name__ == "__main__":
    missing = set()
    for precision in sys.argv[1:]:
        graphs = [step_graph(m, precision=precision, data_format="NCHW") for m in REPRESENTATIVES]
        for graph in (*graphs, *every_variant_of_the_step(precision)):
            missing.update(without_gpu_kernel(graph))
    sys.exit(f"No GPU kernel: {sorted(missing)}" if missing else 0)
