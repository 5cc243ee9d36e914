"""Runs on a machine whose sysfs shows cards. The CPU must never pass for one."""

from dataclasses import replace

import pytest

from harness.hardware import host
from harness.planning import plan
from harness.planning.target import WorkerInfo, resolve
from harness.protocol import Framework, Placed
from harness.settings import Settings
from harness.supervisor.session import Observation
from harness.tasks.recording import record_of
from tests.support import sysfs
from tests.support.helpers import harness, run, scripted
from tests.support.patched import patched_python

NO_REAL_CARD = "def on_import(): tf.config.list_physical_devices = lambda kind: []"


def run_beside(machine, folder, *flags, **options):
    flags = ("--device=auto", f"--sysfs_root={machine.sys}", scripted(folder), *flags)
    return run(folder, "--num_batches=1", *flags, **options)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return sysfs.Machine(tmp_path / "machine")


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_an_unused_card_never_yields_ok(tmp_path, machine, vendor):
    machine.with_amd(sysfs.RADEON_VII) if vendor == "amd" else machine.with_nvidia(0x1B06)
    real = f"--python={patched_python(tmp_path / 'stack', NO_REAL_CARD)}"
    done, record = run_beside(machine, tmp_path, *[real] * (vendor == "nvidia"))
    assert (done.returncode, record["status"]) == (1, "broken_stack")
    assert record["device"]["vendor"] == vendor and record["steps"]["seconds"] == []
    assert "--device=cpu" in done.stderr and "total images/sec" not in done.stdout


def test_an_integrated_or_hidden_card_is_no_reason_to_fail(tmp_path, machine):
    machine.with_amd(sysfs.RAPHAEL_APU)
    machine.with_nvidia(0x1B06)
    done, record = run_beside(machine, tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, record["device"]["kind"]) == (0, "cpu")


@pytest.mark.parametrize(
    ("flag", "words"), [("--device=gpu", "no GPU"), ("--num_gpus=2", "2 GPUs")]
)
def test_asking_for_gpus_that_do_not_exist(tmp_path, machine, flag, words):
    done, record = run_beside(machine, tmp_path, flag)
    assert (done.returncode, record["status"], record["device"]["kind"]) == (1, "no_device", None)
    assert words in done.stderr


def rocm(*names):
    return Framework("2.17.0", "rocm", None, None, list(names), [None] * len(names))


def test_cards_are_joined_by_address_and_the_apu_is_kept_out(machine):
    machine.with_amd(sysfs.RAPHAEL_APU, address="0000:01:00.0")
    machine.with_amd(sysfs.RADEON_VII, address="0000:03:00.0")
    machine.with_amd(sysfs.VEGA_OLD_KERNEL, address="0000:05:00.0")
    planned = plan.make(Settings(sysfs_root=machine.sys))
    assert planned.environ["HIP_VISIBLE_DEVICES"] == "1,2"
    assert planned.environ["TF_GPU_THREAD_MODE"] == "gpu_private"
    assert planned.job(rocm("Vega 20")).status == "no_device"
    placed = Placed("gpu", ["0000:05:00.0"], {})
    target = resolve(planned, WorkerInfo(None, rocm("Vega 10", "Vega 20"), placed))
    job = target.job
    assert (job.data_format, job.batch_size, job.num_batches) == ("NCHW", 64, 100)
    assert target.device.arch == "gfx900"
    assert target.device.partitioned is False
    sliced = replace(planned, gpus=tuple(replace(gpu, partitioned=True) for gpu in planned.gpus))
    assert resolve(sliced, WorkerInfo(None, rocm("Vega 10", "Vega 20"), placed)).device.partitioned


@pytest.mark.parametrize(
    ("arch", "precision", "layout"),
    [
        ("sm_61", "fp16", "NCHW"),
        ("sm_70", "fp16", "NHWC"),
        ("sm_70", "bf16", "NCHW"),
        ("sm_120", "tf32", "NCHW"),
        ("sm_90", "fp32", "NCHW"),
    ],
)
def test_nvidias_preferred_layout(machine, arch, precision, layout):
    planned = plan.make(Settings(sysfs_root=machine.sys, precision=precision))
    assert planned.job(Framework("2.22.0", "cuda", None, None, ["A"], [arch])).data_format == layout


def test_the_users_own_switch_stands_unless_a_flag_says_otherwise(machine, monkeypatch):
    monkeypatch.setenv("TF_GPU_THREAD_MODE", "global")
    monkeypatch.setenv("TF_ENABLE_WINOGRAD_NONFUSED", "1")
    environ = plan.make(
        Settings(sysfs_root=machine.sys, device="gpu", winograd_nonfused=False)
    ).environ
    assert (environ["TF_GPU_THREAD_MODE"], environ["TF_ENABLE_WINOGRAD_NONFUSED"]) == (
        "global",
        "0",
    )


def test_each_gpu_makes_a_cell_for_every_card(machine):
    machine.with_amd(sysfs.RADEON_VII).with_amd(sysfs.RADEON_VII)
    flags = ("--model=vgg16", "--use_fp16", "--each_gpu", f"--sysfs_root={machine.sys}")
    listed = harness("matrix", "--dry_run", *flags).stdout.splitlines()[:-1]
    assert listed == ["vgg16 fp16 batch 64 GPU 0", "vgg16 fp16 batch 64 GPU 1"]


def test_a_stack_known_to_miscalculate_on_the_card_is_warned_of(machine, tmp_path, monkeypatch):
    sysfs.write(tmp_path / "rocm/.info", version="5.4.1")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    machine.with_amd(sysfs.RX_570)
    planned = plan.make(Settings(sysfs_root=machine.sys, precision="bf16"))
    seen = Observation(worker_info=WorkerInfo(framework=rocm("Ellesmere")))
    codes = [warning.code for warning in record_of(planned, seen).warnings]
    assert codes == ["emulated_precision", "known_bad_stack"]


@pytest.mark.parametrize(
    ("flags", "batch_size", "switch"), [([], 1, "0"), ([], 2, "1"), (["avx512f"], 1, "1")]
)
def test_onednn_is_on_unless_it_would_use_its_reference_kernel(
    monkeypatch, flags, batch_size, switch
):
    monkeypatch.setattr(host, "cpu_flags", lambda: flags)
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    planned = plan.make(Settings(device="cpu", batch_size=batch_size))
    assert planned.environ["TF_ENABLE_ONEDNN_OPTS"] == switch


@pytest.mark.parametrize(
    ("model", "flags", "layout"),
    [
        ("vgg16", ["avx2"], "NCHW"),
        ("vgg16", ["avx2", "avx512f"], "NHWC"),
        ("vgg16", ["asimd"], "NHWC"),
        ("resnet50", ["avx2"], "NHWC"),
    ],
)
def test_pytorchs_layout_on_a_cpu(monkeypatch, model, flags, layout):
    monkeypatch.setattr(host, "cpu_flags", lambda: flags)
    planned = plan.make(Settings(framework="torch", device="cpu", model=model))
    assert planned.expected_job().data_format == layout


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_a_cpu_keeps_freed_memory_unless_the_user_tunes_malloc(monkeypatch, framework):
    def tunables(device):
        planned = plan.make(Settings(framework=framework, device=device))
        return planned.environ.get("GLIBC_TUNABLES")

    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    assert "glibc.malloc.mmap_max=0" in tunables("cpu").split(":")
    assert tunables("gpu") is None
    monkeypatch.setenv("GLIBC_TUNABLES", "")
    assert tunables("cpu") == ""


def test_two_tasks_on_a_node_may_not_share_its_first_card(machine):
    machine.with_amd(sysfs.RADEON_VII).with_amd(sysfs.RADEON_VII)
    flags = ("--dry_run", "--worker_hosts=a:1,a:2", f"--sysfs_root={machine.sys}")
    assert "would all use its first card" in harness(*flags).stderr
    assert harness(*flags, "--gpu_indices=1").returncode == 0
