"""The names of the codes that say more than "a call failed", by their numbers."""

# CUDA's driver, its runtime since 10.1 and HIP share these.
RUNTIME = {
    2: "OUT_OF_MEMORY",
    3: "NOT_INITIALIZED",
    35: "INSUFFICIENT_DRIVER",
    98: "INVALID_DEVICE_FUNCTION",
    100: "NO_DEVICE",
    101: "INVALID_DEVICE",
    200: "INVALID_IMAGE",
    209: "NO_BINARY_FOR_GPU",
    214: "ECC_UNCORRECTABLE",
    218: "INVALID_PTX",
    222: "UNSUPPORTED_PTX_VERSION",
    700: "ILLEGAL_ADDRESS",
    701: "LAUNCH_OUT_OF_RESOURCES",
    702: "LAUNCH_TIMEOUT",
    719: "LAUNCH_FAILED",
    803: "SYSTEM_DRIVER_MISMATCH",
}

# By the name that each library gives to success. cuDNN 9's numbers start at 1000.
LIBRARIES = {
    "miopenStatusSuccess": {1: "NOT_INITIALIZED", 4: "ALLOC_FAILED", 6: "NOT_IMPLEMENTED"},
    "CUDNN_STATUS_SUCCESS": {
        1: "NOT_INITIALIZED",
        2: "ALLOC_FAILED",
        6: "ARCH_MISMATCH",
        9: "NOT_SUPPORTED",
        1001: "NOT_INITIALIZED",
        1002: "SUBLIBRARY_VERSION_MISMATCH",
        1008: "SUBLIBRARY_LOADING_FAILED",
        3000: "NOT_SUPPORTED",
        3007: "NOT_SUPPORTED_ARCH_MISMATCH",
        4003: "INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        4004: "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    },
}
