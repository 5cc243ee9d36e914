"""This checkout beside another, on the CPU: `python -m benchmarks.checkouts DIR`.

Both train each main network at its default batch on each framework, in turns. The exit status is 1
if this one is more than 3% slower on any. Given this checkout itself, it shows the method's noise.
"""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.contenders import FRAMEWORKS, Work, harness_on
from benchmarks.turns import ROUNDS, ratio_of, take_turns
from harness.models.catalog import MAIN_NETWORKS, NETWORKS

MIN_SPEED_RATIO = 0.97


def compare_speed(other: Path, framework: str, model: str, seconds: float) -> float:
    """Print and return this checkout's speed over the other's. Both get the same interpreter."""
    checkouts = [harness_on(framework), harness_on(framework, other)]
    work = Work(model, NETWORKS[model].recipe.cpu_batch_size, 0, 1, "cpu", "fp32", "NHWC")
    ours, theirs = take_turns(checkouts, work, ROUNDS, seconds)
    rate = statistics.mean(measured.images_per_sec for measured in ours)
    ratio = ratio_of(ours, theirs)
    print(
        f"{model} on {framework}, batch {work.batch_size}: {rate:.2f} images/sec, "
        f"{ratio.speed:.3f} ± {ratio.standard_error:.3f} of the other's speed "
        f"in {ratio.memory:.2f} of its memory",
        flush=True,
    )
    return ratio.speed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="another checkout of this project")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=MAIN_NETWORKS)
    parser.add_argument("--seconds", type=float, default=20, help="for each side of each network")
    flags = parser.parse_args()
    if not (flags.other / "harness/__main__.py").is_file():
        parser.error(f"{flags.other} is not a checkout of this project")

    speed_ratios = [
        compare_speed(flags.other, framework, model, flags.seconds)
        for framework in flags.frameworks
        for model in flags.models
    ]
    return int(min(speed_ratios) < MIN_SPEED_RATIO)


if __name__ == "__main__":
    sys.exit(main())
