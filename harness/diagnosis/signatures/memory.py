"""Memory ran out, on the host or on the device."""

from harness.diagnosis.signature import Signature, Weight
from harness.protocol import Status

HOST_REMEDY = (
    "Use a smaller --batch_size, end other programs, or raise the host's memory limit "
    "(`ulimit -v`, the container's --memory, the job's --mem)."
)

ANY_MEMORY = Signature(
    status=Status.OUT_OF_MEMORY,
    summary="Memory ran out",
    patterns=(r"ResourceExhaustedError", r"Resource exhausted:", r"RESOURCE_EXHAUSTED"),
    example="tensorflow.python.framework.errors_impl.ResourceExhaustedError: 2 root error(s)",
)

ROWS = (
    Signature(
        status=Status.OUT_OF_MEMORY,
        weight=Weight.ROOT,
        summary="The host's out-of-memory killer ended the process",
        patterns=(
            r"Out of memory: Kill(?:ed)? process",
            r"invoked oom-killer",
            r"oom-kill:constraint",
            r"oom[-_]kill event",
            r"oom[-_]kill events",
            r"Memory cgroup out of memory",
            r"oom_reaper: reaped process",
            r'OOMKilled:?(?!"?[:=]? ?false)',
            r"killed by (?:the )?(?:cgroup out-of-memory|OOM killer|systemd-oomd)",
            r"Exceeded (?:job|step) memory limit",
        ),
        remedy=HOST_REMEDY,
        example="[8123.4] Out of memory: Killed process 4242 (python) total-vm:31456780kB",
    ),
    Signature(
        status=Status.OUT_OF_MEMORY,
        summary="The host ran out of memory",
        patterns=(
            r"std::bad_alloc",
            r"St9bad_alloc",
            r"MemoryError",
            r"_ArrayMemoryError",
            r"Cannot allocate memory:?(?! in static TLS)",
            r"failed to map segment from shared object",
            r"cannot map zero-fill pages",
            r"OOM when allocating .{0,200}(?:device:CPU|allocator (?:mkl)?cpu)",
            r"LLVM ERROR: (?:out of memory|Unable to allocate section memory)",
            r"OpenBLAS.{0,40} (?:Memory allocation|malloc) (?:still )?failed",
            r"memory allocation of \d+ bytes failed",
            r"paging file is too small",
            r"exit (?:code|status):? \(?(?:-1073741801|3221225495|0xC0000017)",
        ),
        library_codes="INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        remedy=HOST_REMEDY,
        example="ImportError: libtensorflow_cc.so.2: failed to map segment from shared object",
    ),
    Signature(
        status=Status.OUT_OF_MEMORY,
        summary="The host could not start a thread, for want of memory or under a process limit",
        patterns=(
            r"pthread_create(?:\(\))? failed",
            r"can't start new thread",
            r"Thread creation failed",
            r"what\(\): +Resource temporarily unavailable",
        ),
        remedy="Raise `ulimit -v` and `ulimit -u` (in a container, --memory and --pids-limit), or "
        "lower --num_intra_threads and --num_inter_threads.",
        example="Check failed: ret == 0 (11 vs. 0)Thread tf_Compute creation via pthread_create() "
        "failed.",
    ),
    Signature(
        status=Status.OUT_OF_MEMORY,
        survivable=True,
        summary="The device could not grant an allocation",
        patterns=(
            r"failed to alloc(?:ate)? \d[\d.]* ?\w* .{0,40}(?:from device|on host)",
            r"Allocator \(\w+\) ran out of memory",
            r"algorithm_picker.{0,80} Out of memory",
            r"could not allocate pinned host memory",
        ),
        example="failed to allocate 7.43G (7976923136 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY",
    ),
    Signature(
        status=Status.OUT_OF_MEMORY,
        summary="The device ran out of memory",
        patterns=(
            r"OOM when allocating (?P<detail>tensor (?:with|of) shape ?\[[\d, ]{0,80}\])",
            r"OOM when allocating",
            r"Out of memory (?:while trying to allocate|allocating)",
            r"(?:CUDA|HIP)(?: error| failure)?:? '?out of memory",
            r"(?:status|error): out of memory",
            r"OutOfMemoryError",
            r"Memory not available to allocate buffer",
            r"(?:Failed|Unable) to allocate (?:the requested |\w+ )?(?:scratch|workspace|memory)",
            r"Failed to allocate request for",
            r"(?:hip|cuda)Malloc\w*(?:\(\))? failed",
            r"Hip error creating buffer",
            r"Dst tensor is not initialized",
        ),
        runtime_codes="OUT_OF_MEMORY MEMORY_ALLOCATION OUT_OF_RESOURCES INVALID_ALLOCATION",
        library_codes="ALLOC_FAILED ALLOCATION_FAILED MEMORY_ERROR "
        "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        example="OOM when allocating tensor with shape[64,64,224,224] and type float on "
        "/job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc",
    ),
    ANY_MEMORY,
)
