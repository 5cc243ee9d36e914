"""`harness import`, as a user calls it."""

import pytest

from harness.importers.store import MAX_LOG_MIB
from tests.helpers import harness, records
from tests.importers.logs import header, run

POST = f"ResNet-50 の結果\n{run(10)}ResNet-50 FP16\n中止 (コアダンプ)\nVGG16\n{run(20)}"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


def bring(out, *words):
    return harness("import", *words, f"--output_dir={out}")


def write(path, text, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", **{"encoding": "utf-8", **how}) as file:
        file.write(text)
    return path


def test_a_post_becomes_one_matrix(tmp_path, out):
    flags = ["--precision=fp32", "--device_name=Radeon RX 470", "--stack=ROCm 2.3"]
    assert bring(out, write(tmp_path / "post.txt", POST), *flags).returncode == 0
    assert [
        (r["config"]["precision"], r["status"])
        for r in sorted(records(out), key=lambda r: r["source"]["line"])
    ] == [
        ("fp32", "ok"),
        ("fp16", "crash"),
        ("fp32", "ok"),
    ]
    assert {(r["device"]["arch"], r["stack"]["rocm"]) for r in records(out)} == {("gfx803", "2.3")}
    (row,) = [line for line in harness("report", out).stdout.splitlines() if "10.0" in line][:1]
    assert "resnet50" in row and "crash" in row


def test_importing_again_adds_only_what_is_new(tmp_path, out):
    log = write(tmp_path / "post.txt", POST)
    bring(out, log, "--label=first")
    before = records(out)
    write(tmp_path / "copies/windows.txt", POST, encoding="utf-16", newline="\r\n")
    write(tmp_path / "copies/japanese", POST, encoding="cp932")
    assert "Imported 0 new runs, 9 already there" in bring(out, tmp_path).stdout
    assert records(out) == before
    write(log, POST + header() + run(30))
    assert "Imported 1 new run, 3 updated" in bring(out, log, "--batch_size=8").stdout
    configs = sorted((r["config"]["batch_size"], r["config"]["label"]) for r in records(out))
    assert configs == [(8, "first")] * 3 + [(64, None)]


def test_the_same_words_can_be_the_log_of_two_runs(tmp_path, out):
    for model in ["vgg16", "alexnet", "alexnet"]:
        bring(out, write(tmp_path / model, "Aborted (core dumped)\n"), f"--model={model}")
    assert sorted(record["config"]["model"] for record in records(out)) == ["alexnet", "vgg16"]


def test_each_bad_file_is_named_and_the_others_import(tmp_path, out):
    causes = {
        "notes": "no run",
        "empty": "empty",
        "core": "binary",
        "big": "256 MiB",
        "gone": "No such",
    }
    write(tmp_path / "notes", "Buy milk.\n")
    write(tmp_path / "empty", "")
    (tmp_path / "core").write_bytes(bytes(range(256)))
    with (tmp_path / "big").open("wb") as big:
        big.truncate(MAX_LOG_MIB * 2**20 + 1)
    result = bring(out, *(tmp_path / name for name in causes), write(tmp_path / "good", run()))
    assert (result.returncode, len(records(out))) == (2, 1)
    for line, (name, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert str(tmp_path / name) in line and cause in line
    assert bring(out, tmp_path).returncode == 0  # a folder may hold other things


def test_names_from_paths(tmp_path, out):
    write(tmp_path / "logs/Tesla_V100/fp16-2gpus/resnet50-64/1", run())
    bring(out, tmp_path / "logs", "--read_paths")
    (record,) = records(out)
    config = record["config"]
    assert (config["model"], config["precision"], config["replicas"]) == ("resnet50", "fp16", 2)
    assert record["device"]["name"] == "Tesla V100"


@pytest.mark.parametrize(
    "flag", ["--precision=fp12", "--batch_size=0", "--stack=new", "--output_dir={log}/x"]
)
def test_a_wrong_flag_is_named(tmp_path, flag):
    log = write(tmp_path / "log", run())
    result = harness("import", log, f"--output_dir={tmp_path}/out", flag.format(log=log))
    assert result.returncode == 2
    assert flag.partition("=")[0] in result.stderr and len(result.stderr.splitlines()) == 1
    assert not records(tmp_path)
