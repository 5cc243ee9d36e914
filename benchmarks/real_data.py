"""What real data costs: `python -m benchmarks.real_data [list] [memory] [rate]`.

It makes its own files in a temporary folder, so they are read from the page cache. The exit status
is 1 if a case misses its target.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from harness.datasets.prepare import prepare
from harness.results.record import Metrics, Record

LIST_FOLDERS = FILES_PER_FOLDER = 1000
LIST_SECONDS = 20
EPOCHS = (5, 20, 80)
MEMORY_GROWTH = 0.05
PAIRS = 5
RATE_KEPT = 0.9


def photographs(folder: Path, count: int) -> Path:
    """A list of 500x375 JPEGs with detail at every scale, near ImageNet's 110 kB each."""
    random = np.random.default_rng(0)
    for number in range(count):
        layers = []
        for scale in (1, 3, 9, 27, 81):
            noise = random.integers(0, 256, (375 // scale, 500 // scale, 3), np.uint8)
            layers.append(np.asarray(Image.fromarray(noise).resize((500, 375))))
        pixels = np.mean(layers, axis=0).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=93)
    path = folder / "train.txt"
    path.write_text("".join(f"{number}.jpg {number % 10}\n" for number in range(count)))
    return path


def run(folder: Path, *flags: str) -> Metrics:
    output = Path(tempfile.mkdtemp(dir=folder))
    command = [sys.executable, "-m", "harness", f"--output_dir={output}", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    record = msgspec.json.decode(next(output.rglob("result.json")).read_bytes(), type=Record)
    assert record.metrics
    return record.metrics


def long_list(folder: Path) -> bool:
    """A million lines that name a million paths, which are hard links to save space."""
    image = folder / "image.jpg"
    Image.new("RGB", (8, 8)).save(image)
    with (folder / "train.txt").open("w") as lines:
        for label in range(LIST_FOLDERS):
            names = [f"n{label:08}/n{label:08}_{n}.JPEG" for n in range(FILES_PER_FOLDER)]
            (folder / names[0]).parent.mkdir()
            (folder / names[0]).write_bytes(image.read_bytes())
            for name in names[1:]:
                os.link(folder / names[0], folder / name)
            lines.writelines(f"{name} {label}\n" for name in names)
    before_kib, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    data = prepare(
        train_list=folder / "train.txt",
        val_list=None,
        data_root=None,
        data_dir=None,
        distortions=False,
        classes=LIST_FOLDERS,
        vocabularies=None,
        sequence_length=None,
        work_dir=Path(tempfile.mkdtemp(dir=folder)),
    )
    seconds = time.perf_counter() - start
    grown_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib
    print(
        f"{data.train.examples:,} lines: {seconds:.1f} s, peak memory +{grown_kib / 1024:.0f} MiB"
    )
    return seconds < LIST_SECONDS


def memory(folder: Path) -> bool:
    path = photographs(folder, 128)
    flags = ["--model=lenet", "--batch_size=32", f"--train_list={path}", f"--val_list={path}"]
    peaks = []
    for epochs in EPOCHS:
        peaks.append(run(folder, *flags, f"--num_epochs={epochs}").peak_host_memory_bytes or 0)
        print(f"lenet, {epochs} epochs with validation: peak {peaks[-1] / 2**20:.0f} MiB")
    return peaks[-1] < peaks[0] * (1 + MEMORY_GROWTH)


def rate(folder: Path) -> bool:
    """Synthetic and real runs alternate, so that a drifting machine favours neither."""
    path = photographs(folder, 256)
    flags = ["--model=resnet50", "--num_batches=20"]
    kept = []
    for _ in range(PAIRS):
        synthetic = run(folder, *flags).images_per_sec
        real = run(folder, *flags, f"--train_list={path}").images_per_sec
        assert synthetic and real
        kept.append(real / synthetic)
        print(f"resnet50: synthetic {synthetic:.2f}, JPEG {real:.2f} images/sec ({kept[-1]:.1%})")
    print(f"resnet50 keeps {statistics.median(kept):.1%} of its synthetic rate (median)")
    return statistics.median(kept) >= RATE_KEPT


def main() -> int:
    cases = {"list": long_list, "memory": memory, "rate": rate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all")
    names = parser.parse_args().cases or list(cases)
    if unknown := set(names) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    missed = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            if not cases[name](Path(folder)):
                missed.append(name)
    if missed:
        print(f"Missed the target: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
