"""The card is gone, too old or too new for the stack, or not there."""

from harness.diagnosis.signature import Signature, Weight
from harness.protocol import Status

LOST = (
    Signature(
        status=Status.DEVICE_LOST,
        weight=Weight.ROOT,
        summary="The GPU's memory or link has an uncorrectable fault",
        patterns=(
            r"uncorrectable (?:ECC|NVLink|hardware) error",
            r"Xid \([^)]{0,40}\): (?:48|64|74|94|95|140)\b",
            r"amdgpu.{0,80} [1-9]\d* uncorrectable hardware errors",
            r"HW Exception by GPU.{0,80}reason ?: ?ECC",
        ),
        runtime_codes="ECC_UNCORRECTABLE ECC_NOT_CORRECTABLE NVLINK_UNCORRECTABLE CONTAINED",
        remedy="Reset the card or reboot before measuring again. If the fault returns, read the "
        "card's ECC counters: the hardware may need replacing.",
        example="could not synchronize: CUDA_ERROR_ECC_UNCORRECTABLE",
    ),
    Signature(
        status=Status.DEVICE_LOST,
        weight=Weight.ROOT,
        summary="The driver's watchdog ended a kernel that ran too long",
        patterns=(r"launch timed out and was terminated",),
        runtime_codes="LAUNCH_TIMEOUT",
        remedy="Use a card that drives no display, or a smaller --batch_size. Reset the card or "
        "reboot before measuring again.",
        example="Error polling for event status: CUDA_ERROR_LAUNCH_TIMEOUT",
    ),
    Signature(
        status=Status.DEVICE_LOST,
        weight=Weight.ROOT,
        summary="The GPU hung, was reset or left the bus",
        patterns=(
            r"HW Exception by GPU",
            r"GPU Hang:?(?![a-z])",
            r"GPU (?:has )?fallen off the bus",
            r"GPU is lost",
            r"GPU_IS_LOST",
            r"GPU requires reset",
            r"Unable to determine the device handle for GPU",
            r"Xid \([^)]{0,40}\): (?:8|38|61|62|79|109|119|120|154)\b",
            r"GPU reset(?: begin| succeeded|\(\d+\))",
            r"ring \S{1,30} timeout",
            r"VRAM is lost",
            r"device lost from bus",
            r"qcm fence wait loop timeout",
            r"MES (?:failed to respond|might be in unrecoverable state)",
            r"DXGI_ERROR_DEVICE_(?:HUNG|REMOVED|RESET)",
        ),
        runtime_codes="FATAL",
        example="[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring comp_1.0.0 timeout",
    ),
)

UNSUPPORTED = (
    Signature(
        status=Status.UNSUPPORTED_ARCH,
        weight=Weight.ROOT,
        discovery=True,
        card_seen=True,
        summary="TensorFlow ignores this GPU's architecture",
        patterns=(
            r"Ignoring (?:visible )?gpu device.{0,300} with AMDGPU \w+ ?: ?(?P<detail>\w+)",
            r"Ignoring (?:visible )?gpu device.{0,300} (?P<detail>compute capability \d+\.\d)\. ",
            r"Ignoring (?:visible )?gpu device.{0,300} with Cuda compute capability",
        ),
        example="Ignoring visible gpu device (device: 0, name: Radeon RX 6700 XT, pci bus id: "
        "0000:03:00.0) with AMDGPU version : gfx1031. The supported AMDGPU versions are gfx1030.",
    ),
    Signature(
        status=Status.NO_DEVICE,
        weight=Weight.ROOT,
        discovery=True,
        card_seen=True,
        summary="TensorFlow ignores a GPU with few cores",
        patterns=(r"Ignoring (?:visible )?gpu device.{0,300} (?:core|multiprocessor) count",),
        remedy="Set TF_MIN_GPU_MULTIPROCESSOR_COUNT to the card's count.",
        example="Ignoring visible gpu device (device: 1, name: Quadro K620) with core count: 3.",
    ),
    Signature(
        status=Status.UNSUPPORTED_ARCH,
        weight=Weight.ROOT,
        summary="The stack has no code for this GPU",
        patterns=(
            r"no kernel image is available",
            r"invalid device function",
            r"device kernel image is invalid",
            r"Unable to find code object for all current devices",
            r"No device code available for (?:function|agent)",
            r"No compatible code objects found",
            r"Tensile.{0,300} for GPU arch ?: ?(?P<detail>\w+)",
            r"TensileLibrary_(?:lazy_)?(?P<detail>gfx\w+)\.\w+: (?:No such|Illegal seek)",
            r"rocBLAS error: Cannot read.{0,300}(?P<detail>gfx\d\w+)",
            r"'(?P<detail>gfx\w+|sm_\w+)' is not a recognized processor",
            r"Value '(?P<detail>sm_\w+)' is not defined for option 'gpu-name'",
            r"Unsupported (?:gpu architecture|\.target|HIP gpu architecture)",
            r"Unsupported AMDGPU (?:ISA )?version",
            r"XLA requires ptxas version .{0,40} to support",
            r"PTX JIT compilation failed",
            r"SM \S+ is not supported by this version of cuDNN",
        ),
        runtime_codes="NO_BINARY_FOR_GPU NO_KERNEL_IMAGE_FOR_DEVICE INVALID_PTX INVALID_IMAGE "
        "INVALID_KERNEL_IMAGE INVALID_KERNEL_FILE INVALID_DEVICE_FUNCTION INVALID_ISA "
        "INVALID_ISA_NAME INVALID_CODE_OBJECT",
        library_codes="ARCH_MISMATCH NOT_SUPPORTED_ARCH_MISMATCH",
        example='"hipErrorNoBinaryForGpu: Unable to find code object for all current devices!"',
    ),
)

NO_DRIVER = Signature(
    status=Status.NO_DEVICE,
    discovery=True,
    summary="No NVIDIA driver is loaded",
    patterns=(
        r"cuInit.{0,80}\(303\)",
        r"cuInit.{0,40} error:? 303",
        r"kernel driver does not appear to be running on this host",
        r"dynamic library '(?:libcuda\.so[.\d]*|nvcuda\.dll)",
        r"NVIDIA Driver was not detected",
        r"couldn't communicate with the NVIDIA driver",
        r"no NVIDIA GPU device is present",
    ),
    remedy="Install NVIDIA's driver and check it with `nvidia-smi`. Start a container with "
    "`--gpus all`.",
    example="failed call to cuInit: INTERNAL: CUDA error: Failed call to cuInit: "
    "UNKNOWN ERROR (303)",
)

ABSENT = (
    NO_DRIVER,
    Signature(
        status=Status.NO_DEVICE,
        discovery=True,
        summary="The driver shows no GPU",
        patterns=(
            r"no (?:CUDA|ROCm|HIP)-capable device is (?:detected|available)",
            r"No (?:CUDA|HIP) GPUs are available",
            r"ROCk module is NOT loaded",
            r"/dev/kfd.{0,40} No such file",
            r"could not select device driver.{0,40} with capabilities",
        ),
        runtime_codes="NO_DEVICE",
        example="failed call to hipInit: HIP_ERROR_NoDevice",
    ),
    Signature(
        status=Status.NO_DEVICE,
        summary="The GPU that was asked for is busy or does not exist",
        patterns=(
            r"CUDA-capable devices?(?:\(s\))? \S+ busy or unavailable",
            r"invalid device ordinal",
            r"'visible_device_list' listed an invalid",
        ),
        runtime_codes="INVALID_DEVICE DEVICE_UNAVAILABLE DEVICES_UNAVAILABLE DEVICE_ALREADY_IN_USE "
        "INVALID_AGENT",
        remedy="Check --gpu_indices and the *_VISIBLE_DEVICES variables. A card in exclusive mode "
        "takes one process at a time.",
        example="failed to create context: CUDA_ERROR_DEVICE_UNAVAILABLE",
    ),
    Signature(
        status=Status.NO_DEVICE,
        weight=Weight.SYMPTOM,
        summary="An operation was placed on a GPU that TensorFlow does not have",
        patterns=(
            r"explicitly assigned to \S{0,80}GPU:\d+ but available devices",
            r"no devices matching that specification are registered",
            r"device:GPU:\d+ unknown device",
        ),
        example="node conv0 was explicitly assigned to /device:GPU:0 but available devices are "
        "[ /job:localhost/replica:0/task:0/device:CPU:0 ]",
    ),
)
