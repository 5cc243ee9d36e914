"""This machine's place in a job of several: from flags, else TF_CONFIG, else Slurm."""

import json
import re
from collections.abc import Mapping, Sequence

from harness.errors import UsageError
from harness.results.record import Cluster

_SLURM_FIRST_PORT = 8888  # as TensorFlow's own SlurmClusterResolver
_MOST_HOSTS = 10_000
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})")


def find(
    hosts: Sequence[str], task_index: int | None, environ: Mapping[str, str]
) -> Cluster | None:
    """None for a job of one machine."""
    if tuple(hosts) == ("none",):  # under srun, say, for each node to measure itself alone
        return None
    if hosts:
        source, index = "--worker_hosts", 0
    elif environ.get("TF_CONFIG", "").strip() not in ("", "{}"):
        source, (hosts, index) = "TF_CONFIG", _from_tf_config(environ["TF_CONFIG"])
    elif environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        source, (hosts, index) = "Slurm", _from_slurm(environ)
    elif task_index:
        raise UsageError("--task_index needs --worker_hosts.")
    else:
        return None
    index = index if task_index is None else task_index
    for host in hosts:
        match = _HOST_AND_PORT.fullmatch(host)
        if not match or not 0 < int(match[1]) < 2**16:
            raise UsageError(f"{source}: {host!r} is not host:port, as in node1:2222.")
    if len(set(hosts)) < len(hosts):
        raise UsageError(f"{source} names the same host:port twice.")
    if not 0 <= index < len(hosts):
        raise UsageError(f"{source} names {len(hosts)} workers, so there is no task index {index}.")
    return Cluster(hosts=tuple(hosts), task_index=index) if len(hosts) > 1 else None


def _from_tf_config(text: str) -> tuple[list[str], int]:
    try:
        config = json.loads(text)
        jobs, task = config["cluster"], config["task"]
        if others := sorted({*jobs, task["type"]} - {"chief", "worker"}):
            raise UsageError(f"TF_CONFIG: every machine is a worker here; remove {others[0]!r}.")
        chiefs = jobs.get("chief", [])
        index = int(task["index"]) + (len(chiefs) if task["type"] == "worker" else 0)
        return [str(host) for host in (*chiefs, *jobs.get("worker", []))], index
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        shape = (
            '{"cluster": {"worker": ["host:port", ...]}, "task": {"type": "worker", "index": 0}}'
        )
        raise UsageError(f"TF_CONFIG is not JSON of the form {shape} ({error!r}).") from error


def _from_slurm(environ: Mapping[str, str]) -> tuple[list[str], int]:
    """Tasks are numbered node by node, which is srun's default (block) distribution."""
    try:
        nodes = expand_hostlist(environ["SLURM_STEP_NODELIST"])
        counts = [
            int(count)
            for part in environ["SLURM_STEP_TASKS_PER_NODE"].split(",")  # "2(x3),1"
            for count, _, times in [part.removesuffix(")").partition("(x")]
            for _ in range(int(times or 1))
        ]
        hosts = [
            f"{node}:{_SLURM_FIRST_PORT + place}"
            for node, count in zip(nodes, counts, strict=True)
            for place in range(count)
        ]
        return hosts, int(environ["SLURM_PROCID"])
    except (KeyError, ValueError) as error:
        raise UsageError(
            f"Slurm's variables do not describe this job ({error!r}): pass --worker_hosts."
        ) from error


def expand_hostlist(hostlist: str) -> list[str]:
    """`gpu[01-03,7],login` is gpu01, gpu02, gpu03, gpu7 and login."""
    names: list[str] = []
    for entry in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        partial = [""]
        for position, part in enumerate(re.split(r"[\[\]]", entry)):
            endings = _numbers(part) if position % 2 else [part]
            if len(partial) * len(endings) > _MOST_HOSTS:
                raise ValueError(f"more than {_MOST_HOSTS} hosts")
            partial = [start + ending for start in partial for ending in endings]
        names += partial
    return names


def _numbers(ranges: str) -> list[str]:
    return [
        str(number).zfill(len(first))
        for first, _, last in (part.partition("-") for part in ranges.split(","))
        for number in range(int(first), int(last or first) + 1)[: _MOST_HOSTS + 1]
    ]
