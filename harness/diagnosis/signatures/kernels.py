"""A kernel does not exist, or failed to compile, launch or run."""

from harness.diagnosis.signature import Signature, Weight
from harness.protocol import Status

UNSUPPORTED = (
    Signature(
        status=Status.UNSUPPORTED_OP,
        summary="An operation has no kernel for this layout",
        patterns=(
            r"only supports? (?:the )?(?:NHWC|NCHW|NDHWC|channels_last)",
            r"only (?:NHWC|NCHW) (?:data |tensor )?format is supported",
            r"(?:NCHW|NHWC)\W.{0,40} is not supported on (?:the )?CPU",
            r"Unsupported (?:data|tensor) (?:format|layout)",
        ),
        library_codes="NOT_SUPPORTED_LAYOUT",
        remedy="Use the other --data_format. A CPU without oneDNN takes NHWC alone.",
        example="InvalidArgumentError: Conv2DCustomBackpropInputOp only supports NHWC.",
    ),
    Signature(
        status=Status.UNSUPPORTED_OP,
        summary="An operation has no kernel for this type",
        patterns=(
            r"No OpKernel was registered to support Op '(?P<detail>\w+)'",
            r"No OpKernel was registered",
            r"No registered '(?P<detail>\w+)' OpKernel",
            r"Could not find (?:valid )?device for node",
            r"no supported kernel for \w+ devices is available",
            r"Value for attr '\w+' of (?P<detail>\w+) is not in the list of allowed values",
            r"has DataType (?P<detail>\w+) not in list of allowed values",
            r"(?:Invalid|Unsupported) DNN data type",
            r"Unsupported (?:data ?type|element type|convolution datatype)",
            r"Detected unsupported operations when trying to compile",
            r"op currently (?:does not support|only supports)",
            r"(?:bfloat16|bf16|float16|fp16)\W.{0,40}(?:is not|only) supported ",
            r"A deterministic GPU implementation of .{0,100} is not currently available",
        ),
        library_codes="NOT_SUPPORTED_DATA_TYPE NOT_IMPLEMENTED UNSUPPORTED_OP EXCLUDED_FROM_BUILD",
        example="Value for attr 'T' of bfloat16 is not in the list of allowed values: half, float",
    ),
    Signature(
        status=Status.UNSUPPORTED_OP,
        weight=Weight.SYMPTOM,
        survivable=True,
        summary="The vendor's library does not support this operation",
        library_codes="NOT_SUPPORTED NOT_SUPPORTED_GRAPH_PATTERN NOT_SUPPORTED_SHAPE "
        "NOT_SUPPORTED_PADDING",
        example="UNKNOWN: CUDNN_STATUS_NOT_SUPPORTED",
    ),
)

FAULTS = (
    Signature(
        status=Status.KERNEL_FAILURE,
        summary="A kernel touched memory that is not its own",
        patterns=(
            r"Memory access fault by GPU",
            r"illegal memory access was encountered",
            r"misaligned address",
            r"Xid \([^)]{0,40}\): 31\b",
            r"amdgpu.{0,80} (?:page fault|GPU fault detected|VM fault)",
            r"L2_PROTECTION_FAULT_STATUS",
        ),
        runtime_codes="ILLEGAL_ADDRESS MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE MEMORY_FAULT "
        "MEMORY_APERTURE_VIOLATION",
        example="Memory access fault by GPU node-1 (Agent handle: 0x55d0) on address 0x7f00000.",
    ),
    Signature(
        status=Status.KERNEL_FAILURE,
        summary="A kernel faulted on the GPU",
        patterns=(
            r"unspecified launch failure",
            r"device-side assert triggered",
            r"an illegal instruction was encountered",
            r"too many resources requested for launch",
            r"invalid configuration argument",
            r"Queue \S+ aborting with error",
            r"callbackQueue aborting with",
            r"Xid \([^)]{0,40}\): (?:13|32|43|69)\b",
        ),
        runtime_codes="LAUNCH_FAILED LAUNCH_FAILURE PRIOR_LAUNCH_FAILURE ILLEGAL_INSTRUCTION "
        "HARDWARE_STACK_ERROR INVALID_PC ASSERT LAUNCH_OUT_OF_RESOURCES INVALID_CONFIGURATION "
        "EXCEPTION OUT_OF_REGISTERS INVALID_PACKET_FORMAT",
        example="failed to synchronize the stop event: CUDA_ERROR_LAUNCH_FAILED",
    ),
)

SYMPTOMS = (
    Signature(
        status=Status.KERNEL_FAILURE,
        weight=Weight.SYMPTOM,
        summary="cuDNN or MIOpen could not start on this GPU",
        patterns=(r"could not create (?:cudnn|miopen) handle",),
        remedy="TensorFlow may have left the library no memory: pass --allow_growth (or set "
        "TF_FORCE_GPU_ALLOW_GROWTH=true) and end other users of the card. Otherwise run "
        "`python -m harness doctor`.",
        example="Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
    ),
    Signature(
        status=Status.KERNEL_FAILURE,
        weight=Weight.SYMPTOM,
        summary="A kernel failed to compile",
        patterns=(
            r"Code object build failed",
            r"comgr status = ",
            r"AMD_COMGR_ACTION_\w+: ERROR",
            r"HIPRTC_ERROR_",
            r"NVRTC_ERROR_",
            r"MIOpen.{0,200} (?:Failed to compile|Can't find file|Failed cd )",
            r"JIT compilation failed",
            r"ptxas (?:exited with non-zero|fatal)",
            r"LLVM ERROR: ",
            r"Failed to compile (?:generated PTX|Triton|ptx)",
            r"Compilation failure: ",
            r"ld\.lld execute fail",
        ),
        library_codes="INTERNAL_ERROR_COMPILATION_FAILED",
        example="MIOpen Error: hipoc_program.cpp:304: Code object build failed. Source: conv.cl",
    ),
    Signature(
        status=Status.KERNEL_FAILURE,
        weight=Weight.SYMPTOM,
        summary="No algorithm worked for a convolution or a matrix product",
        patterns=(
            r"Failed to (?:get|find) (?:a )?conv(?:olution)? algorithm",
            r"No algorithm (?:worked|without scratch worked)",
            r"Failed to determine best cudnn convolution algorithm",
            r"All algorithms tried for .{0,2000} failed",
            r"Autotuning failed",
            r"Autotuner could not",
            r"No valid config found",
            r"Check failed: .{0,80}GetConvolve\w*Algorithms",
            r"No suitable algorithm was found",
            r"could not create a primitive",
        ),
        example="UnknownError: Failed to get convolution algorithm. This is probably because cuDNN",
    ),
    Signature(
        status=Status.KERNEL_FAILURE,
        weight=Weight.SYMPTOM,
        # ROCm builds say "cuDNN" too: never infer the vendor from these lines.
        summary="A kernel failed to launch",
        patterns=(
            r"launch failure ?: (?P<detail>input shape ?\(?\[[\d, ]{1,80}\]\)?)",
            r"(?:cuDNN|MIOpen|DNN)[\w ]{0,60} launch (?:failure|failed)",
            r"Blas [\w ]{1,40} launch failed",
            r"failed to enqueue [\w ]{1,60} on stream",
            r"failed to (?:run|launch) (?:cuBLAS|rocBLAS|CUDA|ROCM|HIP|GPU) (?:routine|kernel)",
            r"Non-OK-status: (?:Gpu|Cuda)LaunchKernel",
            r"Unable to launch (?:cuBLAS|convolution)",
            r"Failed to launch (?:gpuprim|cub)::",
            r"Failed to call (?:Then|Do)(?:Rnn|Pool|Conv|Batch|Blas)",
            r"Failed to load (?:in-memory CUBIN|PTX text|HSACO)",
        ),
        example="InternalError: cuDNN launch failure : input shape ([8,64,56,56])",
    ),
    Signature(
        status=Status.KERNEL_FAILURE,
        weight=Weight.SYMPTOM,
        summary="A call to the GPU failed",
        patterns=(
            r"MIOpen Error: ",
            r"rocBLAS error",
            r"GPU sync failed",
            r"Unexpected Event status",
            r"stream did not block host until done",
            r"(?:CPU->GPU|GPU->CPU|GPU->GPU) Memcpy failed",
            r"(?:CUDA|HIP) error: ",
            r"<unknown cudnn status: (?P<detail>\d+)>",
        ),
        runtime_codes="*",
        library_codes="*",
        example="UNKNOWN: CUDNN_STATUS_EXECUTION_FAILED",
    ),
)
