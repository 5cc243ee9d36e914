import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.supervisor.largest_batch import MOST, largest_that
from tests.helpers import QUICK, harness, read_until, records, started, warning_codes
from tests.patched import on_lenets_second_convolution, patched_python


def matrix(folder, *flags):
    return (
        "matrix",
        *QUICK,
        "--num_batches=1",
        "--nokernel_search",
        f"--output_dir={folder}",
        *flags,
    )


def cells(folder):
    return Counter(
        (r["config"]["precision"], r["cell"]["repeat"], r["status"]) for r in records(folder)
    )


def test_an_aborting_cell_stops_nothing_and_a_killed_matrix_resumes(tmp_path):
    python = patched_python(tmp_path / "stack", on_lenets_second_convolution("os.abort()"))
    words = matrix(tmp_path, "--precision=fp16,fp32", "--repeats=2", f"--python={python}")
    with started(*words) as process:
        assert "fp16 batch 4: crash" in read_until(process, "[1/4]")
        assert "fp32 batch 4: " in read_until(process, "[2/4]")
    before = records(tmp_path)
    assert len(before) == 2

    done = harness(*words, "--resume")
    assert done.returncode == 0 and "2 of them already done" in done.stdout
    assert records(tmp_path)[:2] == before
    expected = [(p, r, s) for p, s in (("fp16", "crash"), ("fp32", "ok")) for r in (0, 1)]
    assert cells(tmp_path) == Counter(expected)
    assert harness(*words, "--resume", "--strict").returncode == 1
    assert len(records(tmp_path)) == 4


@pytest.mark.slow
def test_resume_skips_only_the_same_settings_and_stack(tmp_path):
    words = matrix(tmp_path, "--precision=fp32", "--resume", "--strict")
    assert harness(*words).returncode == 0
    harness(*words, "--weight_decay=0")
    harness(*words, env={"TF_ENABLE_ONEDNN_OPTS": "0"})
    assert len({record["cell"]["key"] for record in records(tmp_path)}) == 3


def test_a_stack_that_cannot_start_is_said_once(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    pythons = f"--python={tmp_path}/bare/bin/python,{sys.executable}"
    done = harness(*matrix(tmp_path, "--precision=fp32,fp16", pythons))
    assert done.returncode == 0
    assert Counter(r["status"] for r in records(tmp_path)) == {"broken_stack": 2, "ok": 2}
    assert sum("not_run" in warning_codes(record) for record in records(tmp_path)) == 1
    assert sum("has no TensorFlow" in line for line in done.stdout.splitlines()[:5]) == 1


@pytest.mark.slow
def test_a_lost_device_is_not_tried_again_until_resume(tmp_path):
    source = "os.write(2, b'HW Exception by GPU node-1 reason :GPU Hang\\n') and os.abort()"
    python = patched_python(tmp_path / "stack", on_lenets_second_convolution(source))
    words = matrix(tmp_path, "--precision=fp16,fp32", f"--python={python}")
    harness(*words)
    assert [r["status"] for r in records(tmp_path)] == ["device_lost"] * 2
    assert len(list(tmp_path.glob("*/worker.log"))) == 1
    harness(*words, "--resume")
    assert records(tmp_path)[-1]["status"] == "ok"


@pytest.mark.slow
def test_the_largest_batch(tmp_path):
    source = """
    def patch(op, outputs):
        if op.type == "Conv2D" and op.inputs[0].shape[0] > 32:
            raise MemoryError
        return outputs
    """
    flags = ("--precision=fp32", "--batch_size=max")
    done = harness(*matrix(tmp_path, *flags, f"--python={patched_python(tmp_path / 's', source)}"))
    [record] = records(tmp_path)
    assert (record["config"]["batch_size"], record["cell"]["largest_batch"]) == (32, True)
    assert "largest batch that fits is 32 (33 ends in out_of_memory)" in done.stderr


@settings(derandomize=True)
@given(limit=st.integers(0, 2 * MOST), start=st.integers(1, 512))
def test_the_search_is_exact_and_short(limit, start):
    tried = []
    assert largest_that(lambda size: tried.append(size) or size <= limit, start) == min(limit, MOST)
    assert len(tried) == len(set(tried)) <= 34


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ((), 10),
        (("--model=lenet,LeNet", "--xla", "false,true", "--batch_size=8,max", "--use_fp16"), 4),
    ],
)
def test_a_dry_run_lists_the_cells(tmp_path, flags, count):
    done = harness("matrix", "--dry_run", f"--output_dir={tmp_path}/results", *flags)
    *listed, summary = done.stdout.splitlines()
    assert len(set(listed)) == count and summary.startswith(f"{count} cells")
    assert not (tmp_path / "results").exists()


def test_too_large_a_plan_is_refused(tmp_path):
    done = harness("matrix", "--repeats=101", f"--output_dir={tmp_path}")
    assert done.returncode == 2 and "1010 runs, and the limit is 1000" in done.stderr


@pytest.mark.slow
def test_a_sweep_over_replicas_reports_scaling(tmp_path):
    done = harness(*matrix(tmp_path, "--precision=fp32", "--num_gpus=1,2"))
    one, two = (record["metrics"]["images_per_sec"] for record in records(tmp_path))
    assert f"{two / one / 2:.0%}" in done.stdout.partition("Scaling")[2]
