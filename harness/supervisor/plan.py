"""What a run will do on this machine, and whether TensorFlow sees the cards that it should."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.diagnosis.verdict import Context, Facts
from harness.errors import UsageError
from harness.hardware import host, inventory
from harness.hardware.gpu import Gpu
from harness.models.catalog import NETWORKS
from harness.protocol import Data, Framework, Job, Phase, Status
from harness.results.record import Cluster, Device
from harness.settings import Settings
from harness.supervisor import cluster, jobs
from harness.supervisor.environment import worker_environment
from harness.supervisor.process import find_interpreter
from harness.supervisor.session import Session, Stop
from harness.supervisor.worker_log import WorkerLog

_VENDORS = {"cuda": "nvidia", "rocm": "amd"}


@dataclass(frozen=True)
class Plan:
    settings: Settings
    interpreter: str
    environ: dict[str, str]  # the worker's
    gpus: tuple[Gpu, ...]  # those that the worker may use
    required: tuple[Gpu, ...]  # those that TensorFlow must list: asked for, or else discrete
    cluster: Cluster | None
    data: Data | None = None

    def session(self, log: WorkerLog) -> Session:
        return Session(self.interpreter, self.environ, self.settings, log)

    def expected_job(self) -> Job:
        """From the hardware alone, for a dry run or a stack that never started."""
        asks_for_cards = self.settings.device == "auto" and (self.settings.num_gpus or 1) > 1
        on_gpu = self.required or self.settings.device == "gpu" or asks_for_cards
        arch = self.required[0].arch if self.required else None
        return jobs.settle(self.settings, "gpu" if on_gpu else "cpu", arch, self.cluster, self.data)

    def job(self, framework: Framework) -> Job:
        """Raises `Stop` rather than let the CPU, or fewer cards, stand in for what was meant."""
        if self.settings.device == "cpu":
            return self.expected_job()
        listed = len(framework.gpu_names)
        own = [gpu for gpu in self.required if gpu.vendor == _VENDORS.get(framework.build)]
        whole = [gpu for gpu in own if not gpu.partitioned]
        if self.required and (not own or listed < max(1, len(whole))):
            raise Stop(self._unused(own or list(self.required), framework))
        wanted = self.settings.num_gpus or 1
        if listed < wanted and (wanted > 1 or self.settings.device == "gpu"):
            raise Stop(_too_few(wanted, listed))
        if not listed:
            return self.expected_job()
        arch = framework.gpu_archs[0] or next((gpu.arch for gpu in own), None)
        return jobs.settle(self.settings, "gpu", arch, self.cluster, self.data)

    def _unused(self, cards: list[Gpu], framework: Framework) -> Facts:
        unused = [gpu for gpu in cards if gpu.name not in framework.gpu_names] or cards
        for gpu in unused:
            if blocker := inventory.blocker(gpu, self.settings.sysfs_root):
                status, cause, remedy = blocker
                summary = f"TensorFlow does not use the {gpu.name}. {cause}"
                remedy += " To measure the CPU instead, pass --device=cpu."
                return Facts(Phase.STARTUP, status, summary, (cause,), remedy)
        return Facts(Phase.STARTUP, Status.NO_DEVICE, unused_gpus=tuple(gpu.name for gpu in unused))

    def cards(self, session: Session) -> tuple[Gpu, ...]:
        """The cards that ran, joined by PCI address; before that, those that were meant to."""
        if session.placed is None:
            job = session.job or self.expected_job()
            return (self.required or self.gpus)[: job.local_replicas] if job.device == "gpu" else ()
        known = {gpu.pci_address: gpu for gpu in self.gpus}
        return tuple(known[address] for address in session.placed.pci_addresses if address in known)

    def device(self, session: Session) -> Device:
        job = session.job or self.expected_job()
        if job.device == "cpu":
            return Device(kind="cpu", name=host.cpu_name(), arch=os.uname().machine)
        if cards := self.cards(session):
            return Device(
                kind="gpu",
                vendor=cards[0].vendor,
                name=" + ".join(dict.fromkeys(gpu.name for gpu in cards)),
                arch=" + ".join(dict.fromkeys(gpu.arch for gpu in cards if gpu.arch)) or None,
                pci_addresses=tuple(gpu.pci_address for gpu in cards if gpu.pci_address),
                memory_bytes=cards[0].memory_bytes,
            )
        framework = session.framework
        if framework and framework.gpu_names:  # TensorFlow has a card that we did not find
            return Device(
                kind="gpu",
                vendor=_VENDORS.get(framework.build),
                name=framework.gpu_names[0] or None,
                arch=framework.gpu_archs[0],
                pci_addresses=tuple(session.placed.pci_addresses) if session.placed else (),
            )
        return Device()

    def context(self, session: Session) -> Context:
        job, device, framework = (
            session.job or self.expected_job(),
            self.device(session),
            session.framework,
        )
        return Context(
            vendor=device.vendor,
            arch=device.arch if device.kind == "gpu" else None,
            device_kind=job.device,
            build=framework.build if framework else None,
            tensorflow=framework.tensorflow if framework else None,
            model=job.model,
            precision=job.precision,
            data_format=job.data_format,
            batch_size=job.batch_size,
            xla=job.xla or job.xla_compile,
            workers=max(1, len(job.worker_hosts)),
        )


def _too_few(wanted: int, listed: int) -> Facts:
    if wanted == 1:
        return Facts(Phase.STARTUP, Status.NO_DEVICE, "--device=gpu, but TensorFlow finds no GPU.")
    summary = (
        f"--num_gpus={wanted} asks for {wanted} GPUs, but TensorFlow finds {listed or 'none'}."
    )
    remedy = f"Ask for fewer, or pass --device=cpu for {wanted} replicas on the CPU."
    return Facts(Phase.STARTUP, Status.NO_DEVICE, summary, remedy=remedy)


def make(settings: Settings) -> Plan:
    """Everything but the data. Raises `UsageError` for what cannot work here."""
    if not settings.sysfs_root.is_dir() and settings.sysfs_root != Settings.sysfs_root:
        raise UsageError(f"--sysfs_root: {settings.sysfs_root} is not a folder.")
    trace = settings.trace_file
    if trace and (
        trace.is_dir() or not (trace.parent.is_dir() and os.access(trace.parent, os.W_OK))
    ):
        raise UsageError(f"--trace_file: cannot write a file at {trace}.")
    found = () if settings.device == "cpu" else inventory.discover(settings.sysfs_root, os.environ)
    gpus = tuple(gpu for gpu in found if gpu.index is not None)
    required = tuple(gpu for gpu in gpus if gpu.discrete)
    indices = settings.gpu_indices
    if not indices and required != gpus and len({gpu.vendor for gpu in required}) == 1:
        indices = tuple(range(len(required)))  # or an integrated GPU might be TensorFlow's first
    visibility: dict[str, str] = {}
    if indices:
        gpus, visibility = inventory.select(found, indices, os.environ)
        required = gpus
    place = cluster.find(settings.worker_hosts, settings.task_index, os.environ)
    if place and settings.device == "cpu" and (settings.num_gpus or 1) > 1:
        raise UsageError("TensorFlow runs one CPU replica for each machine: leave --num_gpus out.")
    if place and not settings.gpu_indices and len(required) > (settings.num_gpus or 1):
        nodes = [address.rpartition(":")[0] for address in place.hosts]
        if nodes.count(nodes[place.task_index]) > 1:
            raise UsageError(
                "Several tasks on this node would all use its first card. Start one task a node "
                "with --num_gpus, or give each its own (--gpu_indices, or srun --gpus-per-task)."
            )
    environ = worker_environment(
        settings,
        {**os.environ, **visibility},
        may_use_gpu=bool(gpus) or settings.device == "gpu",
        may_use_cpu=not required and settings.device != "gpu",
    )
    return Plan(settings, find_interpreter(settings.python), environ, gpus, required, place)


@contextmanager
def with_data(plan: Plan) -> Iterator[Plan]:
    """The plan with its real data found and checked. The manifests last until the block ends."""
    settings = plan.settings
    if not settings.has_data:
        yield plan
        return
    from harness.datasets.prepare import prepare

    network = NETWORKS.get(settings.model)
    with tempfile.TemporaryDirectory(prefix="harness-") as work_dir:
        data = prepare(
            train_list=settings.train_list,
            val_list=settings.val_list,
            data_root=settings.data_root,
            data_dir=settings.data_dir,
            distortions=settings.distortions,
            classes=network.classes if network else None,
            vocabularies=network.vocabularies if network else None,
            sequence_length=network.input_shape[-1] if network and network.vocabularies else None,
            work_dir=Path(work_dir),
        )
        yield replace(plan, data=data)
