"""The switches that may make a run faster. None changes the batch, the update or the precision."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from harness.hardware import host
from harness.planning import stack
from harness.tasks.trials import switch_rules as rules
from harness.tasks.trials.baseline import Baseline
from harness.tasks.trials.changes import ConfigChange, combine, set_flags, set_variables
from harness.tasks.trials.switch import ANY_GPU, ANYWHERE, CPU, CUDA, ROCM, Switch, switches_for
from harness.tasks.trials.user_switches import unset_user_switches

# A user's variable stays if its name or value has one of these words. It then decides the
# arithmetic, or which card is driven.
_PART_OF_THE_WORK = re.compile(r"(?i)TF32|MATH|FP16|BF16|PRECISION|OVERRIDE_GFX|DEVICE_HIERARCHY")
_STEP_FORM = "step"


@dataclass(frozen=True, kw_only=True)
class SpeedSwitch(Switch):
    choice: str | None = None  # switches that share one are alternatives
    starts_slowly: bool = False  # it searches for many minutes, so it is tried last


@dataclass(frozen=True)
class Option:
    """A switch as it applies to one run."""

    change: ConfigChange
    choice: str | None = None
    starts_slowly: bool = False


def options_for(baseline: Baseline) -> list[Option]:
    """List the switches for this run: the user's own taken away, then the table's."""
    recorded = stack.switches(baseline.environ, baseline.plan.settings.framework)
    removable = {
        name for name, value in recorded.items() if not _PART_OF_THE_WORK.search(f"{name}={value}")
    }
    options = [
        Option(change)
        for change in unset_user_switches(baseline)
        if removable.issuperset(change.unset_variables) and baseline.allows(change)
    ]
    options += [
        Option(combine([change], baseline.environ), switch.choice, switch.starts_slowly)
        for change, switch in switches_for(baseline, SWITCHES)
    ]
    return list({option.change: option for option in options}.values())


def merge(baseline: Baseline, options: Sequence[Option]) -> ConfigChange | None:
    """Return the change that makes all these switches, or None if they cannot go together."""
    names = [name for option in options for name in _names_in(option)]
    change = combine([option.change for option in options], {})
    return change if len(set(names)) == len(names) and baseline.allows(change) else None


def _names_in(option: Option) -> list[str]:
    change = option.change
    names = [*dict(change.environment), *dict(change.settings)]
    return [*names, *change.unset_variables, *change.unset_settings, *filter(None, [option.choice])]


def _step_form(flag: str, **variables: object) -> rules.Rule:
    """Compile or capture the step in one way, in place of any other that the user chose."""

    def rule(baseline: Baseline) -> ConfigChange:
        settings = baseline.plan.settings
        wanted = {name: name == flag for name in ("xla", "xla_compile", "cuda_graph")}
        flags = {name: is_on for name, is_on in wanted.items() if getattr(settings, name) != is_on}
        return combine([set_variables(**variables), set_flags(**flags)], {})

    return rule


def _with_convolutions(change: ConfigChange | rules.Rule) -> rules.Rule:
    def rule(baseline: Baseline) -> ConfigChange | None:
        network = baseline.plan.settings.model_spec.network
        if network and not network.has_convolutions:
            return None
        return change(baseline) if callable(change) else change

    return rule


def _other_algorithm_search(baseline: Baseline) -> ConfigChange:
    return set_flags(cudnn_benchmark=not rules.searches_algorithms(baseline))


def _other_rocm_fusion(baseline: Baseline) -> ConfigChange:
    is_on = "TF_ROCM_FUSION_ENABLE" in baseline.plan.environ
    return set_variables(TF_ROCM_FUSION_ENABLE=int(not is_on))


def _half_the_threads(baseline: Baseline) -> ConfigChange | None:
    """Where a core has two hardware threads, this is one thread for each core."""
    threads = baseline.plan.expected_job().intra_op_threads or host.usable_cores()
    return set_flags(num_intra_threads=threads // 2) if threads > 1 else None


def _huge_pages(baseline: Baseline) -> ConfigChange | None:
    tunables = baseline.plan.environ.get("GLIBC_TUNABLES", "")
    if sys.platform != "linux" or "glibc.malloc.hugetlb" in tunables:
        return None
    return set_variables(GLIBC_TUNABLES=f"{tunables}:glibc.malloc.hugetlb=1".lstrip(":"))


def _is_channels_first(baseline: Baseline) -> bool:
    return baseline.plan.settings.data_format == "NCHW"


def _has_avx512(baseline: Baseline) -> bool:
    """Its 16-bit arithmetic has no match in AVX2, so only FP32 can gain by leaving it."""
    return "avx512f" in host.cpu_flags() and baseline.plan.settings.precision == "fp32"


_TF, _TORCH = "tensorflow", "torch"
_TORCH_PAGE = "PyTorch's page on CUDA environment variables"
_INDUCTOR = "torch/_inductor/config.py"

# A search that runs out of time tries the first rows only, so the likeliest gains come first.
# `owner/repository#number` is a thread on GitHub. A bound is a release whose wheel has the name.
SWITCHES = (
    # The form of the step, and the layout. On a GPU, Grappler overrides TensorFlow's --data_format.
    SpeedSwitch(
        change=_step_form("cuda_graph"),
        platforms=ANY_GPU,
        framework=_TORCH,
        since=(2, 4),
        choice=_STEP_FORM,
        source="PyTorch's notes on CUDA semantics",
    ),
    SpeedSwitch(
        change=_with_convolutions(rules.other_layout),
        platforms=ANYWHERE,
        framework=_TORCH,
        source="each layout has its kernels",
    ),
    SpeedSwitch(
        change=_with_convolutions(rules.other_rocm_layout),
        platforms=ROCM,
        framework=_TF,
        since=(2, 9),
        source="ROCm/tensorflow-upstream#1537",
    ),
    SpeedSwitch(
        change=_step_form("xla_compile"),
        platforms=ANY_GPU,
        choice=_STEP_FORM,
        source="the compiler fuses kernels",
    ),
    SpeedSwitch(
        change=_step_form("xla"),
        platforms=ANY_GPU,
        framework=_TF,
        choice=_STEP_FORM,
        source="auto-clustering leaves some ops to their own kernels",
    ),
    SpeedSwitch(
        change=rules.turn_compiler_off,
        platforms=ANYWHERE,
        choice=_STEP_FORM,
        source="openxla/xla#32773",
    ),
    SpeedSwitch(
        change=_with_convolutions(_step_form("xla_compile", XLA_FLAGS="--xla_gpu_force_conv_nhwc")),
        platforms=ANY_GPU,
        framework=_TF,
        since=(2, 5),
        choice=_STEP_FORM,
        source="ROCm/xla#307",
    ),
    # A CPU
    SpeedSwitch(
        change=rules.toggle_onednn,
        platforms=CPU,
        framework=_TF,
        since=(2, 5),
        source="TensorFlow's wheels",
    ),
    SpeedSwitch(change=_huge_pages, platforms=CPU, source="glibc's page on malloc's tunables"),
    SpeedSwitch(change=_half_the_threads, platforms=CPU, source="threads can share a core"),
    SpeedSwitch(
        change=set_flags(num_inter_threads=1),
        platforms=CPU,
        framework=_TF,
        source="ops that run side by side compete for the cache",
    ),
    SpeedSwitch(
        change=rules.only_if(_is_channels_first, set_flags(data_format="NHWC")),
        platforms=CPU,
        framework=_TF,
        source="the harness's default. In NCHW, a step can take many times as long",
    ),
    SpeedSwitch(
        change=set_variables(OMP_PROC_BIND="true"),
        platforms=CPU,
        framework=_TORCH,
        source="PyTorch's page on threading environment variables",
    ),
    SpeedSwitch(
        change=rules.only_if(_has_avx512, set_variables(ONEDNN_MAX_CPU_ISA="AVX2")),
        platforms=CPU,
        source="oneDNN's page on CPU dispatcher control",
    ),
    SpeedSwitch(
        change=_step_form("xla_compile"),
        platforms=CPU,
        choice=_STEP_FORM,
        starts_slowly=True,
        source="the compiler fuses kernels",
    ),
    # cuDNN, cuBLAS and TensorFlow's launch threads
    SpeedSwitch(
        change=_with_convolutions(_other_algorithm_search),
        platforms=CUDA,
        framework=_TORCH,
        source="PyTorch's page on torch.backends",
    ),
    SpeedSwitch(
        change=_with_convolutions(set_variables(TORCH_CUDNN_V8_API_DISABLED=1)),
        platforms=CUDA,
        framework=_TORCH,
        source=_TORCH_PAGE,
    ),
    SpeedSwitch(
        change=set_variables(TORCH_BLAS_PREFER_CUBLASLT=1),
        platforms=CUDA,
        framework=_TORCH,
        since=(2, 4),
        source="ATen/Context.h",
    ),
    SpeedSwitch(
        change=_with_convolutions(set_variables(TF_CUDNN_WORKSPACE_LIMIT_IN_MB=16384)),
        platforms=ANY_GPU,
        framework=_TF,
        source="GetDnnWorkspaceLimitOrDefault in TensorFlow, whose limit is 8 GB",
    ),
    SpeedSwitch(
        change=_with_convolutions(set_variables(TF_CUDNN_USE_FRONTEND=0)),
        platforms=CUDA,
        framework=_TF,
        since=(2, 5),
        before=(2, 22),
        source="TensorFlow's wheels",
    ),
    SpeedSwitch(
        change=rules.variable_or_flag(
            set_variables(TF_GPU_THREAD_MODE="global"), gpu_thread_mode="global"
        ),
        platforms=ANY_GPU,
        framework=_TF,
        source="TensorFlow's default, which the harness changes",
    ),
    # MIOpen, and the rest of ROCm
    SpeedSwitch(
        change=_other_rocm_fusion,
        platforms=ROCM,
        framework=_TF,
        since=(2, 3),
        source="ROCm/tensorflow-upstream#173",
    ),
    SpeedSwitch(
        change=set_variables(HIP_FORCE_DEV_KERNARG=1),
        platforms=ROCM,
        source="the flags of ROCm's CLR, whose later releases have it on",
    ),
    SpeedSwitch(
        change=set_variables(ROCBLAS_USE_HIPBLASLT=0),
        platforms=ROCM,
        source="ROCm/ROCm#6203",
    ),
    SpeedSwitch(
        change=set_variables(TORCH_BLAS_PREFER_HIPBLASLT=0),
        platforms=ROCM,
        framework=_TORCH,
        since=(2, 4),
        source="ATen/Context.h",
    ),
    # Several cards
    SpeedSwitch(
        change=rules.for_several_cards(HSA_FORCE_FINE_GRAIN_PCIE=1),
        platforms=ROCM,
        source="ROCm/rccl#92",
    ),
    SpeedSwitch(
        change=rules.for_several_cards(NCCL_P2P_DISABLE=1),
        platforms=ANY_GPU,
        source="NCCL's page on its variables",
    ),
    # The libraries' own long searches
    SpeedSwitch(
        change=_with_convolutions(set_variables(MIOPEN_FIND_MODE="NORMAL")),
        platforms=ROCM,
        starts_slowly=True,
        source="find_controls.cpp in MIOpen",
    ),
    SpeedSwitch(
        change=set_variables(PYTORCH_TUNABLEOP_ENABLED=1),
        platforms=ROCM,
        framework=_TORCH,
        since=(2, 3),
        starts_slowly=True,
        source="ATen/cuda/tunable/Tunable.cpp",
    ),
    SpeedSwitch(
        change=_with_convolutions(_other_algorithm_search),
        platforms=ROCM,
        framework=_TORCH,
        starts_slowly=True,
        source="pytorch/pytorch#145294",
    ),
    SpeedSwitch(
        change=_with_convolutions(set_variables(MIOPEN_FIND_ENFORCE="SEARCH")),
        platforms=ROCM,
        framework=_TF,
        starts_slowly=True,
        source="find_controls.cpp in MIOpen",
    ),
    SpeedSwitch(
        change=_step_form("xla_compile", TORCHINDUCTOR_MAX_AUTOTUNE=1),
        platforms=ANY_GPU,
        framework=_TORCH,
        choice=_STEP_FORM,
        starts_slowly=True,
        source=_INDUCTOR,
    ),
)
