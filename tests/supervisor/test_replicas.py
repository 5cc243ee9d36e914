"""Several replicas, and several workers in a network namespace that has only loopback."""

import json
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.supervisor import cluster
from tests.helpers import QUICK, assert_gone, harness, read_until, records, run, started
from tests.patched import patched_python

# At this rate each loss depends strongly on the update before it.
STEPS = ("--num_batches=4", "--init_learning_rate=0.05", "--optimizer=momentum")
HOSTS = "--worker_hosts=127.0.0.1:23451,127.0.0.1:23452"


@pytest.fixture(scope="module")
def joined_losses(tmp_path_factory):
    return run(tmp_path_factory.mktemp("one"), *STEPS, "--batch_size=8")[1]["steps"]["loss"]


@pytest.mark.parametrize("xla", ["--noxla_compile", "--xla_compile"])
def test_two_replicas_train_as_one_on_the_joined_batch(tmp_path, joined_losses, xla):
    done, record = run(tmp_path, *STEPS, "--num_gpus=2", xla)
    assert record["steps"]["loss"] == pytest.approx(joined_losses, abs=1e-4)
    assert "Batch size:  8 global\n             4 per device" in done.stdout
    seconds = sum(record["steps"]["seconds"])
    assert 4 * 4 / seconds < record["metrics"]["images_per_sec"] < 4 * 8 / seconds


def test_replicas_that_drift_apart_are_a_wrong_result(tmp_path):
    source = """
    def patch(op, outputs):
        is_decay = op.type in ("AddV2", "AddN") and outputs[0].shape == [512, 1001]
        return [outputs[0] + 0.01] if is_decay and "CPU:1" in op.device and once.pop() else outputs
    once = [False] * 99 + [True]
    """
    python = patched_python(tmp_path / "stack", source)
    done, record = run(tmp_path, "--num_gpus=2", f"--python={python}")
    assert (done.returncode, record["status"]) == (1, "wrong_result")


@pytest.fixture
def start_worker(tmp_path):
    """TensorFlow listens on every interface, so its workers get a network of their own."""
    script = "ip link set lo up && echo up && exec cat"
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        if holder.stdout.readline() != b"up\n":
            pytest.skip("needs user and network namespaces, and iproute2")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

        def start(index, *flags):
            own = (f"--task_index={index}", f"--output_dir={tmp_path}/{index}")
            return stack.enter_context(started(*QUICK, HOSTS, *own, *flags, prefix=enter))

        yield start


def test_two_workers_finish_one_job_with_one_total(tmp_path, start_worker, joined_losses):
    workers = [start_worker(index, *STEPS) for index in (0, 1)]
    outputs = [worker.communicate(timeout=120) for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert [stdout.count("total images/sec") for stdout, _ in outputs] == [1, 0]
    first, second = records(tmp_path)
    assert first["cluster"]["job_id"] == second["cluster"]["job_id"] is not None
    assert first["steps"]["loss"] == pytest.approx(joined_losses, abs=1e-4)
    report = json.loads(harness("report", tmp_path, "--format=json").stdout)
    assert [cell["runs"] for cell in report["cells"]] == [1]


def test_a_killed_peer_is_a_collective_failure(tmp_path, start_worker):
    survivor, victim = (start_worker(i, "--duration=600", "--step_timeout=5") for i in (0, 1))
    read_until(survivor, "10\t")
    children = [child for p in (survivor, victim) for child in psutil.Process(p.pid).children()]
    victim.kill()
    survivor.communicate(timeout=120)
    [record] = records(tmp_path / "0")
    assert (survivor.returncode, record["status"]) == (1, "collective_failure")
    assert_gone(children)


def test_a_peer_that_never_arrives_is_a_collective_failure(tmp_path, start_worker):
    alone = start_worker(0, "--startup_timeout=15")
    alone.communicate(timeout=120)
    [record] = records(tmp_path)
    assert (record["status"], record["failure"]["phase"]) == ("collective_failure", "rendezvous")


SLURM = {
    "SLURM_STEP_NUM_TASKS": "5",
    "SLURM_STEP_NODELIST": "gpu[09-10],big",
    "SLURM_STEP_TASKS_PER_NODE": "2(x2),1",
    "SLURM_PROCID": "3",
}


def test_where_the_cluster_comes_from():
    slurm = cluster.find((), None, SLURM)
    assert slurm.hosts == ("gpu09:8888", "gpu09:8889", "gpu10:8888", "gpu10:8889", "big:8888")
    assert slurm.task_index == 3
    config = {
        "cluster": {"worker": ["b:2"], "chief": ["a:1"]},
        "task": {"type": "worker", "index": 0},
    }
    found = cluster.find((), None, {**SLURM, "TF_CONFIG": json.dumps(config)})
    assert (found.hosts, found.task_index) == (("a:1", "b:2"), 1)
    assert cluster.find(("[::1]:1", "b:2"), 1, SLURM).hosts == ("[::1]:1", "b:2")
    assert cluster.find(("none",), None, SLURM) is None
    assert cluster.find((), None, {**SLURM, "SLURM_STEP_NUM_TASKS": "1"}) is None


@pytest.mark.parametrize(
    ("hosts", "index", "environ", "cause"),
    [
        (("a", "b:2"), 0, {}, "not host:port"),
        (("a:1", "a:1"), 0, {}, "twice"),
        (("a:1", "b:2"), 2, {}, "no task index 2"),
        ((), 1, {}, "needs --worker_hosts"),
        ((), None, {"TF_CONFIG": "[1"}, "not JSON"),
        ((), None, {"TF_CONFIG": '{"cluster": {"ps": []}, "task": {"type": "ps"}}'}, "remove 'ps'"),
        ((), None, {**SLURM, "SLURM_STEP_NODELIST": "n[1-999999999]"}, "Slurm"),
    ],
)
def test_a_wrong_cluster_is_named(hosts, index, environ, cause):
    with pytest.raises(UsageError, match=cause):
        cluster.find(hosts, index, environ)


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 4)), min_size=1), st.integers(1, 4))
def test_hostlists(spans, width):
    ranges = ",".join(f"{a:0{width}}-{a + n:0{width}}" if n else f"{a:0{width}}" for a, n in spans)
    expected = [f"r-{i:0{width}}.x" for a, n in spans for i in range(a, a + n + 1)]
    assert cluster.expand_hostlist(f"login,r-[{ranges}].x") == ["login", *expected]
