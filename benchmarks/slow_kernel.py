"""How often `compare` names a convolution that was made twice as slow, and how often an innocent.

    python -m benchmarks.slow_kernel [--framework=tensorflow] [--trials=10] [--keep=FOLDER]

Each trial profiles ResNet-50 in fresh processes, once as it is and once with the fault. The faulty
run is compared with the plain one, and the plain one with that of the trial before.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import api
from harness.results.record import Record
from tests.support.slow_convolution import slow_python

CHANNELS = 64  # of the 3x3 convolutions that are slowed, which read 56x56 images
VICTIM = f"[1,56,56,{CHANNELS}] 3x3/1"


def take_profile(framework: str, python: str, folder: Path) -> Record:
    if not folder.exists():
        api.profile(
            framework=framework,
            python=python,
            device="cpu",
            model="resnet50",
            data_format="NHWC",
            batch_size=1,
            num_warmup_batches=1,
            num_batches=1,
            num_intra_threads=1,
            output_dir=folder,
        )
    (record,) = api.load(folder)
    if record.profile is None:
        sys.exit(f"{folder} has no profile.")
    return record


def share_of_victim(record: Record) -> float:
    profile = record.profile
    assert profile is not None
    return sum(row.ms for row in profile.kernels if row.shape.startswith(VICTIM)) / profile.step_ms


def named_kernels(old: Path, new: Path) -> list[str]:
    (change,) = api.compare(old, new).changes
    return [f"{kernel.shape} {kernel.operation} {kernel.direction}" for kernel in change.kernels]


def measure(framework: str, trials: int, folder: Path) -> None:
    faulty_python = str(slow_python(folder / "stack", framework, CHANNELS))
    plain = [folder / f"plain{trial}" for trial in range(trials + 1)]
    faulty = [folder / f"faulty{trial}" for trial in range(trials + 1)]
    shares = [share_of_victim(take_profile(framework, sys.executable, plain[0]))]
    for trial in range(1, trials + 1):
        take_profile(framework, faulty_python, faulty[trial])
        shares.append(share_of_victim(take_profile(framework, sys.executable, plain[trial])))
    hits = false_alarms = 0
    for trial in range(1, trials + 1):
        with_fault = named_kernels(plain[trial], faulty[trial])
        without_fault = named_kernels(plain[trial - 1], plain[trial])
        print(f"trial {trial}: with the fault {with_fault[:1]}, without {without_fault[:1]}")
        hits += any(name.startswith(VICTIM) for name in with_fault[:1])
        false_alarms += bool(without_fault)
    print(f"The convolution takes {min(shares):.1%} to {max(shares):.1%} of a plain step.")
    print(f"Twice as slow, it was named first in {hits} of {trials} trials.")
    print(f"With no fault, a kernel was named in {false_alarms} of {trials}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=["torch", "tensorflow"], default="torch")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="keep the runs here, and use those already here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)) / arguments.framework
        measure(arguments.framework, arguments.trials, folder.absolute())


if __name__ == "__main__":
    main()
