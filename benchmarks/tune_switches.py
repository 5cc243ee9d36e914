"""What each of `tune`'s switches gains on this CPU: `python -m benchmarks.tune_switches`.

`tune` times whole runs, which on a shared machine differ by more than most switches give. Here the
switches and the defaults train each main network in turns. The exit status is 1 if a switch beats
the defaults by 5% or more.
"""

import argparse
import math
import re
import sys
import tempfile
from dataclasses import replace

from benchmarks.contenders import FRAMEWORKS, Work, harness_on
from benchmarks.turns import ROUNDS, ratio_of, take_turns
from harness import api
from harness.models.catalog import MAIN_NETWORKS, NETWORKS
from harness.planning import plan as planning
from harness.settings import Settings
from harness.tasks.trials.baseline import Baseline
from harness.tasks.trials.changes import ConfigChange
from harness.tasks.tune.search import CLEAR_GAIN
from harness.tasks.tune.switches import options_for

WARMUP_STEPS = 4  # the heap grows in the first steps, and its new pages are slow


def run_as_given(framework: str, model: str) -> Baseline:
    """Run one step, whose record tells `tune` the device and the stack."""
    settings = Settings(framework=framework, model=model, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        record = api.run(settings, num_warmup_batches=0, num_batches=1, output_dir=folder)
    return Baseline(planning.make(settings), record)


def measure(baseline: Baseline, switches: list[ConfigChange], seconds: float) -> float:
    """Print each switch's speed over that of the defaults, and return the highest."""
    job = baseline.plan.expected_job()
    framework, model = job.framework, job.model
    plain = harness_on(framework)
    changed = [
        replace(
            plain,
            environment=switch.apply_to_environment(plain.environment),
            last_flags=switch.flags,
        )
        for switch in switches
    ]
    work = Work(model, job.batch_size, 0, WARMUP_STEPS, "cpu", "fp32", job.data_format)
    defaults, *others = take_turns([plain, *changed], work, ROUNDS, seconds)
    ratios = [ratio_of(rounds, defaults) for rounds in others]
    for switch, ratio in zip(switches, ratios, strict=True):
        print(
            f"{model} on {framework}, batch {work.batch_size}: "
            f"{ratio.speed:.3f} ± {ratio.standard_error:.3f} of the speed "
            f"in {ratio.memory:.2f} of the memory, with {switch}",
            flush=True,
        )
    return max(ratio.speed for ratio in ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=MAIN_NETWORKS)
    parser.add_argument("--only", default="", help="a pattern for the switches to time")
    parser.add_argument("--at_once", type=int, default=3, help="each switch holds up to 5 GB")
    parser.add_argument("--seconds", type=float, default=20, help="for each switch on each network")
    flags = parser.parse_args()

    best = 0.0
    for framework in flags.frameworks:
        for model in flags.models:
            baseline = run_as_given(framework, model)
            changes = [option.change for option in options_for(baseline)]
            switches = [change for change in changes if re.search(flags.only, str(change))]
            for first in range(0, len(switches), flags.at_once):
                group = switches[first : first + flags.at_once]
                best = max(best, measure(baseline, group, flags.seconds))
    return int(best >= math.exp(CLEAR_GAIN))


if __name__ == "__main__":
    sys.exit(main())
