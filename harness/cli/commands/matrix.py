"""`harness matrix`: every combination of the listed settings."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

from absl.flags import FlagValues

from harness.cli import parsing, run_flags
from harness.cli.exit_status import ExitStatus
from harness.cli.matrix_output import MatrixOutput, names
from harness.errors import UsageError
from harness.hardware import inventory
from harness.models.catalog import MAIN_NETWORKS
from harness.protocol import Status
from harness.results import folder
from harness.results.folder import Stored
from harness.settings import Settings
from harness.supervisor import matrix, plan, run
from harness.supervisor.plan import Plan

MOST_RUNS = 1000

HELP = f"""
Run every combination of settings, each in a fresh process, then show the failure matrix.

Usage: python -m harness matrix [FLAGS]

  python -m harness matrix                      the five main networks in fp32 and fp16
  python -m harness matrix --model=resnet50 --xla=false,true --repeats=3
  python -m harness matrix --python=old/bin/python,new/bin/python

Axes, each a comma list
  --model  --precision  --batch_size (max: the largest that fits)  --xla  --xla_compile
  --data_format  --num_gpus  --python
  --each_gpu     run each card alone, to find one that is slower than its twins

Flags
  --repeats=N    fresh processes for each cell, interleaved
  --resume       skip what --output_dir already holds with the same settings and stack
  --nocheck      do not check the kernels first (on a GPU they are)
  --strict       exit 1 unless every cell is ok
  --dry_run      list the cells and run nothing

Every flag of a single run applies too. A plan of more than {MOST_RUNS} runs is refused.
"""


def define(flags: FlagValues) -> None:
    run_flags.define(flags, resume=bool, strict=bool, each_gpu=bool)


def main(flags: FlagValues, words: list[str]) -> ExitStatus:
    parsing.refuse_words(flags, words)
    defaults: dict[str, list[Any]] = {"model": list(MAIN_NETWORKS), "precision": ["fp32", "fp16"]}
    given = defaults | run_flags.read(flags, sweep=True)
    if run_flags.value(flags, "each_gpu", bool):
        given["gpu_indices"] = _each_gpu(given)
    repeats = run_flags.repeats(flags)
    plans = _plans(given, repeats)
    if run_flags.value(flags, "dry_run", bool):
        return dry_run(plans, repeats)
    resume, strict = (run_flags.value(flags, name, bool, False) for name in ("resume", "strict"))
    return sweep(plans, repeats=repeats, resume=resume, strict=strict)


def _each_gpu(given: dict[str, list[Any]]) -> list[tuple[int]]:
    if given.get("num_gpus", [1]) != [1]:
        raise UsageError("--each_gpu runs one card at a time: leave --num_gpus out.")
    found = inventory.discover(given.get("sysfs_root", [Settings.sysfs_root])[0], os.environ)
    every = [gpu.index for gpu in found if gpu.index is not None and gpu.discrete]
    indices = given.get("gpu_indices", [()])[0] or every
    if not indices:
        raise UsageError("--each_gpu found no GPU. `python -m harness doctor` shows what is here.")
    return [(index,) for index in indices]


def _plans(given: dict[str, list[Any]], repeats: int) -> list[tuple[Plan, bool]]:
    runs = math.prod(map(len, given.values())) * repeats
    if runs > MOST_RUNS:
        raise UsageError(f"That is {runs} runs, and the limit is {MOST_RUNS}. Split the matrix.")
    if "trace_file" in given and runs > 1:
        raise UsageError("Each cell would overwrite --trace_file: trace a single run.")
    combinations = (
        dict(zip(given, values, strict=True)) for values in itertools.product(*given.values())
    )
    asked = dict.fromkeys(map(run_flags.settings_of, combinations))
    return [(plan.make(settings), largest) for settings, largest in asked]


def dry_run(plans: Sequence[tuple[Plan, bool]], repeats: int) -> ExitStatus:
    records = [run.foresee(planned) for planned, _ in plans]
    print("\n".join(names(records, [largest for _, largest in plans])))
    print(f"{len(plans)} cells, {len(plans) * repeats} runs. Nothing was started or written.")
    return ExitStatus.OK


def sweep(
    plans: Sequence[tuple[Plan, bool]], *, repeats: int, resume: bool, strict: bool
) -> ExitStatus:
    from harness.cli.commands import report

    folder.create_run_folder(plans[0][0].settings.output_dir).rmdir()  # refuse it before any wait
    output = MatrixOutput()
    with output:
        entries = matrix.schedule(plans, repeats=repeats, resume=resume, observer=output)
        output.planned(entries)
        runner = matrix.Sweep(entries, output)
        stored = [entry.earlier for entry in entries if entry.earlier]
        for index, entry in enumerate(entries):
            if entry.earlier:
                continue
            output.cell_started(index)
            outcome = runner.run(entry)
            output.cell_ended(outcome)
            if outcome.interrupted:
                output.remark("Interrupted. The same command with --resume goes on from here.")
                return ExitStatus.INTERRUPTED
            stored.append(Stored(outcome.folder / folder.RECORD_FILE, outcome.record))
    print()
    report.show(stored)
    all_ok = all(item.record.status is Status.OK for item in stored)
    return ExitStatus.FAILED if strict and not all_ok else ExitStatus.OK
