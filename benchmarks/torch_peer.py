"""`--framework=torch` beside a plain PyTorch loop: `python -m benchmarks.torch_peer --help`."""

import argparse
from dataclasses import replace

from benchmarks.contenders import ROOT, Contender, Work, harness_on, ratios
from benchmarks.peers import alternate, median, spread
from benchmarks.turns import take_turns
from harness.models.catalog import MAIN_NETWORKS
from harness.planning.environment import KEEP_FREED_MEMORY
from harness.planning.interpreter import interpreter_of
from harness.settings import Settings


def list_peers(on_gpu: bool) -> list[Contender]:
    """On a CPU, a second loop has the harness's settings for the C library, to show their gain."""
    python = interpreter_of(Settings(framework="torch"))
    environment = {"PYTHONPATH": str(ROOT)}
    plain = Contender("plain loop", [python, "-m", "benchmarks.plain_torch"], environment)
    if on_gpu:
        return [plain]
    tuned = environment | KEEP_FREED_MEMORY
    return [plain, Contender("plain loop with our switches", plain.command, tuned)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MAIN_NETWORKS, default="resnet50")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--cuda_graph", action="store_true", help="capture the harness's step")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=45, help="for each, on a CPU")
    flags = parser.parse_args()

    on_gpu = flags.device == "gpu"
    steps, warmup = (100, 10) if on_gpu else (10, 1)
    work = Work(flags.model, flags.batch_size, steps, warmup, flags.device, flags.precision, "NHWC")
    harness = replace(harness_on("torch"), last_flags=[f"--cuda_graph={flags.cuda_graph}"])
    peers = list_peers(on_gpu)
    contenders = [harness, *peers]
    if on_gpu:
        ours, *others = alternate(contenders, work, flags.rounds)
    else:
        ours, *others = take_turns(contenders, work, flags.rounds, flags.seconds)
    print(f"{work.model}, batch {work.batch_size}: {median(ours, 'images_per_sec'):.2f} images/sec")
    for peer, theirs in zip(peers, others, strict=True):
        print(
            f"  over the {peer.name}: speed {spread(ratios(ours, theirs, 'images_per_sec'))}, "
            f"memory {spread(ratios(ours, theirs, 'peak_bytes'))} "
            f"of {theirs[-1].peak_bytes / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()
