"""What to try next, fitted to the card and the stack as far as they are known."""

import re

from harness.diagnosis.signatures.memory import HOST_REMEDY
from harness.diagnosis.verdict import Context
from harness.protocol import Phase, Status

_CHECK = "`python -m harness check` with the same flags"
_USUAL = {
    Status.WRONG_RESULT: "Do not train on this stack with these settings. Send repro.py to the "
    "vendor, and try another --precision or stack (docs/stacks.md).",
    Status.BROKEN_STACK: "Run `python -m harness doctor`. docs/stacks.md lists versions and Docker "
    "images that fit together.",
    Status.DEVICE_LOST: "Reset the card or reboot before measuring again. `dmesg` holds the "
    "driver's account. If it recurs, check power, cooling and overclocking.",
    Status.COLLECTIVE_FAILURE: "Read the other workers' logs: the first to fail holds the cause. "
    "Check that each can reach every address of --worker_hosts.",
    Status.ERROR: "Mend what the message names. The log holds the whole traceback.",
    Status.INTERRUPTED: "Run it again to the end.",
}
# Cards that run the code of a near relative, and that relative's version.
_NEAR_RELATIVES = {"gfx103[1-6]": "10.3.0", "gfx110[1-3]": "11.0.0", "gfx90[2c]": "9.0.0"}
_HOW_TO_SHOW = {
    "nvidia": "Check CUDA_VISIBLE_DEVICES and `nvidia-smi`. Start a container with `--gpus all`.",
    "amd": "Check ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and `rocminfo`. Start a container with "
    "`--device /dev/kfd --device /dev/dri`.",
}


def remedy(
    status: Status, context: Context, *, signal: str | None = None, phase: Phase | None = None
) -> str:
    """The usual remedy for `status`."""
    match status:
        case Status.OUT_OF_MEMORY:
            sentences = [_less_memory(context)]
        case Status.UNSUPPORTED_ARCH:
            sentences = [_stack_for_card(context)]
        case Status.UNSUPPORTED_OP:
            sentences = [_other_settings(context), "A newer TensorFlow may have the kernel."]
        case Status.KERNEL_FAILURE:
            sentences = [_other_settings(context), f"Run {_CHECK} to find the kernel."]
            sentences += _known_faults(context)
        case Status.NON_FINITE:
            sentences = [_steadier(context), f"Run {_CHECK}: a faulty kernel gives NaN too."]
            sentences += _known_faults(context)
        case Status.WRONG_RESULT:
            sentences = [_USUAL[status], *_known_faults(context)]
        case Status.NO_DEVICE:
            vendors = [context.vendor] if context.vendor in _HOW_TO_SHOW else list(_HOW_TO_SHOW)
            sentences = [_HOW_TO_SHOW[str(vendor)] for vendor in vendors]
        case Status.CRASH:
            sentences = [_after_signal(signal, phase)]
        case Status.HANG:
            sentences = [_after_hang(context, phase)]
        case _:
            sentences = [_USUAL[status]]
    return " ".join(sentences)


def _less_memory(context: Context) -> str:
    if context.device_kind == "cpu":
        return HOST_REMEDY
    size = context.batch_size or 0
    smaller = f"--batch_size={size // 2}" if size > 1 else "a smaller --batch_size"
    tool = {"nvidia": " (`nvidia-smi` lists them)", "amd": " (`rocm-smi --showpids` lists them)"}
    first = "Use a smaller network" if size == 1 else f"Try {smaller}"
    return f"{first}, and end other users of the card{tool.get(context.vendor or '', '')}."


def _other_settings(context: Context) -> str:
    changes = ["--precision=fp32" if context.precision in ("fp16", "bf16", "tf32") else None]
    if context.precision is None:
        changes = ["another --precision"]
    if context.device_kind != "cpu" or context.data_format == "NCHW":
        other = {"NCHW": "--data_format=NHWC", "NHWC": "--data_format=NCHW"}
        changes.append(other.get(context.data_format or "", "the other --data_format"))
    changes.append("a run without XLA" if context.xla else None)
    return f"Try {' or '.join(filter(None, changes)) or 'another --batch_size'}."


def _steadier(context: Context) -> str:
    if context.precision == "fp16":
        return "Try --precision=fp32, a lower loss scale or a lower --init_learning_rate."
    return "Try a lower --init_learning_rate."


def _compute_capability(context: Context) -> int | None:
    found = re.fullmatch(r"sm_(\d+)\w?", context.arch or "")
    return int(found[1]) if found else None


def _known_faults(context: Context) -> list[str]:
    if context.arch == "gfx803":
        return [
            "On gfx803, ROCm 3.5 with TensorFlow 2.2 is the last stack reported to compute "
            "correctly (docs/stacks.md)."
        ]
    old_stack = re.match(r"1\.|2\.(\d|1[0-7])(\.|$)", context.tensorflow or "")
    if 50 <= (_compute_capability(context) or 0) <= 70 and not old_stack:
        return ["cuDNN 9.11 and later lack this card: pin `nvidia-cudnn-cu12==9.10.2.21`."]
    return []


def _stack_for_card(context: Context) -> str:
    arch = context.arch or ""
    capability = _compute_capability(context)
    image = f"Use the stack or Docker image that docs/stacks.md names for {arch or 'this card'}"
    if arch == "gfx803":
        return f"{image}: ROCm 3.5 with TensorFlow 2.2."
    if arch in ("gfx900", "gfx906"):
        return f"{image}: ROCm 6.3 is the last with its kernels."
    for pattern, version in _NEAR_RELATIVES.items():
        if re.fullmatch(pattern, arch):
            return f"{image}, or run a near relative's code: HSA_OVERRIDE_GFX_VERSION={version}."
    if capability and 50 <= capability < 60:
        return f"{image}: TensorFlow 2.16 is the last with Maxwell kernels."
    if capability and capability >= 100:
        return f"{image}: Blackwell needs TensorFlow 2.21 or later and CUDA 12.8 or later."
    if not arch and context.vendor != "nvidia":
        return f"{image}. On an AMD card, HSA_OVERRIDE_GFX_VERSION runs a near relative's code."
    return " ".join([f"{image}.", *_known_faults(context)])


def _after_signal(signal: str | None, phase: Phase | None) -> str:
    if signal == "SIGKILL":
        return (
            "Something outside ended it: a user, a scheduler or the host's out-of-memory killer. "
            "`dmesg` or `journalctl -k` shows the last; then use a smaller --batch_size."
        )
    if signal == "SIGILL" and phase in (None, Phase.STARTUP):
        return (
            "TensorFlow's wheels need AVX: check `grep avx /proc/cpuinfo`. Without it, use a "
            "TensorFlow built for this CPU, or pass the host's CPU through to the virtual machine."
        )
    if phase is Phase.STARTUP:
        return _USUAL[Status.BROKEN_STACK]
    return f"Run {_CHECK} to see whether one kernel crashes alone, and look at `dmesg`."


def _after_hang(context: Context, phase: Phase | None) -> str:
    if phase is Phase.RENDEZVOUS:
        return _USUAL[Status.COLLECTIVE_FAILURE]
    if phase in (Phase.STARTUP, Phase.COMPILE):
        slow = " MIOpen can compile in silence for six minutes." if context.vendor == "amd" else ""
        return f"If it is only slow, raise --startup_timeout.{slow} Otherwise run {_CHECK}."
    driver = "" if context.device_kind == "cpu" else ", and look for a GPU reset in `dmesg`"
    return f"If it is only slow, raise --step_timeout. Otherwise run {_CHECK}{driver}."
