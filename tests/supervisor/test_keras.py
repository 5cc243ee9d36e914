"""The user's own network."""

import pytest

from tests.helpers import run

NETWORKS = """
import tensorflow as tf
keras = tf.keras

def small(activation="softmax", dtype=None):
    return keras.Sequential([
        keras.Input((8, 8, 3)),
        keras.layers.Conv2D(4, 3, dtype=dtype),
        keras.layers.BatchNormalization(dtype=dtype),
        keras.layers.Dropout(0.1),
        keras.layers.Flatten(),
        keras.layers.Dense(5, activation=activation, dtype=dtype),
    ])

def logits():
    return small(activation=None)

def fixed_type():
    return small(dtype="float32")

def broken():
    return keras.layers.Dense(missing_name)

def not_a_model():
    return 7
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "my nets.py").write_text(NETWORKS)
    return f"--model={tmp_path}/my nets.py"


def test_softmax_and_logits_give_the_same_loss(tmp_path, source):
    (_, softmax), (_, logits) = (run(tmp_path, f"{source}:{name}") for name in ("small", "logits"))
    assert softmax["config"]["model"] == "my nets.py:small"
    assert softmax["steps"]["loss"] == pytest.approx(logits["steps"]["loss"], abs=1e-3)
    flops = softmax["metrics"]["tflops"] * 1e12 / softmax["metrics"]["images_per_sec"]
    assert flops == pytest.approx(6 * (6 * 6 * 4 * 27 + 144 * 5))


def test_fp16_on_two_replicas(tmp_path, source):
    done, record = run(tmp_path, f"{source}:small", "--use_fp16", "--num_gpus=2")
    assert record["status"] == "ok", done.stderr


@pytest.mark.parametrize(
    ("function", "status", "words"),
    [
        ("broken", "error", "line 22: NameError"),
        ("smal", "error", "Did you mean small?"),
        ("not_a_model", "error", "not a Keras model"),
        ("fixed_type", "unsupported_op", "computes in float16"),
    ],
)
def test_what_is_wrong_with_it_is_said(tmp_path, source, function, status, words):
    done, record = run(tmp_path, f"{source}:{function}", "--use_fp16")
    assert record["status"] == status and words in done.stderr


@pytest.mark.slow
def test_a_keras_application(tmp_path):
    flags = ("--num_batches=1", "--loss_type_to_report=base_loss")
    done, record = run(tmp_path, "--model=keras:EfficientNetB0", *flags)
    assert record["status"] == "ok", done.stderr
    assert record["metrics"]["first_loss"] == pytest.approx(6.9, abs=0.5)  # ln(1000)
