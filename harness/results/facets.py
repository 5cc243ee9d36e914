"""Everything that makes two runs different, as one flat mapping.

A value of `None` is not known: an old log did not say, or the run failed before it could tell.
`UNSET` is known to be absent, such as the CUDA version of a CPU build.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import asdict

from harness.protocol import Status
from harness.results.record import Config, Record, Stack

Facets = Mapping[str, Hashable]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

UNSET = ""

DEVICE = ("cpu_fallback", "kind", "name", "arch", "vendor", "memory_bytes")
CARDS = ("gpu_indices", "pci_addresses")
_TELLING = ("tensorflow", "framework", "rocm", "cuda", "cudnn", "miopen", "driver", "python")
STACK = (*_TELLING, *(name for name in Stack.__struct_fields__ if name not in _TELLING))
# One column group of the matrix. The worker picks its tuning by precision, so that is left out.
SETUP = (*DEVICE, "label", "host", *(name for name in STACK if name != "tuning"), "tool")
SETTINGS = (
    *(name for name in Config.__struct_fields__ if name not in (*CARDS, "label")),
    "found_batch",
    "fp16_options",
    "log",
)
ALL = (*SETTINGS, *CARDS, *SETUP, "tuning")

# The settings that change the work done in a step. The others only say how long it was watched,
# or follow the device by default.
WORKLOAD = (
    "model",
    "precision",
    "batch_size",
    "replicas",
    "workers",
    "xla",
    "xla_compile",
    "forward_only",
    "optimizer",
    "data",
    "options",
    "fp16_options",
)
# A CPU's default batch is smaller than a GPU's.
WORKLOAD_ON_ANY_DEVICE = tuple(name for name in WORKLOAD if name != "batch_size")
LENGTH = ("num_batches", "num_epochs", "duration_seconds")

# A live run knows these from its flags, however early it fails.
_FROM_FLAGS = {"num_epochs", "duration_seconds", "data", "options", "fp16_options", "gpu_indices"}
_NEVER_UNKNOWN = {"label", "found_batch", "log", "tool"}


def of(record: Record) -> Facets:
    config, source = record.config, record.source
    values = {**asdict(config), **asdict(record.device), **asdict(record.stack)}
    fp16_options = {k: v for k, v in config.options.items() if k.startswith("fp16_")}
    values.update(
        options={k: v for k, v in config.options.items() if k not in fp16_options},
        fp16_options=fp16_options,
        found_batch=None,
        host=_host(record),
        cpu_fallback=any(warning.code == "cpu_fallback" for warning in record.warnings),
        tool=source.tool if source else None,
        # Two logs that name no network need not be of the same one.
        log=source.file if source and config.model is None else None,
    )
    if record.cell and record.cell.largest_batch:
        values.update(batch_size="max", found_batch=config.batch_size)
    if values["cpu_fallback"]:
        values.update(kind="cpu")

    known = set(_NEVER_UNKNOWN)
    if source is None:
        known |= set(ALL) if record.status is Status.OK else _FROM_FLAGS
        if record.stack.tensorflow is not None:
            known |= {*SETUP} - {*DEVICE}
        if record.device.kind is not None:
            known |= {*DEVICE}
    if config.data == "synthetic":
        values.update(data=None)
        known.add("data")
    known -= {"model", "precision"}
    return {name: _hashable(values[name], absent=UNSET if name in known else None) for name in ALL}


def _hashable(value: object, *, absent: str | None) -> Hashable:
    if isinstance(value, dict):
        value = tuple(sorted(value.items()))
    return absent if value in (None, (), UNSET) else value


def _host(record: Record) -> str | None:
    if record.cluster is None or len(record.cluster.hosts) < 2:
        return record.host
    return "+".join(address.rpartition(":")[0] or address for address in record.cluster.hosts)


def pick(facets: Facets, names: Iterable[str]) -> tuple[Hashable, ...]:
    return tuple(facets[name] for name in names)


def without(names: Iterable[str], *unwanted: str) -> tuple[str, ...]:
    return tuple(name for name in names if name not in unwanted)


def differing(one: Facets, other: Facets, names: Sequence[str] = ALL) -> list[str]:
    """The facets that both know, and in which they differ."""
    return [n for n in names if one[n] != other[n] and None not in (one[n], other[n])]


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
