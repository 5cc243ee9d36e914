"""`harness cure` as a user calls it, on workers that are scripted or patched from outside."""

import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import api
from harness.planning import plan
from harness.planning.environment import KEEP_FREED_MEMORY
from harness.results.record import Device, Record
from harness.supervisor.listener import ProgressListener
from harness.tasks.trials.baseline import Baseline
from harness.tasks.trials.changes import ConfigChange
from harness.tasks.trials.runner import Scope, TrialRunner
from tests.environments.standin import StandIn
from tests.support import patched, sysfs
from tests.support.helpers import QUICK, ROOT, environment, harness, records, run, scripted, started
from tests.support.patched import patched_python

ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "0"}
BREAKS_WITH_ONEDNN = """
def is_broken(job): return os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
def on_kernel(job, index): return os.abort() if index == 3 and is_broken(job) else (0, 0)
def on_step(job, number): return os.abort() if is_broken(job) else 7.0
"""
BREAKS_IN_FP16 = BREAKS_WITH_ONEDNN + 'def is_broken(job): return job.precision == "fp16"\n'


def cure(folder, *flags, **options):
    done = harness("cure", *QUICK, f"--output_dir={folder}", "--format=json", *flags, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done, json.loads(done.stdout)


def pasted(command, **variables):
    return subprocess.run(
        command, shell=True, cwd=ROOT, env=environment(**variables), capture_output=True, text=True
    )


def test_a_healthy_run_needs_nothing(tmp_path):
    done, report = cure(tmp_path, scripted(tmp_path))
    assert (done.returncode, report["status"], report["cures"], report["tried"]) == (
        0,
        "ok",
        [],
        [],
    )
    assert (report["verdict"], report["passed_runs"]) == ("healthy", 1)
    assert [record["checked"] for record in records(tmp_path)] == [True]


@pytest.mark.slow
def test_a_failed_run_prints_the_command_that_prints_the_command_that_works(tmp_path):
    out = tmp_path / "it's $HOME"
    flags = (scripted(tmp_path, BREAKS_WITH_ONEDNN), "--label=a; b", "--nokernel_search")
    failed, _ = run(out, *flags, env={"OMP_NUM_THREADS": "1", "LD_LIBRARY_PATH": "/a b"})
    [line] = [line for line in failed.stderr.splitlines() if line.startswith("Cure:")]
    searched = pasted(line.removeprefix("Cure:"))
    assert searched.returncode == 0 and "Trial:" in searched.stderr
    title, command = searched.stdout.splitlines()[:2]
    assert title.split()[:2] == ["Cure:", "TF_ENABLE_ONEDNN_OPTS=0"]
    assert pasted(command).returncode == 0 and "LD_LIBRARY_PATH='/a b' " in command
    _, as_given, cured = records(out)  # no trial left a record
    assert (as_given["status"], as_given["failure"]["works_with"]) == ("crash", title.split()[1])
    assert (cured["status"], cured["config"]["label"]) == ("ok", "a; b")
    assert cured["stack"]["environment"] == {"OMP_NUM_THREADS": "1", **ONEDNN, **KEEP_FREED_MEMORY}


@pytest.mark.slow
def test_with_no_cure_there_is_a_report_and_a_workaround_apart(tmp_path):
    source = BREAKS_IN_FP16 + "os.abort = lambda: fail('``` <b>broken</b>', 'kernel_failure')"
    private = {"LD_LIBRARY_PATH": "/home/someone/lib", "XLA_FLAGS": "--xla_dump_to=/home/someone/x"}
    done, report = cure(tmp_path, scripted(tmp_path, source), "--use_fp16", env=private)
    assert (done.returncode, report["status"], report["cures"]) == (1, "kernel_failure", [])
    assert (report["verdict"], report["next_command"]) == ("no_cure", None)
    assert [entry["flags"] for entry in report["workarounds"]] == [["--precision=fp32"]]
    assert pasted(report["workarounds"][0]["command"]).returncode == 0
    assert {
        "environment": ONEDNN,
        "flags": [],
        "status": "kernel_failure",
        "scope": "1 kernel",
    } in report["tried"]
    markdown = Path(report["bug_report"]).read_text()
    script = (Path(report["folder"]) / "repro.py").read_text()
    for part in (report["failure"]["kernel"], script, "2.22.0", "TF_ENABLE_ONEDNN_OPTS=0"):
        assert part in markdown
    assert "````\n``` <b>broken</b>\n````" in markdown
    for secret in ("someone", str(tmp_path), socket.gethostname()):
        assert not re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", markdown)


@pytest.mark.slow
def test_a_matrix_says_what_its_failed_cell_works_with(tmp_path):
    source = (
        BREAKS_WITH_ONEDNN
        + 'was_broken = is_broken; is_broken = lambda j: was_broken(j) and j.precision == "fp16"'
    )
    flags = (*QUICK, scripted(tmp_path, source), f"--output_dir={tmp_path}", "--repeats=2")
    done = harness("matrix", *flags, "--precision=fp32,fp16", "--cure", "--strict")
    assert done.returncode == 1 and done.stdout.count("Searching for a cure") == 1
    assert done.stderr.count(" -m harness cure --model=lenet --precision=fp16 ") == 2
    assert "works with TF_ENABLE_ONEDNN_OPTS=0" in done.stdout
    assert sorted(record["status"] for record in records(tmp_path)) == ["crash"] * 2 + ["ok"] * 2


@pytest.mark.slow
def test_python_gets_what_the_command_prints(tmp_path):
    python = scripted(tmp_path, BREAKS_WITH_ONEDNN).partition("=")[2]
    report = api.cure(
        model="lenet", device="cpu", python=python, output_dir=tmp_path, time_limit="5m"
    )
    assert (report.status, report.cures[0].environment) == (api.Status.CRASH, ONEDNN)
    assert (Path(report.folder) / "cure.json").read_text() == report.as_json()


@pytest.mark.slow
def test_on_rocm_a_trial_sees_miopens_database_and_leaves_it_alone(tmp_path):
    source = """
    VERSION, BUILD, GPUS = "2.14.0", "rocm", [("AMD Radeon VII", None, "0000:01:00.0")]
    def on_kernel(job, index):
        folder = os.environ.get("MIOPEN_USER_DB_PATH") or Path.home() / ".config/miopen"
        solver = "direct" if os.environ.get("MIOPEN_DEBUG_CONV_WINOGRAD") == "0" else "winograd"
        if Path(folder, "found").read_text() != solver:
            Path(folder, "found").write_text(solver)
        return (1, 1) if index == 0 and solver == "winograd" else (0, 0)
    """
    machine = sysfs.Machine(tmp_path).with_amd(sysfs.RADEON_VII, address="0000:01:00.0")
    sysfs.write(database := tmp_path / ".config/miopen", found="winograd")
    flags = (scripted(tmp_path, source), "--device=gpu", f"--sysfs_root={machine.sys}")
    _, report = cure(tmp_path / "results", *flags, "--num_batches=2", env={"HOME": str(tmp_path)})
    assert report["status"] == "wrong_result"
    assert [entry["environment"] for entry in report["cures"]] == [
        {"MIOPEN_DEBUG_CONV_WINOGRAD": "0"}
    ]
    assert (database / "found").read_text() == "winograd"


@pytest.mark.slow
def test_a_switch_that_silences_xla_while_its_kernels_are_wrong_is_no_cure(tmp_path):
    source = """
    GPUS = [("H100", "sm_90", "0000:01:00.0")]
    def on_kernel(job, index): return (1, 1) if job.xla_compile else (0, 0)
    def on_step(job, number):
        is_loud = job.xla_compile and "picker=false" not in os.environ.get("XLA_FLAGS", "")
        return fail("Results mismatch.", "kernel_failure") if is_loud else 7.0
    """
    _, report = cure(tmp_path, scripted(tmp_path, source), "--device=gpu", "--xla_compile")
    assert [(c["environment"], c["flags"]) for c in report["cures"]] == [({}, ["--noxla_compile"])]
    assert "wrong_result" in {entry["status"] for entry in report["tried"]}


@pytest.mark.slow
def test_a_miscalculation_that_only_xla_makes_is_not_healthy(tmp_path):
    source = "def on_kernel(job, index): return (0.6, 0.6) if job.xla_compile else (0, 0)"
    _, report = cure(tmp_path, scripted(tmp_path, source), "--xla_compile")
    assert (report["status"], report["verdict"]) == ("wrong_result", "cured")
    assert [entry["flags"] for entry in report["cures"]] == [["--noxla_compile"]]


@pytest.mark.slow
def test_the_users_own_variable_is_unset_and_the_command_works_where_it_is_set(tmp_path):
    source = BREAKS_WITH_ONEDNN + 'def is_broken(job): return "KMP_BLOCKTIME" in os.environ'
    done, report = cure(tmp_path, scripted(tmp_path, source), env={"KMP_BLOCKTIME": "0"})
    [best] = report["cures"]
    assert (done.returncode, report["verdict"], best["unset"]) == (0, "cured", ["KMP_BLOCKTIME"])
    assert "KMP_BLOCKTIME" in report["tried"][2]["unset"]
    assert pasted(best["command"], KMP_BLOCKTIME="0").returncode == 0


def crashes_at_first(folder, times):
    """A worker whose first starts crash in a step, whatever the switches."""
    source = f"""
    def on_step(job, number):
        crashes = Path({str(folder / "crashes")!r})
        crashes.touch()
        if len(crashes.read_text()) < {times}:
            crashes.write_text(crashes.read_text() + "x")
            os.abort()
        return 7.0
    """
    return scripted(folder, source)


@pytest.mark.slow
def test_a_failure_that_stops_by_itself_is_not_cured_by_a_matrix(tmp_path):
    flags = (*QUICK, crashes_at_first(tmp_path, 3), "--precision=fp32", f"--output_dir={tmp_path}")
    done = harness("matrix", *flags, "--cure")
    assert "Incomplete:  It did not come back" in done.stdout and "--repeats=60" in done.stdout
    assert "Cure:" not in done.stdout and "Not proved" not in done.stdout
    assert records(tmp_path)[0]["failure"]["works_with"] is None
    assert not list(tmp_path.glob("*/bug-report.md"))


@pytest.mark.slow
def test_one_pass_after_a_failure_of_the_same_run_is_not_healthy(tmp_path):
    python = crashes_at_first(tmp_path, 1)
    run(tmp_path, python, "--nokernel_search")
    done, report = cure(tmp_path, python)
    assert (done.returncode, report["status"], report["verdict"]) == (1, "ok", "incomplete")
    assert "crash" in report["missing_evidence"] and "--repeats=20" in report["next_command"]
    assert cure(tmp_path, python, "--batch_size=2")[1]["verdict"] == "healthy"


@pytest.mark.slow
def test_a_run_whose_kernels_went_unchecked_is_not_healthy(tmp_path):
    source = """
    def on_kernel(job, index):
        return fail("Full.", "out_of_memory") if index == 0 and job.batch_size > 2 else (0, 0)
    """
    done, report = cure(tmp_path, scripted(tmp_path, source), "--framework=torch")
    assert (done.returncode, report["status"], report["verdict"]) == (1, "ok", "incomplete")
    assert "--framework=torch" in report["next_command"]
    assert pasted(report["next_command"]).stdout.startswith("Healthy:")


def test_a_keras_model_that_runs_is_not_called_healthy(tmp_path):
    done, report = cure(tmp_path, scripted(tmp_path), "--model=keras:MobileNet")
    assert (done.returncode, report["status"], report["verdict"]) == (0, "ok", "unchecked")
    assert report["next_command"] is None


@pytest.mark.slow
def test_a_switch_that_makes_a_keras_model_run_is_not_called_a_cure(tmp_path):
    python = scripted(tmp_path, BREAKS_WITH_ONEDNN)
    done = harness("cure", *QUICK, f"--output_dir={tmp_path}", python, "--model=keras:MobileNet")
    assert done.returncode == 0 and done.stdout.startswith("Unchecked:")
    assert "Runs with:   TF_ENABLE_ONEDNN_OPTS=0" in done.stdout and "Cure:" not in done.stdout


def test_a_switch_that_moves_the_run_to_the_cpu_is_no_cure(tmp_path):
    source = """
    GPUS = [("H100", "sm_90", "0000:01:00.0")] if "CUDA_HOME" in os.environ else []
    def on_step(job, number): return os.abort() if job.device == "gpu" else 7.0
    """
    python = scripted(tmp_path, source).partition("=")[2]
    environ = {"CUDA_HOME": "/cuda"}
    on_gpu = Record(status=api.Status.CRASH, device=Device(kind="gpu", vendor="nvidia"))
    baseline = Baseline(plan.make(api.Settings(model="lenet", python=python)), on_gpu, environ)
    runner = TrialRunner(baseline, tmp_path, ProgressListener(), 60)
    trial = runner.run(ConfigChange(unset_variables=("CUDA_HOME",)), Scope(frozenset(), 2))
    assert trial.status is api.Status.NO_DEVICE


def test_a_record_that_cannot_be_saved_is_never_exit_0(tmp_path):
    source = f"""
    def on_step(job, number):
        for path in Path({str(tmp_path)!r}).glob("*/result.json"):
            path.is_file() and (path.unlink(), path.mkdir())
        return 7.0
    """
    done, report = cure(tmp_path, scripted(tmp_path, source), "--num_batches=1")
    assert (done.returncode, report["status"]) == (2, "ok") and "Cannot save" in done.stderr


@pytest.mark.slow
def test_it_stops_at_a_lost_device(tmp_path):
    source = (
        BREAKS_IN_FP16
        + "def on_job(job): 'ONEDNN_MAX_CPU_ISA' in os.environ and fail('Gone.', 'device_lost')"
    )
    done, report = cure(tmp_path, scripted(tmp_path, source), "--use_fp16")
    statuses = [entry["status"] for entry in report["tried"]]
    assert (done.returncode, statuses[:2], statuses[-1]) == (1, ["crash", "crash"], "device_lost")
    assert statuses.count("device_lost") == 1 and report["verdict"] == "incomplete"
    assert "lost" in report["stopped"]


HANGS_IN_A_TRIAL = BREAKS_IN_FP16 + "def on_job(job): job.check_kernels == [3] and time.sleep(600)"


@pytest.mark.slow
def test_it_keeps_to_its_time_limit(tmp_path):
    done, report = cure(
        tmp_path, scripted(tmp_path, HANGS_IN_A_TRIAL), "--use_fp16", "--time_limit=1s"
    )
    assert (done.returncode, report["tried"]) == (1, []) and "1 s" in report["stopped"]
    assert report["verdict"] == "incomplete" and "--time_limit=120m" in report["next_command"]


@pytest.mark.slow
def test_a_search_that_is_cut_short_names_its_best_lead(tmp_path):
    stop = "(os.kill(os.getppid(), signal.SIGTERM), time.sleep(600))"
    source = BREAKS_WITH_ONEDNN + f"def on_step(job, number): {stop}"
    done = harness("cure", *QUICK, scripted(tmp_path, source), f"--output_dir={tmp_path}")
    assert done.returncode == 130
    assert "Not proved:  TF_ENABLE_ONEDNN_OPTS=0 passed on 1 kernel." in done.stdout


@pytest.mark.slow
def test_an_interruption_keeps_what_was_found(tmp_path):
    flags = (*QUICK, scripted(tmp_path, HANGS_IN_A_TRIAL), "--use_fp16", f"--output_dir={tmp_path}")
    with started("cure", *flags) as process:
        next(line for line in process.stderr if line.startswith("As given"))
        while not list(tmp_path.glob("*/trial-01.log")):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert "It was interrupted." in process.stdout.read() and process.wait() == 130


@pytest.mark.parametrize(
    "flag", ["--time_limit=soon", "--time_limit=0", "--format=xml", "--batch_size=max"]
)
def test_a_wrong_call_is_refused_at_once(tmp_path, flag):
    done = harness("cure", flag, f"--output_dir={tmp_path}")
    assert done.returncode == 2 and flag.split("=")[0] in done.stderr and not records(tmp_path)


@pytest.mark.long
def test_it_cures_a_miscalculation_that_only_xla_makes_on_a_real_tensorflow(tmp_path):
    python = patched_python(tmp_path / "stack", patched.CONVOLUTION_WRONG_UNDER_XLA)
    done, report = cure(tmp_path, f"--python={python}", "--xla_compile", timeout=1500)
    assert (done.returncode, report["status"], report["verdict"]) == (0, "wrong_result", "cured")
    assert [(entry["flags"], entry["checked"]) for entry in report["cures"]] == [
        (["--noxla_compile"], True)
    ]


@pytest.mark.slow
def test_it_cures_one_kernel_of_resnet50_on_a_real_tensorflow(tmp_path):
    ill = 'if os.environ["TF_ENABLE_ONEDNN_OPTS"] == "0": patch = lambda op, outputs: outputs'
    python = patched_python(tmp_path / "stack", patched.ABORTS_ON_FP16_BATCH_NORM + ill)
    flags = ("--model=resnet50", "--use_fp16", "--batch_size=2", "--num_batches=1")
    done, report = cure(tmp_path, *flags, f"--python={python}", timeout=900)
    [best] = report["cures"]
    assert (done.returncode, report["status"], best["environment"]) == (0, "crash", ONEDNN)
    assert best["checked"] and best["images_per_sec"] > 0 and best["flags"] == []


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.standin
def test_on_a_gpu_it_finds_a_pair_and_rejects_the_switch_that_hides_the_crash(tmp_path):
    pair = {"TF_ENABLE_WINOGRAD_NONFUSED": "0", "TF_CUDNN_DETERMINISTIC": "1"}
    source = f"""
    def patch(op, outputs):
        if op.type != "Conv2D" or "GPU" not in op.device or {pair}.items() <= os.environ.items():
            return outputs
        if "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ:
            return [outputs[0] * 2]
        os.abort()
    """
    gpu = StandIn(tmp_path / "gpu")
    python = patched_python(tmp_path / "stack", source, gpu.python)
    flags = (*gpu.flags, f"--python={python}", "--device=gpu", "--num_batches=2")
    done, report = cure(tmp_path, *flags, env=gpu.env, timeout=1500)
    [best] = report["cures"]
    assert (done.returncode, report["status"], best["environment"]) == (0, "crash", pair)
    hidden = [entry for entry in report["tried"] if entry["status"] == "wrong_result"]
    assert hidden and all("TF_FORCE_GPU_ALLOW_GROWTH" in entry["environment"] for entry in hidden)
    assert pasted(best["command"], **gpu.env).returncode == 0


def test_every_command_that_a_failed_pytorch_run_suggests_names_the_framework(tmp_path):
    done, _ = run(tmp_path, scripted(tmp_path), "--framework=torch", "--device=gpu")
    commands = re.findall(r"-m harness (?:doctor|cure)[^`\n]*", done.stderr)
    assert commands and all("--framework=torch" in command for command in commands)
