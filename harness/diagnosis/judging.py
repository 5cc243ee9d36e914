"""From what a scan found to a verdict. Live runs and other people's logs share these rules."""

import re
from dataclasses import replace

from harness.diagnosis import endings
from harness.diagnosis.remedies import remedy
from harness.diagnosis.scan import Finding, Scan
from harness.diagnosis.signatures.memory import HOST_REMEDY
from harness.diagnosis.verdict import Context, Verdict
from harness.protocol import Phase, Status

_SUMMARY_WIDTH = 300
_VENDOR_WORDS = {
    "nvidia": re.compile(r"CUDA_ERROR_|cudaError|CU(?:DNN|BLAS)_STATUS_|cuInit|\bsm_\d|NVRM"),
    "amd": re.compile(r"hipError|HIP_ERROR_|HSA_STATUS|MIOpen|miopenStatus|rocBLAS|gfx\d|/dev/kfd"),
}
_ABOUT_A_PEER = re.compile(
    r"(Unavailable|DeadlineExceeded|Aborted|Cancelled)Error|grpc|coordination.?(service|agent)"
    r"|/job:worker/replica:\d+/task:\d+ .{0,40}(unavailable|died|restarted)",
    re.IGNORECASE,
)


def first_line(text: str) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= _SUMMARY_WIDTH else f"{line[:_SUMMARY_WIDTH]}..."


def from_finding(cause: Finding, scan: Scan, context: Context, phase: Phase | None) -> Verdict:
    signature, summary = cause.signature, cause.summary
    signal, context = _signal_name(scan), _with_clues(context, cause.quote.line)
    advice = signature.remedy or remedy(signature.status, context, signal=signal, phase=phase)
    if signature.status is Status.OUT_OF_MEMORY and context.device_kind == "cpu":
        summary, advice = summary.replace("The device", "The host"), signature.remedy or HOST_REMEDY
    return Verdict(
        status=signature.status,
        summary=summary,
        evidence=scan.evidence(cause),
        remedy=advice,
        phase=phase,
        signal=signal,
        kernel=_kernel(cause, scan),
    )


def from_ending(scan: Scan, context: Context, phase: Phase | None) -> Verdict | None:
    """The verdict on a signal or an exception that no line explains."""
    evidence = scan.evidence(None)
    if scan.exception and scan.exception[0] == "KeyboardInterrupt":
        status, summary = Status.INTERRUPTED, "Stopped with Ctrl-C."
    elif scan.exception and not (scan.signal and scan.signal[1] < scan.exception[2]):
        status, summary = Status.ERROR, first_line(scan.exception[1])
    elif scan.signal:
        status, summary = endings.describe_signal(scan.signal[0])
    elif scan.traceback:
        status, summary = Status.ERROR, "An exception was raised; the log lacks its message."
    else:
        return None
    if (context.workers or 1) > 1 and any(map(_ABOUT_A_PEER.search, evidence)):
        status, summary = Status.COLLECTIVE_FAILURE, "Another worker failed or cannot be reached."
    signal = _signal_name(scan)
    advice = remedy(status, context, signal=signal, phase=phase)
    return Verdict(status, summary, evidence, advice, phase, signal)


def _with_clues(context: Context, line: str) -> Context:
    """The card, as far as the line names it. ROCm builds also say "cuDNN", "NCCL" and "Cuda"."""
    vendors = [vendor for vendor, words in _VENDOR_WORDS.items() if words.search(line)]
    arch = re.search(r"\b(?:gfx[\da-f]{3,4}|sm_\d{2,3})", line)
    return replace(
        context,
        vendor=context.vendor or (vendors[0] if len(vendors) == 1 else None),
        arch=context.arch or (arch[0] if arch else None),
    )


def _signal_name(scan: Scan) -> str | None:
    return scan.signal[0] if scan.signal and scan.signal[0] != endings.UNNAMED else None


def _kernel(cause: Finding, scan: Scan) -> str | None:
    """The operation, where the exception names its node. A node is named after its operation."""
    if not scan.node or cause.signature.status not in (
        Status.KERNEL_FAILURE,
        Status.UNSUPPORTED_OP,
    ):
        return None
    operation = re.sub(r"_\d+$", "", scan.node[0].rpartition("/")[2])
    shape = re.search(r"\[[\d, ]+\]", cause.summary)
    return f"{operation} {shape[0]}" if shape else operation
