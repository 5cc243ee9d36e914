"""The modern networks beside torchvision's and Keras's: `python -m benchmarks.modern --help`.

On PyTorch, both sides run on the same interpreter and with the same settings for the C library.
It exits 1 if the harness is more than 3% slower than a peer.
"""

import argparse
import statistics
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.contenders import (
    FRAMEWORKS,
    HARNESS,
    KERAS_APPLICATIONS,
    KERAS_FIT,
    ROOT,
    Contender,
    Work,
    ratios,
)
from benchmarks.peers import alternate, median, spread
from benchmarks.turns import take_turns
from harness.models.catalog import MODERN_NETWORKS, NETWORKS
from harness.planning.environment import KEEP_FREED_MEMORY

MIN_SPEED = 0.97


def list_contenders(framework: str, python: Path, device: str) -> list[Contender]:
    """Return the harness, then its peer."""
    if framework == "tensorflow":
        return [HARNESS, KERAS_FIT]
    switches = KEEP_FREED_MEMORY if device == "cpu" else {}
    ours = [*HARNESS.command, "--framework=torch", f"--torch_python={python}"]
    plain = [str(python), "-m", "benchmarks.plain_torch"]
    return [
        replace(HARNESS, command=ours),
        Contender("torchvision", plain, {"PYTHONPATH": str(ROOT), **switches}),
    ]


def measure(framework: str, model: str, flags: argparse.Namespace) -> float:
    """Print the two contenders' figures, and return the ratio of their speeds."""
    recipe = NETWORKS[model].recipe
    contenders = list_contenders(framework, flags.torchvision_python.absolute(), flags.device)
    if flags.device == "gpu":
        work = Work(model, recipe.batch_size, 100, 10, "gpu", flags.precision, "NHWC")
        ours, theirs = alternate(contenders, work, flags.rounds)
    else:
        work = Work(model, recipe.cpu_batch_size, 0, 1, "cpu", flags.precision, "NHWC")
        ours, theirs = take_turns(contenders, work, flags.rounds, flags.seconds)
    speeds = ratios(ours, theirs, "images_per_sec")
    memory = statistics.median(ratios(ours, theirs, "peak_bytes"))
    print(
        f"{model} on {framework}, batch {work.batch_size}: "
        f"{median(ours, 'images_per_sec'):.2f} images/sec. Over {contenders[1].name}: "
        f"speed {spread(speeds)}, memory {memory:.2f}",
        flush=True,
    )
    return statistics.median(speeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODERN_NETWORKS, default=MODERN_NETWORKS)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument(
        "--torchvision_python", type=Path, default=ROOT / ".stacks/torchvision/bin/python"
    )
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="of turns for each, on a CPU")
    flags = parser.parse_args()

    speeds = [
        measure(framework, model, flags)
        for framework in flags.frameworks
        for model in flags.models
        if framework == "torch" or model in KERAS_APPLICATIONS
    ]
    if not speeds:
        sys.exit("Keras has none of these networks.")
    if min(speeds) < MIN_SPEED:
        sys.exit(f"The harness is below {MIN_SPEED} of a peer's speed.")


if __name__ == "__main__":
    main()
