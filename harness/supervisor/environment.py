"""The worker's environment: the user's own, with the switches of the tuned path."""

from collections.abc import Mapping

from harness.hardware import host
from harness.settings import Settings

# TensorFlow announces a dropped GPU at INFO level.
ALWAYS = {"TF_CPP_MIN_LOG_LEVEL": "0", "PYTHONUNBUFFERED": "1"}

# As tf_cnn_benchmarks sets them. Without the first, FP16 batch norm is slow on NVIDIA.
_GPU_DEFAULTS = {
    "TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT": "1",
    "TF_ENABLE_WINOGRAD_NONFUSED": "1",
    "TF_GPU_THREAD_MODE": "gpu_private",
    "TF_GPU_THREAD_COUNT": "2",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
}
_NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}


def worker_environment(
    settings: Settings, environ: Mapping[str, str], *, may_use_gpu: bool, may_use_cpu: bool
) -> dict[str, str]:
    """A flag overrides the user's variable, and that overrides our default."""
    result = {
        **(_GPU_DEFAULTS if may_use_gpu else {}),
        **(onednn_switch(settings.batch_size, settings.data_format) if may_use_cpu else {}),
        **environ,
        **_from_flags(settings),
        **(_NO_GPUS if settings.device == "cpu" else {}),
        **ALWAYS,
    }
    result.pop("TF_CONFIG", None)  # the job carries the cluster
    if settings.xla and may_use_cpu:  # or auto-clustering would quietly leave the CPU out
        result["TF_XLA_FLAGS"] = f"--tf_xla_cpu_global_jit {result.get('TF_XLA_FLAGS', '')}".strip()
    return result


def onednn_switch(batch_size: int | None, data_format: str | None) -> dict[str, str]:
    """On, although TensorFlow leaves it off on older CPUs, with one exception.

    For a batch of one, TensorFlow 2.22 asks oneDNN for a weight layout that has no AVX2 kernel,
    and gets its reference convolution, a hundred times slower. Only oneDNN can do NCHW.
    """
    is_slow = batch_size == 1 and data_format != "NCHW" and "avx512f" not in host.cpu_flags()
    return {"TF_ENABLE_ONEDNN_OPTS": "0" if is_slow else "1"}


def _from_flags(settings: Settings) -> dict[str, str]:
    threads = settings.per_gpu_thread_count or None
    if settings.gpu_thread_mode == "gpu_shared":  # one pool for all the cards
        threads = (threads or 2) * (settings.num_gpus or len(settings.gpu_indices) or 1)
    growth = None if settings.allow_growth is None else str(settings.allow_growth).lower()
    values = {
        "TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT": settings.batchnorm_persistent,
        "TF_ENABLE_WINOGRAD_NONFUSED": settings.winograd_nonfused,
        "TF_SYNC_ON_FINISH": settings.sync_on_finish,
        "TF_AUTOTUNE_THRESHOLD": settings.autotune_threshold,
        "TF_GPU_THREAD_MODE": settings.gpu_thread_mode,
        "TF_GPU_THREAD_COUNT": threads,
        "TF_FORCE_GPU_ALLOW_GROWTH": growth,
    }
    return {
        name: value if isinstance(value, str) else str(int(value))
        for name, value in values.items()
        if value is not None
    }
