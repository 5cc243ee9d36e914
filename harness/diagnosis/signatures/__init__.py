"""The table of known failures. A line belongs to the first row that matches it.

The names of codes come from cuda.h, driver_types.h, cudnn_graph.h, cublas_api.h, nccl.h,
hip_runtime_api.h, hsa.h, miopen.h and rocblas-types.h.
"""

from harness.diagnosis.signatures import card, harmless, kernels, memory, process, stack

TABLE = (
    *harmless.ROWS,
    *card.LOST,
    *card.UNSUPPORTED,
    *memory.ROWS,
    *card.ABSENT,
    *stack.ROWS,
    *kernels.UNSUPPORTED,
    *kernels.FAULTS,
    *process.COLLECTIVES,
    *kernels.SYMPTOMS,
    *process.OTHERS,
)
