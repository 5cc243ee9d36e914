import itertools

import pytest
import tensorflow as tf

from harness.models.catalog import NETWORKS
from harness.models.layers import Layer
from harness.worker import compat, ops
from harness.worker.keras_model import count_macs
from harness.worker.model import BuiltIn
from tests.networks.sizes import SIZES
from tests.worker import graphs

needs_cuda_wheel = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="no GPU kernels")
PRECISIONS = ("fp32", "fp16", "bf16")  # TF32 is FP32's graph


@pytest.mark.parametrize("name", NETWORKS)
def test_the_graph_has_the_size_of_the_description(name):
    network = NETWORKS[name]
    model = BuiltIn(network, seed=1)
    inputs = tf.TensorSpec(
        (1, *network.input_shape), "int64" if network.vocabularies else "float32"
    )
    run = ops.Pass(tf.float32, "NHWC", training=False)
    forward = compat.function(lambda batch: model.logits(model.read(), batch, run))
    macs = count_macs(forward.get_concrete_function(inputs).graph)
    counted = (sum(variable.shape.num_elements() for variable in model.variables), macs)
    assert counted == (network.trainable_parameters, network.forward_macs_per_image)
    assert name not in SIZES or counted == SIZES[name][2:]


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", tf.float16), ("bf16", tf.bfloat16)])
def test_half_precision_is_really_used_with_fp32_weights(precision, dtype):
    trainer = graphs.trainer_of("resnet50", precision=precision)
    found = graphs.operations(trainer.compile_step(()).graph)
    heavy = ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", "MatMul")
    for op in (*heavy, "FusedBatchNormV3", "FusedBatchNormGradV3"):
        assert {dict(types)["T"] for name, types in found if name == op} == {dtype.as_datatype_enum}
    assert {variable.dtype for variable in trainer.model.variables} == {tf.float32}
    assert not any("PyFunc" in name for name, _ in found)


@needs_cuda_wheel
def test_the_registry_test_can_fail():
    half_lrn = compat.function(lambda: tf.nn.lrn(tf.ones([1, 2, 2, 4], tf.float16)))
    assert graphs.without_gpu_kernel(half_lrn.get_concrete_function().graph) == ["LRN ['float16']"]


def test_the_representatives_hold_every_kind_of_layer():
    def kinds(names) -> set[type[Layer]]:
        return {type(node.layer) for name in names for node in NETWORKS[name].nodes}

    assert kinds(graphs.REPRESENTATIVES) == kinds(NETWORKS)


@needs_cuda_wheel
@pytest.mark.parametrize(
    "name",
    [
        name if name in graphs.REPRESENTATIVES else pytest.param(name, marks=pytest.mark.slow)
        for name in NETWORKS
    ],
)
def test_every_op_has_a_gpu_kernel(name):
    for precision, layout in itertools.product(PRECISIONS, ("NHWC", "NCHW")):
        graph = graphs.step_graph(name, precision=precision, data_format=layout)
        assert graphs.without_gpu_kernel(graph) == [], (precision, layout)


@needs_cuda_wheel
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_variant_of_the_step_has_gpu_kernels(precision):
    for graph in graphs.every_variant_of_the_step(precision):
        assert graphs.without_gpu_kernel(graph) == []
