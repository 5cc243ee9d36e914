"""What the user asked for. Each field is a flag of the same name; None means "choose for me"."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path

from harness.errors import UsageError
from harness.models.catalog import NETWORKS, canonical_name
from harness.paths import expand_home
from harness.text import suggestion

CHOICES = {
    "precision": ("fp32", "tf32", "fp16", "bf16"),
    "device": ("auto", "gpu", "cpu"),
    "data_format": ("NHWC", "NCHW"),
    "optimizer": ("sgd", "momentum", "rmsprop", "adam"),
    "loss_type_to_report": ("total_loss", "base_loss"),
    "gpu_thread_mode": ("gpu_private", "gpu_shared", "global"),
}
# Every other number must be above zero.
_MAY_BE_ZERO = {
    *("num_warmup_batches", "task_index", "tf_random_seed", "num_intra_threads"),
    *("num_inter_threads", "per_gpu_thread_count", "init_learning_rate", "weight_decay"),
    *("momentum", "rmsprop_decay", "rmsprop_momentum", "adam_beta1", "adam_beta2"),
}
_BELOW_ONE = {"momentum", "rmsprop_decay", "rmsprop_momentum", "adam_beta1", "adam_beta2"}
_LARGEST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked when made: a wrong value raises `UsageError`. docs/running.md explains each."""

    model: str = "resnet50"
    precision: str = "fp32"
    device: str = "auto"
    batch_size: int | None = None
    num_batches: int | None = None
    num_warmup_batches: int | None = None
    num_epochs: float | None = None
    duration: float | None = None
    data_format: str | None = None
    xla: bool = False
    xla_compile: bool = False
    forward_only: bool = False
    tf_random_seed: int = 1234

    optimizer: str | None = None
    init_learning_rate: float | None = None
    weight_decay: float | None = None
    momentum: float | None = None
    rmsprop_decay: float | None = None
    rmsprop_momentum: float | None = None
    rmsprop_epsilon: float | None = None
    adam_beta1: float | None = None
    adam_beta2: float | None = None
    adam_epsilon: float | None = None
    gradient_clip: float | None = None
    fp16_loss_scale: float | None = None
    fp16_enable_auto_loss_scale: bool = False
    fp16_inc_loss_scale_every_n: int = 1000
    loss_type_to_report: str = "total_loss"
    print_training_accuracy: bool = False

    data_dir: Path | None = None
    train_list: Path | None = None
    val_list: Path | None = None
    data_root: Path | None = None
    distortions: bool = False

    num_gpus: int | None = None
    gpu_indices: tuple[int, ...] = ()
    worker_hosts: tuple[str, ...] = ()
    task_index: int | None = None

    python: str | None = None
    num_intra_threads: int | None = None
    num_inter_threads: int | None = None
    gpu_thread_mode: str | None = None
    per_gpu_thread_count: int | None = None
    allow_growth: bool | None = None
    batchnorm_persistent: bool | None = None
    winograd_nonfused: bool | None = None
    sync_on_finish: bool | None = None
    autotune_threshold: int | None = None

    check: bool | None = None
    kernel_search: bool = True
    kernel_search_timeout: float = 600.0
    startup_timeout: float = 1800.0
    step_timeout: float | None = None
    exit_timeout: float | None = None
    core_dump: bool = False
    trace_file: Path | None = None
    display_every: int = 10
    label: str | None = None
    output_dir: Path = Path("results")
    sysfs_root: Path = Path("/sys")

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _normalised(field.name, getattr(self, field.name), str(field.type))
            object.__setattr__(self, field.name, value)
        for is_wrong, message in self._conflicts():
            if is_wrong:
                raise UsageError(message)

    @property
    def has_data(self) -> bool:
        return self.data_dir is not None or self.train_list is not None

    def cut_to(self, steps: int) -> "Settings":
        """The same work for just a few timed steps."""
        return replace(self, num_batches=steps, num_epochs=None, duration=None, trace_file=None)

    def _conflicts(self) -> list[tuple[object, str]]:
        lengths = [self.num_batches, self.num_epochs, self.duration]
        indices, is_built_in = self.gpu_indices, self.model in NETWORKS
        return [
            (
                lengths.count(None) < 2,
                "Give only one of --num_batches, --num_epochs and --duration.",
            ),
            (self.data_dir and self.train_list, "Give either --data_dir or --train_list."),
            (self.val_list and not self.train_list, "--val_list needs --train_list."),
            (self.data_root and not self.train_list, "--data_root needs --train_list."),
            (indices and self.device == "cpu", "--gpu_indices cannot go with --device=cpu."),
            (
                indices and self.num_gpus not in (None, len(indices)),
                f"--num_gpus={self.num_gpus}, but --gpu_indices names {len(indices)}.",
            ),
            (
                self.per_gpu_thread_count and self.gpu_thread_mode == "global",
                "--per_gpu_thread_count cannot go with --gpu_thread_mode=global.",
            ),
            (
                self.data_format == "NCHW" and not is_built_in,
                "A Keras model brings its own layout: leave --data_format out.",
            ),
            (
                self.check and not is_built_in,
                "Only a built-in network's kernels can be checked; `harness models` lists them.",
            ),
        ]


def _normalised(name: str, value: object, annotation: str) -> object:
    if isinstance(value, str | Path) and "Path" in annotation:
        return expand_home(value)
    if isinstance(value, list):
        return tuple(value)
    if name == "model":
        return _model(str(value))
    if name in CHOICES and value is not None:
        return _choice(name, str(value))
    if name == "batch_size" and value == 0:  # tf_cnn_benchmarks' word for the default
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        _check_number(name, value)
    return value


def _choice(name: str, word: str) -> str:
    for choice in CHOICES[name]:
        if choice.lower() == word.lower():
            return choice
    hint = suggestion(word, CHOICES[name])
    raise UsageError(f"--{name}={word} is not one of {', '.join(CHOICES[name])}.{hint}")


def _check_number(name: str, value: float) -> None:
    if value > _LARGEST or math.isnan(value):
        raise UsageError(f"--{name}={value} is not a number of at most {_LARGEST}.")
    if value < 0 or (value == 0 and name not in _MAY_BE_ZERO):
        bound = "0 or more" if name in _MAY_BE_ZERO else "more than 0"
        raise UsageError(f"--{name}={value} must be {bound}.")
    if name in _BELOW_ONE and value >= 1:
        raise UsageError(f"--{name}={value} must be below 1.")


def _model(spelling: str) -> str:
    """A catalog name, `keras:Name`, or an absolute `file.py:function`."""
    if name := canonical_name(spelling):
        return name
    source, _, function = spelling.rpartition(":")
    if source.lower() == "keras" and function.isidentifier():
        return f"keras:{function}"
    if source.endswith(".py") and function.isidentifier():
        path = expand_home(source)
        if not path.is_file():
            raise UsageError(f"--model: the file {path} does not exist.")
        return f"{path.resolve()}:{function}"
    if ".py" in spelling or source:
        raise UsageError(f"--model={spelling}: write path/to/file.py:function, or keras:Name.")
    hint = suggestion(spelling, NETWORKS)
    raise UsageError(f"Unknown model {spelling!r}.{hint} `harness models` lists them all.")
