"""Ending a worker, and saving its record, on Windows. These workers have no framework."""

import json

import pytest

from tests.environments.windows.wine import plant
from tests.support.helpers import QUICK, records

pytestmark = pytest.mark.windows

STARTS_A_CHILD = """
import subprocess

def on_job(job):
    source = "import time; print(flush=True); time.sleep(600)"
    child = subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE)
    child.stdout.readline()  # its launcher has now started it, so the family is complete
"""
# It starts a long run, does something to it once it has steps, and counts what is left of it.
ENDS_A_RUN = """
import atexit, json, subprocess, sys, psutil, win32api, win32con, win32event

command = [sys.executable, "-m", "harness", *{flags!r}]
pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
run = subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, **pipes)
next(line for line in run.stdout if b"images/sec:" in line)
descendants = psutil.Process(run.pid).children(recursive=True)
family = [process for process in descendants if process.cmdline()[0].endswith("python.exe")]
supervisor = next(process for process in family if process.ppid() == run.pid)
handles = [win32api.OpenProcess(win32con.SYNCHRONIZE, False, process.pid) for process in family]
{action}
run.stdout.read()
alive = [handle for handle in handles if win32event.WaitForSingleObject(handle, 10_000)]
print(json.dumps([run.wait(), len(family), len(alive)]))
"""
# Only a process that shares the run's console can do that.
PRESS_CTRL_C = """
press = f'''
import ctypes
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
kernel.AttachConsole({run.pid})
kernel.SetConsoleCtrlHandler(None, True)
kernel.GenerateConsoleCtrlEvent(0, 0)
'''
presser = subprocess.Popen([sys._base_executable, "-c", press], **pipes)
atexit.register(presser.kill)
"""
BREAKS_WITH_ONEDNN = """
def is_broken(job): return os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
def on_kernel(job, index): return os.abort() if index == 3 and is_broken(job) else (0, 0)
def on_step(job, number): return os.abort() if is_broken(job) else 7.0
"""


@pytest.mark.parametrize(
    ("action", "summary"),
    [("supervisor.kill()", "the harness was killed"), (PRESS_CTRL_C, "stopped by the user")],
    ids=["killed", "ctrl-c"],
)
def test_an_ended_supervisor_leaves_a_record_and_no_worker(windows, folder, action, summary):
    source = ENDS_A_RUN.format(flags=[*QUICK, "--num_batches=100000"], action=action)
    status, family_size, alive = windows.evaluate(
        source, cwd=folder, env=plant(script=STARTS_A_CHILD)
    )
    assert (family_size, alive) == (5, 0)  # a virtual environment starts each Python by a launcher
    [record] = records(folder)
    assert record["status"] == "interrupted" and summary in record["failure"]["summary"]
    assert (status == 130) == (action is PRESS_CTRL_C)


def test_the_command_that_cure_prints_pastes_into_the_command_prompt(windows, folder):
    options = {"cwd": folder, "env": plant(script=BREAKS_WITH_ONEDNN)}
    label = "a & b, é"
    flags = "\n".join([*QUICK, f"--label={label}", "--output_dir=sortie é\\1"])
    (folder / "flags.txt").write_text(flags, encoding="utf-8")
    cure = (windows.executable, "-m", "harness", "cure", "--flagfile=flags.txt", "--format=json")
    report = json.loads(windows.succeed("cmd", "/c", "call", *cure, **options))
    command = report["cures"][0]["command"]
    assert command.startswith("set ")

    windows.succeed(windows.executable, "-c", f"import os; exit(os.system({command!r}))", **options)
    failed, cured = records(folder / "sortie é/1")
    assert (failed["status"], failed["failure"]["signal"]) == ("crash", "SIGABRT")
    assert (cured["status"], cured["config"]["label"]) == ("ok", label)
    assert cured["stack"]["environment"]["TF_ENABLE_ONEDNN_OPTS"] == "0"


def test_a_record_is_saved_once_its_reader_lets_go(windows, folder):
    source = """
        import json, pathlib, threading
        from harness.results.folder import write_atomically

        path = pathlib.Path("result.json")
        path.write_text("old")
        reader = path.open()
        threading.Timer(0.5, reader.close).start()
        write_atomically(path, b"new")
        print(json.dumps(reader.closed))
    """
    assert windows.evaluate(source, cwd=folder)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"result.json": "new"}
