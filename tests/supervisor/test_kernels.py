"""`check` and the search for a kernel, on stacks that are broken from outside."""

import itertools
import subprocess
import sys
from dataclasses import replace

import pytest
import tensorflow as tf

from harness.models.catalog import MAIN_NETWORKS, NETWORKS
from harness.models.kernels import kernels_of
from harness.models.layers import Lstm
from harness.protocol import Job
from harness.supervisor import repro
from harness.supervisor.kernel_check import KernelResult
from harness.worker import check as worker_check
from tests import patched
from tests.helpers import harness, run
from tests.patched import on_lenets_second_convolution, patched_python

SECOND_CONVOLUTION = "[4,14,14,32] 5x5/1 SAME to 64"


def check(folder, *flags):
    done = harness("check", "--device=cpu", "--batch_size=4", f"--output_dir={folder}", *flags)
    rows = [line for line in done.stdout.splitlines() if " [" in line and ":" not in line]
    return done, [row for row in rows if not row.endswith(" ok")], len(rows)


def exit_code(python, script):
    return subprocess.run([python, script], capture_output=True, timeout=120).returncode


def test_a_run_names_the_kernel_and_its_repro_tells_two_stacks_apart(tmp_path):
    python = patched_python(tmp_path / "stack", patched.ABORTS_ON_FP16_BATCH_NORM)
    flags = ("--model=resnet50", "--use_fp16", "--batch_size=1", f"--python={python}")
    done, record = run(tmp_path, *flags)
    assert (record["status"], record["failure"]["signal"]) == ("crash", "SIGABRT")
    assert record["failure"]["kernel"] == "FusedBatchNormV3 [1,28,28,512] float16 NHWC"
    [script] = tmp_path.glob("*/repro.py")
    assert str(script) in done.stderr
    assert len(script.read_text().splitlines()) < 30
    assert exit_code(python, script) != 0 == exit_code(sys.executable, script)


@pytest.mark.parametrize(
    ("result", "precision", "status"),
    [
        ("[outputs[0] * 1.05]", "fp16", "wrong_result"),
        ("[outputs[0] * 1.001]", "fp32", "wrong_result"),
        ("[outputs[0] * float('nan')]", "fp16", "wrong_result"),
        ("when_run(lambda: time.sleep(600), outputs)", "fp16", "hang"),
    ],
)
def test_check_finds_the_one_bad_kernel_and_goes_on(tmp_path, result, precision, status):
    source = on_lenets_second_convolution(result, precision.replace("fp", "float"))
    python = patched_python(tmp_path / "stack", source)
    flags = ("--model=lenet", f"--precision={precision}", f"--python={python}", "--step_timeout=5")
    done, bad, count = check(tmp_path, *flags)
    assert done.returncode == 1
    assert bad[0].split()[0] == "Conv2D"  # its gradients, which are derived from it, may follow
    assert all(SECOND_CONVOLUTION in row and row.endswith(status) for row in bad)
    assert count >= len(kernels_of(NETWORKS["lenet"], training=True)) - 2
    assert exit_code(python, next(tmp_path.glob("*/repro.py"))) == 1


def test_one_zeroed_tile_hides_in_the_norm_but_is_found(tmp_path):
    tile = "tf.pad(tf.ones([1, 1, 1, 2], 'float16'), [[0, 3], [5, 8], [5, 8], [0, 62]])"
    source = on_lenets_second_convolution(f"[outputs[0] * (1 - {tile})]")
    python = patched_python(tmp_path / "stack", source)
    _, [bad], _ = check(tmp_path, "--model=lenet", "--use_fp16", f"--python={python}")
    *_, relative, largest, status = bad.split()
    assert float(relative) < 1e-2 and float(largest) > 0.1 and status == "wrong_result"


def test_check_before_a_run_turns_a_fast_wrong_answer_into_a_failure(tmp_path):
    source = on_lenets_second_convolution("[outputs[0] * 0.5]")
    flags = ("--use_fp16", "--num_batches=1", f"--python={patched_python(tmp_path / 's', source)}")
    _, unchecked = run(tmp_path, *flags)
    assert (unchecked["status"], unchecked["checked"]) == ("ok", False)
    done, checked = run(tmp_path, *flags, "--check")
    assert (done.returncode, checked["status"], checked["checked"]) == (1, "wrong_result", True)
    assert SECOND_CONVOLUTION in checked["failure"]["kernel"]
    _, healthy = run(tmp_path, "--check", "--num_batches=1")
    assert (healthy["status"], healthy["checked"]) == ("ok", True)


@pytest.mark.slow
def test_a_failure_under_xla_alone_is_reported_as_that(tmp_path):
    source = """
    def on_import():
        tf.config.optimizer.set_jit = lambda enabled: enabled and flags.append("xla")
    flags = []
    def patch(op, outputs):
        return when_run(os.abort, outputs) if flags and op.type == "Conv2D" else outputs
    """
    _, record = run(tmp_path, "--xla", f"--python={patched_python(tmp_path / 'stack', source)}")
    assert (record["status"], record["failure"]["kernel"]) == ("crash", None)
    assert "only under XLA" in record["failure"]["kernel_search"]


def test_the_search_keeps_to_its_time_limit(tmp_path):
    _, record = run(tmp_path, "--init_learning_rate=1e9", "--kernel_search_timeout=0.1")
    assert record["status"] == "non_finite"
    assert "in 0.1 s" in record["failure"]["kernel_search"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "precision"),
    [
        *itertools.product([*MAIN_NETWORKS, "alexnet_lrn", "seq2seq"], ["fp32", "fp16"]),
        ("resnet50", "bf16"),
        ("inception3", "bf16"),
    ],
)
def test_a_healthy_stack_passes(tmp_path, model, precision):
    done, bad, _ = check(tmp_path, f"--model={model}", f"--precision={precision}", "--batch_size=2")
    print(done.stdout)  # `pytest -rP` shows the errors of a healthy CPU
    assert (done.returncode, bad) == (0, [])


def smallest_of_each_operation():
    kernels = [
        k
        for name in ("inception3", "resnet50", "alexnet_lrn", "seq2seq")
        for k in kernels_of(NETWORKS[name], training=True)
    ]
    short_lstm = {"layer": Lstm(8), "inputs": ((3, 4), (2, 8)), "gradients": (0, 1, 2, 3, 4)}
    last = {kernel.operation: kernel for kernel in kernels}
    last["LSTM (gradient)"] = replace(last["LSTM (gradient)"], **short_lstm)
    return list(last.values())


@pytest.mark.parametrize("kernel", smallest_of_each_operation(), ids=lambda k: k.operation)
def test_a_repro_builds_the_op_that_check_runs_and_passes_here(kernel, monkeypatch, capsys):
    built = []
    real = tf.Graph._create_op_internal

    def spy(graph, op_type, *arguments, **options):
        built.append(op := real(graph, op_type, *arguments, **options))
        return op

    def heavy_ops():
        words = ("Conv", "Norm", "Pool", "LRN", "Relu", "Bias", "Softmax", "Mean", "ConcatV2")
        ops = [op for op in built if any(word in op.type for word in words)]
        found = {(op.type, op.outputs[0].dtype, str(op.outputs[0].shape)) for op in ops}
        built.clear()
        return {entry for entry in found if entry[1] == tf.as_dtype(kernel.dtype("fp16"))}

    monkeypatch.setattr(tf.Graph, "_create_op_internal", spy)
    monkeypatch.setattr("faulthandler.dump_traceback_later", lambda *_, **__: None)
    monkeypatch.setattr(tf.config, "set_soft_device_placement", lambda _: None)
    job = Job("resnet50", "cpu", "fp16", "NHWC", batch_size=1)
    worker_check._errors(kernel, job, "/device:CPU:0")
    in_check = heavy_ops()
    exec(repro.script(KernelResult(kernel, job), {}, None), {})
    assert heavy_ops() == in_check or "LSTM" in kernel.operation
    assert "relative error" in capsys.readouterr().out
    exec(repro.script(KernelResult(kernel, replace(job, precision="fp32")), {}, None), {})


def test_check_never_lets_the_cpu_stand_in_for_the_device(monkeypatch):
    built = []
    real = worker_check.ops.apply
    monkeypatch.setattr(worker_check.ops, "apply", lambda *a: built.append(real(*a)) or built[-1])
    kernel = kernels_of(NETWORKS["lenet"], training=True)[0]
    worker_check._errors(kernel, Job("lenet", "cpu", "fp16", "NHWC", 2), "/device:CPU:0")
    assert [output.op.device for output in built] == ["/device:CPU:0"] * 2  # asked for, op by op


def test_fp32_sums_over_the_batch_get_an_fp64_reference_on_a_gpu():
    kernels = kernels_of(NETWORKS["resnet50"], training=False)
    exact = {k.operation for k in kernels if k.reference_dtype("fp32", "gpu") == "float64"}
    assert exact == {"FusedBatchNormV3", "BiasAdd"}
