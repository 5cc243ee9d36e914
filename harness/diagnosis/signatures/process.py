"""Peers, numbers that went bad, and processes that stalled or were stopped."""

from harness.diagnosis.signature import Signature, Weight
from harness.protocol import Status

COLLECTIVES = (
    Signature(
        status=Status.COLLECTIVE_FAILURE,
        summary="NCCL or RCCL failed",
        patterns=(
            r"NCCL WARN ",
            r"RCCL WARN ",
            r"NCCL: (?:unhandled|internal|invalid|remote)",
            r"RCCL: (?:unhandled|internal|invalid|remote)",
            r"[NR]CCL operation .{0,300} failed",
            r"[NR]CCL failure",
            r"NCCL error",
            r"RCCL error",
            r"Error invoking (?:nccl|rccl)\w*",
            r"nccl(?:CommInit|All|Broadcast|Reduce|Group)\w* failed",
            r"ncclUnhandledCudaError",
            r"ncclSystemError",
            r"ncclInternalError",
            r"ncclInvalidArgument",
            r"ncclInvalidUsage",
            r"ncclRemoteError",
            r"ncclTimeout",
            r"unhandled (?:system|cuda) error",
        ),
        survivable=True,
        remedy="Run again with NCCL_DEBUG=WARN, which RCCL reads too. In a container, give more "
        "shared memory (`--ipc=host` or `--shm-size=16g`). NCCL_P2P_DISABLE=1 shows whether the "
        "link between the cards is at fault.",
        example="host:71:140 [0] include/shm.h:48 NCCL WARN Error while creating shared memory",
    ),
    Signature(
        status=Status.COLLECTIVE_FAILURE,
        weight=Weight.SYMPTOM,
        summary="Another worker failed or cannot be reached",
        patterns=(
            r"Aborting Ring(?:Reduce|Gather) with",
            r"Unavailable: .{0,100}(?:Socket closed|Connection re|failed to connect)",
            r"UnavailableError: .{0,100}(?:Socket closed|Connection re|failed to connect)",
            r"failed to connect to all addresses",
            r"Connection (?:reset|closed) by (?:remote )?peer",
            r"Additional GRPC error information",
            r"Collective ops is aborted",
            r"Collective has timed out",
            r"Collective op \S+ (?:has )?timed out",
            r"coordination service.{0,200} (?:error|unavailable|timed out|has shut down)",
            r"Error reported (?:from|to) (?:/job:worker|coordination service)",
            r"task:\d+ (?:heartbeat timeout|is unavailable|unexpectedly tried to connect)",
            r"tasks are unhealthy \(stopped sending heartbeats",
            r"Bad status from Complete(?:Group|Instance)Distributed",
            r"incarnation doesn't match",
            r"Barrier timed out",
            r"Cluster check alive failed",
            r"Horovod has been shut down",
            r"HorovodInternalError",
        ),
        example="Aborting RingReduce with UNAVAILABLE: Connection reset by peer",
    ),
)

OTHERS = (
    Signature(
        status=Status.NON_FINITE,
        summary="The loss or a tensor is NaN or infinite",
        patterns=(
            r"Tensor had (?:NaN|Inf)",
            r"Model diverged with loss = NaN",
            r"NaN loss during training",
            r"Invalid loss, terminating training",
            r"Nan in summary histogram",
            r"Detected Infinity or NaN",
            r"loss: -?(?:nan|inf)\b",
            r"loss = -?(?:nan|inf)\b",
            r"loss=-?(?:nan|inf)\b",
        ),
        example="InvalidArgumentError: LossTensor is inf or nan : Tensor had NaN values",
    ),
    Signature(
        status=Status.CRASH,
        summary="This TensorFlow needs CPU instructions that the machine lacks",
        patterns=(
            r"compiled to use (?P<detail>\S{1,20}) instructions, but these aren't available",
        ),
        remedy="Use a TensorFlow built without them, or pass the host's CPU through to the "
        "virtual machine.",
        example="The TensorFlow library was compiled to use AVX instructions, but these aren't "
        "available on your machine.",
    ),
    Signature(
        status=Status.HANG,
        weight=Weight.SYMPTOM,
        survivable=True,
        summary="The process made no progress",
        patterns=(
            r"Timeout \(\d+:\d\d:\d\d[.\d]*\)!",
            r"task \S+ blocked for more than \d+ seconds",
            r"soft lockup - CPU",
        ),
        example="INFO: task python3:2711 blocked for more than 120 seconds.",
    ),
    Signature(
        status=Status.INTERRUPTED,
        weight=Weight.SYMPTOM,
        summary="The scheduler ended the job",
        patterns=(r"(?:JOB|STEP) \S+ ON \S+ CANCELLED AT",),
        example="slurmstepd: error: *** JOB 81 ON n1 CANCELLED AT 2024-05-01 DUE TO TIME LIMIT ***",
    ),
)
