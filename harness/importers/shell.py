"""What the shell leaves in a log: the echoed command and the output of `time`."""

import re

from harness.diagnosis.endings import signal_in
from harness.importers import names
from harness.importers.events import Command, Event, Setup, Timed
from harness.results.record import Config, Device

_PROMPT = r"(?:(?:\([^)]{1,40}\) ?)?(?:\S[^$#>%❯]{0,150})?[$#>%❯] ?|[+!]+ ?)?"
_COMMAND = re.compile(
    rf"{_PROMPT}(?:(?:sudo|time|nohup|env|\w+=\S*) +){{0,12}}"
    r"(?:(?:mpirun|mpiexec|horovodrun|srun|docker|nvidia-docker) .{0,1000}? )?"
    r"(?:(?:\S{0,200}[/\\])?(?:python[\d.]*|py)(?:\.exe)? +(?:-[uO] +)?"
    r"(?:-m +(?:harness|[\w.]*tf_cnn_benchmarks)|\S{1,300}\.py)"
    r"|\./\S{1,300}\.py|\S{0,300}tf_cnn_benchmarks\.py|harness(?= --))(?P<flags>(?: .*)?)$"
)
_FLAG = re.compile(r"(?<!\S)--?([A-Za-z]\w*)(?:(?:=| +(?!--?[A-Za-z]))['\"]?([^\s'\"]*))?")
_SHORT_FLAGS = {"a": "arch", "g": "gpu", "E": "epoch", "e": "epoch", "B": "batchsize"}
_REAL = re.compile(
    r"(?:real|実)\s+(?:(?P<hours>\d{1,6})h ?)?(?:(?P<minutes>\d{1,9})m ?)?"
    r"(?P<seconds>\d{1,9}(?:[.,]\d+)?)s?$"
)
# GNU time, `time -v` and zsh.
_CLOCK = re.compile(
    r"(?:system |wall clock\) time \(.{1,30}\): |% cpu )(\d{1,6}(?::\d\d){0,2}(?:\.\d+)?)"
    r"(?:elapsed| total$|$)"
)


def read(text: str) -> Event | None:
    if found := _REAL.match(text):
        parts = (found["hours"] or "0", found["minutes"] or "0", found["seconds"].replace(",", "."))
        return _timed(parts)
    if ("elapsed" in text or "wall clock" in text or "% cpu" in text) and (
        found := _CLOCK.search(text)
    ):
        return _timed(tuple(found[1].split(":")))
    if (".py " in text or text.endswith(".py") or "harness" in text or " -m " in text) and (
        found := _COMMAND.match(text)
    ):
        if signal_in(text):  # the shell's obituary of a command quotes it
            return None
        is_example = re.search(r"train_mnist\.py(?!.* (?:-u|--unit))", text)
        return Command(_read_flags(found["flags"]), "mnist_mlp" if is_example else None)
    return None


def _timed(parts: tuple[str, ...]) -> Timed:
    return Timed(round(sum(float(part) * 60**n for n, part in enumerate(reversed(parts))), 6))


def _read_flags(words: str) -> Setup:
    """What the flags say. A flag that is absent says nothing: a wrapper may have added it."""
    flags = {_SHORT_FLAGS.get(name, name): value for name, value in _FLAG.findall(words)}
    flags = {name: value for name, value in flags.items() if not re.search("[$,{%]", value)}

    def switch(name: str) -> bool | None:
        if name in flags:
            return flags[name].lower() not in ("false", "f", "0")
        return False if f"no{name}" in flags else None

    spelling = flags.get("model") or flags.get("arch") or ""
    model = spelling.removesuffix("_fp16")
    precision = names.precision(flags.get("precision") or flags.get("dtype") or "")
    half = model != spelling or switch("use_fp16")
    xla = [value for value in map(switch, ("xla", "xla_compile")) if value is not None]
    config = Config(
        model=names.model(model) if model else None,
        precision=precision or {True: "fp16", False: "fp32", None: None}[half],
        batch_size=names.count(flags.get("batch_size") or flags.get("batchsize") or ""),
        num_batches=names.count(flags.get("num_batches", "")),
        num_warmup_batches=names.count(flags.get("num_warmup_batches", "")),
        num_epochs=names.count(flags.get("epoch") or flags.get("epochs") or ""),
        replicas=names.count(flags.get("num_gpus", "")),
        xla=any(xla) if xla else None,
        data_format=flags.get("data_format", "").upper() or None,
        forward_only=switch("forward_only"),
        optimizer=flags.get("optimizer") or None,
    )
    if flags.get("device", "").lower() == "cpu" or flags.get("gpu") == "-1":
        return Setup(config, Device(kind="cpu"))
    return Setup(config, Device(kind="gpu" if flags.get("gpu", "").isdecimal() else None))
