"""A library, a tool or the driver is missing, or two of them do not fit together."""

from harness.diagnosis.signature import Signature, Weight
from harness.protocol import Status

_LIBRARY_REMEDY = (
    "Install the package that holds the library, or put its folder on LD_LIBRARY_PATH (PATH on "
    "Windows). docs/stacks.md lists versions and Docker images that fit together."
)
_COMPILER_REMEDY = (
    "Install `nvidia-cuda-nvcc-cu12` (part of `tensorflow[and-cuda]`), or set "
    "XLA_FLAGS=--xla_gpu_cuda_data_dir to the CUDA folder that holds bin/ptxas and nvvm/."
)
_DRIVER_REMEDY = (
    "Reboot if the driver was updated since the last boot. Otherwise install a driver that is "
    "new enough for this CUDA or ROCm, as docs/stacks.md lists."
)

LIBRARY_NOT_LOADED = Signature(
    status=Status.BROKEN_STACK,
    weight=Weight.SYMPTOM,
    discovery=True,
    summary="TensorFlow cannot open a GPU library",
    patterns=(
        r"Could not (?:load dynamic|dlopen) library '(?P<detail>[^']{1,200})'",
        r"Couldn't open CUDA library (?P<detail>\S{1,200}\w)",
        r"Could not load dynamic library",
    ),
    remedy=_LIBRARY_REMEDY,
    example="Could not load dynamic library 'cudnn64_8.dll'; dlerror: cudnn64_8.dll not found",
)

ROWS = (
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.ROOT,
        discovery=True,
        card_seen=True,
        summary="The driver's kernel module and its library differ in version",
        patterns=(
            r"kernel version (?P<detail>[\d.]+ does not match DSO version \d+(?:\.\d+)*)",
            r"Driver/library version mismatch",
            r"NVRM: API mismatch",
        ),
        remedy=_DRIVER_REMEDY,
        example="kernel version 470.57.2 does not match DSO version 470.63.1 -- cannot find",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.ROOT,
        summary="The driver does not fit the runtime",
        patterns=(
            r"driver version is insufficient",
            r"unsupported display driver / cuda driver combination",
            r"forward compatibility was attempted on non supported HW",
            r"PTX was compiled with an unsupported toolchain",
            r"CUDA driver is a stub library",
        ),
        runtime_codes="INSUFFICIENT_DRIVER SYSTEM_DRIVER_MISMATCH COMPAT_NOT_SUPPORTED_ON_DEVICE "
        "CALL_REQUIRES_NEWER_DRIVER UNSUPPORTED_PTX_VERSION STUB_LIBRARY "
        "INCOMPATIBLE_DRIVER_CONTEXT SOFTWARE_VALIDITY_NOT_ESTABLISHED",
        library_codes="NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER NOT_SUPPORTED_INCOMPATIBLE_CUDART",
        remedy=_DRIVER_REMEDY,
        example="cudaGetDevice() failed. Status: CUDA driver version is insufficient for CUDA "
        "runtime version",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.ROOT,
        summary="cuDNN or MIOpen is not the version that TensorFlow was built with",
        patterns=(
            r"Loaded runtime CuDNN library: (?P<detail>.{1,60} compiled with:? \d+(?:\.\d+)*)",
            r"Loaded runtime CuDNN library",
            r"cuDNN version incompatibility",
        ),
        library_codes="VERSION_MISMATCH SUBLIBRARY_VERSION_MISMATCH SERIALIZATION_VERSION_MISMATCH",
        remedy="Install the version that TensorFlow was built with, and take other copies off "
        "LD_LIBRARY_PATH. docs/stacks.md lists the pairs.",
        example="Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.ROOT,
        discovery=True,
        card_seen=True,
        summary="This user may not open the GPU's device files",
        patterns=(
            r"/dev/kfd.{0,60} (?:Permission denied|not permitted)",
            r"(?:Permission denied|not permitted).{0,20}/dev/kfd",
            r"/dev/(?:dri/render|nvidia)\w{0,12}.{0,60} Permission denied",
            r"is not member of \"?(?:video|render)\"? group",
        ),
        remedy="Add the user to the `video` and `render` groups and log in again. Start a "
        "container with `--device /dev/kfd --device /dev/dri --group-add video`.",
        example="Unable to open /dev/kfd read-write: Permission denied",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.ROOT,
        discovery=True,
        card_seen=True,
        summary="The card's slot lacks the PCIe atomics that ROCm needs",
        patterns=(r"PCI rejects atomics",),
        remedy="Move the card to a PCIe 3.0 slot that is wired to the CPU.",
        example="kfd kfd: amdgpu: skipped device 1002:67df, PCI rejects atomics",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="XLA cannot find CUDA's compiler files",
        patterns=(
            r"(?P<detail>libdevice)(?:\.10\.bc)? not found",
            r"Failed to launch (?P<detail>ptxas|nvlink)",
            r"(?:Couldn't|Could not) find (?:a suitable version of )?(?P<detail>ptxas|nvlink)",
            r"No PTX compilation provider is available",
            r"ptxas.{0,80} Unsupported \.version",
            r"ptxas (?:too old|\S+ has a bug)",
        ),
        runtime_codes="JIT_COMPILER_NOT_FOUND JIT_COMPILATION_DISABLED",
        remedy=_COMPILER_REMEDY,
        example="INTERNAL: libdevice not found at ./libdevice.10.bc",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        survivable=True,
        summary="XLA cannot find CUDA's folder",
        patterns=(r"Can't find libdevice directory",),
        remedy=_COMPILER_REMEDY,
        example="Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice. This may result in",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="ROCm's compiler files cannot be found",
        patterns=(
            r"bitcode module (?:not found|is required by this HLO module but was not found)",
            r"(?:unable to|could not|cannot) find (?:ld\.lld|ROCm device library)",
            r"ld\.lld'?:? (?:not found|No such file)",
            r"fatal error: '(?P<detail>[\w/.]{1,80})' file not found",
            r"rocBLAS error: (?:Cannot read|Could not initialize Tensile)",
        ),
        remedy="Set ROCM_PATH to ROCm's folder (mostly /opt/rocm), and install the whole of ROCm "
        "with its compiler and headers. docs/stacks.md names Docker images that have it.",
        example="INTERNAL: bitcode module not found at ./opencl.bc",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="TensorFlow is not installed for this Python",
        patterns=(r"No module named '?tensorflow(?![\w.])",),
        remedy="Install `tensorflow` (`tensorflow[and-cuda]` for NVIDIA, `tensorflow-rocm` for "
        "AMD), or name an interpreter that has it with --python.",
        example="ModuleNotFoundError: No module named 'tensorflow'",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        survivable=True,
        summary="NumPy is not the version that TensorFlow was built for",
        patterns=(
            r"compiled using NumPy 1\.x cannot be run",
            r"ValueError: numpy\.\w+ size changed",
            r"numpy\._?core\.\w+ failed to import",
            r"_ARRAY_API not found",
            r"module compiled against (?:API|ABI) version",
            r"module 'numpy' has no attribute '(?:object|bool|int|float|typeDict)'",
            r"was removed in the NumPy 2\.0 release",
        ),
        remedy="Install the NumPy that this TensorFlow asks for: `numpy<2` before TensorFlow "
        "2.18, `numpy<1.19` for 2.2. `pip check` names the conflict.",
        example="A module that was compiled using NumPy 1.x cannot be run in",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="protobuf is not the version that TensorFlow was built for",
        patterns=(
            r"Descriptors can ?not be created directly",
            r"Detected (?:incompatible|mismatched) Protobuf Gencode",
            r"cannot import name '\w+' from 'google\.protobuf",
        ),
        remedy="Install the protobuf that this TensorFlow asks for: `protobuf<3.21` before "
        "TensorFlow 2.9. `pip check` names the conflict.",
        example="TypeError: Descriptors cannot be created directly.",
    ),
    LIBRARY_NOT_LOADED,
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.SYMPTOM,
        discovery=True,
        summary="TensorFlow skipped the GPUs, because it cannot open one of their libraries",
        patterns=(r"Cannot dlopen some GPU libraries", r"Skipping registering GPU devices"),
        remedy=f"{_LIBRARY_REMEDY} TF_CPP_MAX_VLOG_LEVEL=3 makes TensorFlow name the library.",
        example="Cannot dlopen some GPU libraries. Please make sure the missing libraries",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="A library is missing or of the wrong version",
        patterns=(
            r"(?P<detail>lib[\w.+-]{1,80}): cannot open shared object file",
            r"cannot open shared object file",
            r"Could not (?:load|locate) (?:library )?(?P<detail>[\w.+-]{1,80}\.(?:dll|so[.\d]*\d))",
            r"Could not find '(?P<detail>\w{1,80}\.dll)'",
            r"Unable to load any of \{(?P<detail>[\w.]{1,80})",
            r"Cannot load symbol (?P<detail>\w{1,80})",
            r"DLL load failed",
            r"cannot allocate memory in static TLS block",
            r"Library not loaded: (?P<detail>\S{1,200})",
            r"undefined symbol: ",
            r"version [`'](?P<detail>[\w.]{1,40})' not found",
            r"exit (?:code|status):? \(?(?:-1073741515|3221225781|0xC0000135)",
        ),
        runtime_codes="SHARED_OBJECT_INIT_FAILED SHARED_OBJECT_SYMBOL_NOT_FOUND FILE_NOT_FOUND",
        library_codes="SUBLIBRARY_LOADING_FAILED NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE "
        "RUNTIME_PREREQUISITE_MISSING NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING",
        remedy=_LIBRARY_REMEDY,
        example="ImportError: librccl.so.1: cannot open shared object file: No such file",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        summary="The GPU's driver could not be started",
        patterns=(r"failed call to (?:cu|hip)Init", r"could not retrieve \w+ device count"),
        runtime_codes="NOT_INITIALIZED INITIALIZATION_ERROR STARTUP_FAILURE SYSTEM_NOT_READY "
        "DEVICE_NOT_LICENSED OPERATING_SYSTEM MPS_CONNECTION_FAILED MPS_RPC_FAILURE "
        "MPS_SERVER_NOT_READY MPS_MAX_CLIENTS_REACHED MPS_MAX_CONNECTIONS_REACHED",
        remedy="Reload the driver or reboot, then run `python -m harness doctor`. A machine with "
        "NVSwitch needs NVIDIA's fabric manager running.",
        example="failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.SYMPTOM,
        summary="A GPU library could not be started",
        patterns=(
            r"DNN library (?:is not found|initialization failed)",
            r"Attempting to perform BLAS operation using StreamExecutor without BLAS support",
            r"No BLAS support for stream",
        ),
        library_codes="NOT_INITIALIZED LICENSE_ERROR",
        remedy="Check that the library and the driver fit this TensorFlow (`python -m harness "
        "doctor`, docs/stacks.md), and that no other program fills the card's memory.",
        example="FailedPreconditionError: DNN library initialization failed.",
    ),
    Signature(
        status=Status.BROKEN_STACK,
        weight=Weight.SYMPTOM,
        summary="TensorFlow's installation is incomplete",
        patterns=(
            r"Failed to load the native TensorFlow runtime",
            r"No module named '(?P<detail>(?:numpy|google|absl|ml_dtypes|_pywrap_tensor)[\w.]*)'",
            r"No module named '(?P<detail>tensorflow\.python[\w.]*)'",
        ),
        remedy="Install TensorFlow afresh in a clean environment, as docs/stacks.md shows.",
        example="Failed to load the native TensorFlow runtime.",
    ),
)
