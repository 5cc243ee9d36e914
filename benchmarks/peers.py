"""The harness beside its peers: `python -m benchmarks.peers --help`.

Contenders alternate, and only ratios within a round are compared. Each figure is the median of
those ratios, with their range.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks import contenders
from benchmarks.contenders import (
    BARE_LOOP,
    HARNESS,
    KERAS_FIT,
    KERAS_FIT_WITHOUT_XLA,
    Contender,
    Measured,
    Work,
    in_rotation,
    ratios,
)
from benchmarks.turns import take_turns
from harness.models.catalog import NETWORKS

CPU_BATCH_SIZES = {"resnet50": 16, "inception3": 16, "resnet152": 8, "vgg16": 8, "alexnet": 32}
QUICK_COMMANDS = ("--help", "--model=resnet5O", "--dry_run", "models", "matrix --dry_run")
PARTS = ("rates", "overhead", "start", "memory", "commands")


def alternate(runners: Sequence[Contender], work: Work, rounds: int) -> list[list[Measured]]:
    """For each runner, its result in every round."""
    return in_rotation([partial(runner.run, work) for runner in runners], rounds)


def spread(values: Sequence[float], digits: int = 2) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def median(runs: Sequence[Measured], figure: str) -> float:
    return float(statistics.median(getattr(run, figure) for run in runs))


def rates(
    base: Work, models: Sequence[str], peers: Sequence[Contender], rounds: int, seconds: float
) -> None:
    """On a CPU, each contender gets `seconds` in short turns. On a GPU, whole runs alternate."""
    speed_ups: dict[str, list[float]] = {peer.name: [] for peer in peers}
    for model in models:
        network = NETWORKS[model]
        batch_size = network.recipe.batch_size if base.device == "gpu" else CPU_BATCH_SIZES[model]
        work = replace(base, model=model, batch_size=batch_size)
        if base.device == "gpu":
            ours, *others = alternate([HARNESS, *peers], work, rounds)
        else:
            ours, *others = take_turns([HARNESS, *peers], work, rounds, seconds)
        rate = median(ours, "images_per_sec")
        gflops = rate * network.flops_per_image(training=True) / 1e9
        print(f"{model}, batch {batch_size}: {rate:.2f} images/sec, {gflops:.0f} GFLOP/s")
        for peer, theirs in zip(peers, others, strict=True):
            faster = ratios(ours, theirs, "images_per_sec")
            speed_ups[peer.name].append(statistics.median(faster))
            print(
                f"  over {peer.name} ({median(theirs, 'images_per_sec'):.2f}): "
                f"speed {spread(faster)}, memory {spread(ratios(ours, theirs, 'peak_bytes'))} "
                f"of {theirs[-1].peak_bytes / 1e9:.2f} GB",
                flush=True,
            )
    for name, values in speed_ups.items():
        print(f"geometric mean over {name}: {statistics.geometric_mean(values):.2f}")


def overhead(base: Work, batch_size: int, rounds: int) -> None:
    work = replace(base, model="lenet", batch_size=batch_size, steps=500, warmup=50)
    ours, bare = alternate([HARNESS, BARE_LOOP], work, rounds)
    step_ms = 1000 * batch_size / median(bare, "images_per_sec")
    faster = spread(ratios(ours, bare, "images_per_sec"), 3)
    print(f"over the bare loop, at a step of {step_ms:.1f} ms: speed {faster}")
    # The last step line counts the steps alone, and the total also what happens between them.
    in_steps = [float(re.findall(r"\timages/sec: (\S+)", run.output)[-1]) for run in ours]
    between = [100 * (1 - run.images_per_sec / x) for run, x in zip(ours, in_steps, strict=True)]
    print(f"time between steps, for clocks and events: {spread(between)}%")
    limits = [float(re.findall(r"GFLOP/s: (\S+)", run.output)[0]) for run in bare]
    print(f"the limit, a large matrix product: {spread(limits, 0)} GFLOP/s")
    _supervisor(work)


def _supervisor(work: Work) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = [*replace(work, steps=10**6).flags(), f"--output_dir={folder}"]
        with subprocess.Popen([*HARNESS.command, *flags], stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            next(line for line in process.stdout if line.startswith(b"10\t"))
            supervisor = psutil.Process(process.pid)
            supervisor.cpu_percent()
            time.sleep(10)
            share, resident = supervisor.cpu_percent(), supervisor.memory_info().rss
            process.kill()
    print(f"the supervisor at that step: {share:.1f}% of a core, {resident / 1e6:.0f} MB")


def start(base: Work, old: Contender, rounds: int) -> None:
    work = replace(base, model="resnet50", batch_size=1, steps=3, warmup=0)
    ours, theirs = alternate([HARNESS, old], work, rounds)
    print(
        f"start to result: {median(ours, 'wall_seconds'):.1f} s, "
        f"{spread(ratios(ours, theirs, 'wall_seconds'))} of {old.name}' time "
        f"and {spread(ratios(ours, theirs, 'peak_bytes'))} of its memory"
    )


def memory(base: Work, model: str) -> None:
    work = replace(base, model=model, batch_size=2)
    short, long = (HARNESS.run(replace(work, steps=steps)).peak_bytes for steps in (100, 1000))
    print(f"{model}'s peak: {short / 1e6:.0f} MB after 100 steps, {long / 1e6:.0f} MB after 1,000")


def commands(rounds: int) -> None:
    for words in QUICK_COMMANDS:
        seconds = []
        for _ in range(rounds):
            began = time.perf_counter()
            subprocess.run([*HARNESS.command, *words.split()], capture_output=True)
            seconds.append(time.perf_counter() - began)
        print(f"harness {words}: {spread(seconds)} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old_checkout", type=Path, help="a checkout of tensorflow/benchmarks")
    parser.add_argument("--old_python", type=Path, default=Path(sys.executable))
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=40, help="of turns for each, on a CPU")
    parser.add_argument("--models", nargs="+", choices=CPU_BATCH_SIZES, default=CPU_BATCH_SIZES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--overhead_batch", type=int, default=2, help="lenet's, for a 5 ms step")
    asked = parser.parse_args()

    on_gpu = asked.device == "gpu"
    layout = contenders.gpu_layout(asked.precision) if on_gpu else "NHWC"
    base = Work("", 0, 100, 10 if on_gpu else 1, asked.device, asked.precision, layout)
    old = asked.old_checkout and contenders.tf_cnn_benchmarks(asked.old_checkout, asked.old_python)
    if not old:
        print("Without --old_checkout, tf_cnn_benchmarks is left out.")
    if "rates" in asked.parts:
        peers = [*filter(None, [old]), KERAS_FIT, *[KERAS_FIT_WITHOUT_XLA] * on_gpu]
        rates(base, list(asked.models), peers, asked.rounds, asked.seconds)
    if "overhead" in asked.parts:
        overhead(base, asked.overhead_batch, asked.rounds)
    if "start" in asked.parts and old:
        start(base, old, asked.rounds)
    if "memory" in asked.parts:
        memory(base, next(iter(asked.models)))
    if "commands" in asked.parts:
        commands(asked.rounds)


if __name__ == "__main__":
    main()
