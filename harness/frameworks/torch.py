"""PyTorch: its switches, and what it makes of a job."""

import re
from collections.abc import Mapping

from harness.hardware import host
from harness.models import vgg
from harness.models.spec import Origin
from harness.protocol import Compiled, Job
from harness.settings import Settings
from harness.specs.architectures import family_of

Environ = Mapping[str, str]

NAME = "torch"
TITLE = "PyTorch"
ROCM_PACKAGE = r"(pytorch-)?triton-rocm"
NAMES_WHAT_IT_LOADS = True
# NVIDIA's images set this to 1, which would compute an FP32 run's matrix products in TF32.
ALWAYS = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"}

SWITCHES = re.compile(
    r"""
    PYTORCH_((CUDA_|HIP_)?ALLOC_CONF|NO_(CUDA|HIP)_MEMORY_CACHING|MIOPEN_\w+|TUNABLEOP_ENABLED)
    | TORCH_(CUDNN_\w+|BLAS_PREFER_\w+|COMPILE_DISABLE) | TORCHDYNAMO_DISABLE | TORCHINDUCTOR_\w+
    | PYTORCH_(MPS_\w+|ENABLE_(MPS|XPU)_FALLBACK|XPU_FALLBACK_OP)
    | CUBLAS_WORKSPACE_CONFIG | CUDNN_CONV_WSCAP_DBG | GLIBC_TUNABLES
    """,
    re.VERBOSE,
)

# Without these, ROCm builds copy channels-last images to NCHW (ATen/native/ConvUtils.h).
_MIOPEN_IN_NHWC = {"PYTORCH_MIOPEN_SUGGEST_NHWC": "1", "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM": "1"}


def environment(
    settings: Settings, environ: Environ, vendors: frozenset[str], may_use_cpu: bool
) -> dict[str, str]:
    """Return `environ` over our own switches, so that the user's values win."""
    wants_nhwc = "amd" in vendors and settings.data_format == "NHWC"
    return {**(_MIOPEN_IN_NHWC if wants_nhwc else {}), **environ}


def without_compiler(environ: Environ) -> dict[str, str]:
    return dict(environ)  # no variable turns torch.compile on


def _ends_at_avx2() -> bool:
    flags = host.cpu_flags()
    return "avx2" in flags and "avx512f" not in flags


def preferred_layout(settings: Settings, kind: str, arch: str | None, environ: Environ) -> str:
    """Choose channels last where it is faster: in oneDNN, and on NVIDIA's tensor cores.

    On Apple's GPU it is far slower (pytorch/pytorch#193349), and on Intel's it is untimed.
    """
    if settings.model_spec.origin is Origin.USER_FILE:
        return "NCHW"  # as it was written: a `view` of a tensor with channels last would fail
    if kind == "cpu" and settings.model_spec.is_torch_module:
        return "NCHW"  # with channels last, PyTorch's CPU kernels crash on RepVGG's first block
    network = settings.model_spec.network
    if kind == "cpu" and network in vgg.NETWORKS and _ends_at_avx2():
        return "NCHW"  # with channels last, the gradients on its largest images take twice as long
    if kind == "cpu" or (network and not network.has_convolutions):
        return "NHWC"
    family = family_of(arch)
    if environ.get("PYTORCH_MIOPEN_SUGGEST_NHWC") == "1" and family.vendor == "amd":
        return "NHWC"
    return "NHWC" if settings.precision in family.tensor_core_precisions else "NCHW"


def what_runs(job: Job, arch: str | None, environ: Environ) -> Compiled:
    """Predict the step's form. Two of PyTorch's variables turn `torch.compile` into a no-op."""
    is_off = "1" in (environ.get("TORCHDYNAMO_DISABLE"), environ.get("TORCH_COMPILE_DISABLE"))
    if job.xla_compile and not is_off:
        return Compiled(True, None)
    return Compiled(False, job.data_format)


def computes_in_fp32(job: Job, arch: str | None, environ: Environ) -> str | None:
    return None
