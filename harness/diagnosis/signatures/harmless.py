"""Alarming lines that healthy runs print. They come first, so that no other row sees them."""

from harness.diagnosis.signature import Signature
from harness.protocol import Status

ROWS = (
    Signature(
        status=Status.OK,
        summary="The allocator lacked room for a faster algorithm, and a slower one ran",
        patterns=(
            r"caller indicates that this is not a failure",
            r"Garbage collection: deallocate free memory",
            r"Falling back to (?:a |the )?default algorithm",
            r"omitted potentially buggy algorithm",
        ),
        example="Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with "
        "freed_by_count=0. The caller indicates that this is not a failure",
    ),
    Signature(
        status=Status.OK,
        summary="An optional part is missing",
        patterns=(
            r"(?:load|dlopen) .{0,40}(?:lib)?(?:nvinfer|cupti).{0,200} dlerror",
            r"dynamic library '(?:lib)?(?:nvinfer|cupti)\w*",
            r"Cannot dlopen some TensorRT",
            r"TF-TRT Warning",
            r"CUPTI_ERROR_",
            r"Unable to register \w+ factory",
            r"'MessageFactory' object has no attribute 'GetPrototype'",
            r"Relying on driver to perform ptx compilation",
            r"Falling back to the CUDA driver for PTX compilation",
            r"Couldn't (?:get|invoke) ptxas",
            r"could not open file to read NUMA node",
            r"Google authentication bearer token failed",
        ),
        example="Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: "
        "cannot open shared object file",
    ),
    Signature(
        status=Status.OK,
        summary="A library reports on its own work",
        patterns=(
            r"[NR]CCL INFO ",
            r"(?:NCCL|RCCL) WARN (?:NUMA auto balancing|Missing \"iommu=pt\")",
            r"MIOpen\(\w+\)[ \d.]{0,20}: (?:Info|Warning|Command)",
            r"Delay kernel timed out",
            r"Results mismatch between different convolution algorithms",
            r"Error occurred when finalizing GeneratorDataset",
            r"aborting with status: OUT_OF_RANGE",
        ),
        runtime_codes="NOT_READY PEER_ACCESS_ALREADY_ENABLED DEINITIALIZED CUDART_UNLOADING",
        library_codes="SUCCESS",
        example="MIOpen(HIP): Warning [SQLiteBase] Unable to read system database file:gfx900.kdb",
    ),
)
