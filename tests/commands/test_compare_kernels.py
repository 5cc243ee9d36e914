"""`compare` and `report` on records that have a profile."""

import ast
import random

import pytest
from msgspec.structs import replace

from harness.cli.commands import compare, report
from harness.results.warnings import WarningCode
from tests.support.profiles import ROWS, VICTIM, profile, row
from tests.support.records import A100, STACK, call, compared, run, saved, strict_json

ROCM = replace(STACK, build="rocm", cuda=None, rocm="6.2", interpreter="/home/mallory/env/python")


def slowing(factor, others=1):
    return profile(factor=lambda row: others * (factor if row.shape == VICTIM else 1))


def named(old, new, **changes):
    [change] = compared([run(profile=old)], [run(profile=new, **changes)]).changes
    return [(kernel.shape, kernel.old_ms, kernel.new_ms) for kernel in change.kernels]


def test_a_slower_kernel_is_named_even_if_the_whole_machine_drifted():
    assert named(profile(), slowing(2)) == [(VICTIM, 10, 20)]
    assert named(profile(), slowing(2, others=1.5)) == [(VICTIM, 10, 30)]
    assert named(profile(), slowing(1, others=1.5)) == []


def test_a_kernel_that_only_missed_the_others_gain_is_not_named():
    assert named(profile(), slowing(2, others=0.5)) == []


def test_kernels_are_ranked_by_added_time_and_not_by_ratio():
    factors = {"update": 3, "FusedBatchNormV3": 1.6}
    new = profile(factor=lambda row: factors.get(row.operation, 1))
    assert named(profile(), new) == [("[64,64,56,56]", 20, 32), ("", 5, 15)]


def test_a_library_that_slows_every_convolution_is_not_taken_for_drift():
    kernels = named(profile(), profile(factor=lambda row: 2 if row.operation == "Conv2D" else 1))
    assert (len(kernels), kernels[0][0]) == (31, VICTIM)


def test_noise_names_no_kernel():
    generator = random.Random(0)
    for _ in range(20):
        old, new = (profile(factor=lambda _: generator.gauss(1, 0.05)) for _ in range(2))
        assert named(old, new) == []
    disturbed = [replace(ROWS[0], ms=25, noise_ms=14), *ROWS[1:]]
    assert named(profile(), profile(disturbed)) == []


def test_one_undisturbed_repeat_clears_a_kernel():
    news = [run(profile=slowing(2)), run(profile=profile())]
    assert compared([run(profile=profile())], news).changes[0].kernels == []


def test_a_new_kernel_is_named_unless_it_replaces_another():
    transpose = row("Transpose", "[64,56,56,64]", 9)
    assert named(profile(), profile([*ROWS, transpose])) == [("[64,56,56,64]", 0, 9)]
    without_relu = [row for row in ROWS if row.operation != "Relu"]
    assert named(profile(), profile([*without_relu, transpose])) == []


def test_two_models_of_card_have_no_kernel_to_blame():
    assert named(profile(), slowing(2), device=A100) == []


def sides(folder, new_profile, **changes):
    old = saved(folder / "old", run(100, profile=profile(), **changes))
    return old, saved(folder / "new", run(70, profile=new_profile, **changes))


@pytest.mark.parametrize(
    ("layout", "precision", "command"),
    [
        ("NCHW", "fp32", "conv {} -m conv -g 1 -F 4 -t 1"),
        (
            "NHWC",
            "fp16",
            "convfp16 {} --in_layout NHWC --fil_layout NHWC --out_layout NHWC"
            " -m conv -g 1 -F 4 -t 1",
        ),
    ],
)
def test_the_worst_kernel_gets_a_script_a_driver_line_and_a_report_without_names(
    tmp_path, layout, precision, command
):
    sizes = "-n 64 -c 256 -H 14 -W 14 -k 256 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1"
    command = f"MIOpenDriver {command.format(sizes)}"
    folders = sides(tmp_path, slowing(4), stack=ROCM, data_format=layout, precision=precision)
    status, text = call(compare, *folders)
    assert status == 1 and command in text and f"Most added time: Conv2D {VICTIM}" in text
    fields = strict_json(call(compare, *folders, "--format=json")[1])
    kernel = {"operation": "Conv2D", "shape": VICTIM, "direction": "weight gradient"}
    assert fields["changes"][0]["kernels"] == [{**kernel, "old_ms": 10, "new_ms": 40}]
    [script], [posted] = (list(tmp_path.glob(f"new/*/slow*.{end}")) for end in ("py", "md"))
    assert fields["kernel_files"]["script"] == str(script)
    assert "harness" not in ast.unparse(ast.parse(script.read_text()))
    assert command in posted.read_text() and script.read_text() in posted.read_text()
    assert not any(name in posted.read_text() for name in ("mallory", "node1", str(tmp_path)))


@pytest.mark.parametrize(("build", "device"), [("rocm", "cuda"), ("xpu", "xpu")])
def test_pytorchs_script_runs_on_the_kind_of_card_that_was_profiled(tmp_path, build, device):
    stack = replace(STACK, build=build)
    call(compare, *sides(tmp_path, slowing(4), stack=stack, framework="torch"))
    [script] = [path.read_text() for path in tmp_path.glob("new/*/slow_kernel.py")]
    assert f'torch.device("{device}")' in script and f"torch.{device}.synchronize()" in script


def test_the_scripts_command_sets_what_the_script_cannot(tmp_path):
    switches = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0", "OMP_PROC_BIND": "true"}
    stack = replace(STACK, environment=switches, interpreter="/env/python")
    _, text = call(compare, *sides(tmp_path, slowing(4), stack=stack))
    [script] = tmp_path.glob("new/*/slow_kernel.py")
    assert f"  GLIBC_TUNABLES=glibc.malloc.mmap_max=0 /env/python {script}\n" in text


def test_the_files_show_a_switch_or_a_warning_that_only_one_run_had(tmp_path):
    switches = {"MIOPEN_FIND_MODE": "FAST"}
    new = run(70, profile=slowing(4), stack=replace(STACK, environment=switches))
    new = replace(new, warnings=(WarningCode.CONTENDED.warning("It was busy."),))
    call(
        compare, saved(tmp_path / "old", run(100, profile=profile())), saved(tmp_path / "new", new)
    )
    [posted] = [path.read_text() for path in tmp_path.glob("new/*/slow-kernel.md")]
    assert "\nOLD_SWITCHES = {}\n" in posted and f"\nSWITCHES = {switches}\n" in posted
    assert "Warnings:   contended now\n" in posted


def test_a_folder_that_refuses_the_files_changes_no_verdict(tmp_path):
    old, new = sides(tmp_path, slowing(4))
    (next(new.iterdir()) / "slow-kernel.md").mkdir()
    status, text = call(compare, old, new)
    assert status == 1 and "could not be written" in text and "MIOpenDriver" not in text


def test_a_slowdown_that_no_kernel_explains_is_put_down_to_idle_time(tmp_path):
    _, text = call(compare, *sides(tmp_path, profile(idle_ms=42)))
    assert "No kernel stands out" in text and "Idle time grew by 40.0 ms" in " ".join(text.split())
    assert not list(tmp_path.rglob("slow*"))


def test_a_report_leads_a_profile_with_its_finding(tmp_path):
    depthwise = row("depthwise", "<b>", 150, "backward", tflops=0.1, gb_per_s=16, names=("naive",))
    folder = saved(tmp_path, run(250, profile=profile([depthwise, *ROWS])))
    finding = "Depthwise backward takes 60% of the step, at 2% of this card's memory rate."
    text = " ".join(call(report, folder)[1].split())
    assert finding in text and "naive" in text and "is idle" not in text
    page = call(report, folder, "--format=html")[1]
    assert "where a step&#39;s time goes" in page and "depthwise &lt;b&gt;" in page
    [cell] = strict_json(call(report, folder, "--format=json")[1])["cells"]
    assert cell["profile"]["kernels"][0]["ms"] == 150


def test_a_card_is_called_idle_by_the_benchmarks_step_and_not_the_profiled_one(tmp_path):
    slowed_by_profiler = saved(tmp_path / "a", run(640, profile=profile(idle_ms=200)))
    assert "is idle" not in call(report, slowed_by_profiler)[1]
    waiting = saved(tmp_path / "b", run(320, profile=profile(idle_ms=200)))
    assert "The card is idle for 51% of the benchmark's step" in call(report, waiting)[1]
