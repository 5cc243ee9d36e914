"""The flags of `run`, `matrix` and `check`: one for each field of `Settings`."""

import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

from absl.flags import ArgumentParser, ArgumentSerializer, Flag, FlagValues

from harness.cli import legacy_flags
from harness.errors import UsageError
from harness.settings import Settings
from harness.text import one_line

AXES = (
    "model",
    "python",
    "num_gpus",
    "data_format",
    "batch_size",
    "xla",
    "xla_compile",
    "precision",
)
LARGEST = "max"
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false"}


def _type_of(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return annotation
    return next((kind for kind in get_args(annotation) if kind is not NoneType), annotation)


_SETTING_TYPES = {field.name: _type_of(field.type) for field in fields(Settings)}
_TYPES = {**_SETTING_TYPES, "use_fp16": bool, "dry_run": bool, "repeats": int}


def define(flags: FlagValues, **more: type) -> None:
    """Every flag keeps its text, for `value` to read: a matrix takes lists where a run does not."""
    for name, kind in {**legacy_flags.TYPES, **_TYPES, **more}.items():
        flags[name] = Flag(
            ArgumentParser(), ArgumentSerializer(), name, None, "", boolean=kind is bool
        )


def value(flags: FlagValues, name: str, kind: type, default: Any = None) -> Any:
    text = flags[name].value
    return default if text is None else convert(name, text, kind)


def convert(name: str, text: str, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        return tuple(convert(name, part, get_args(kind)[0]) for part in text.split(",") if text)
    parse: Callable[[str], Any] = (lambda word: _TRUTH[word.lower()]) if kind is bool else kind
    if not text.strip() and kind in _NOUNS:
        raise UsageError(f"--{name}= is empty: give {_NOUNS[kind]}, or leave the flag out.")
    try:
        return parse(text if name == "label" else text.strip())
    except (KeyError, ValueError):
        raise UsageError(f"--{name}={text} is not {_NOUNS[kind]}.") from None


def read(flags: FlagValues, *, sweep: bool) -> dict[str, list[Any]]:
    """The values given for each setting: one, or with `sweep` several for each of `AXES`."""
    given: dict[str, list[Any]] = {}
    for name, kind in _SETTING_TYPES.items():
        text = flags[name].value
        if text is None or (not text and (kind is Path or name in ("label", "python"))):
            continue
        parts = text.split(",") if name in AXES else [text]
        if len(parts) > 1 and not sweep:
            raise UsageError(f"--{name}={text} is a list: `python -m harness matrix` takes those.")
        given[name] = list(dict.fromkeys(_setting(name, part, kind) for part in parts))
    _merge_use_fp16(flags, given)
    has_data = "data_dir" in given or "train_list" in given
    for notice in legacy_flags.review(_legacy_values(flags), has_data=has_data):
        print(f"harness: note: {one_line(notice)}", file=sys.stderr)
    return given


def _setting(name: str, text: str, kind: Any) -> Any:
    is_largest = name == "batch_size" and text.strip().lower() == LARGEST
    return LARGEST if is_largest else convert(name, text, kind)


def _legacy_values(flags: FlagValues) -> dict[str, Any]:
    types = legacy_flags.TYPES.items()
    return {name: value(flags, name, kind) for name, kind in types if flags[name].present}


def _merge_use_fp16(flags: FlagValues, given: dict[str, list[Any]]) -> None:
    use_fp16 = value(flags, "use_fp16", bool)
    if use_fp16 is None:
        return
    precisions = given.setdefault("precision", ["fp16" if use_fp16 else "fp32"])
    if any((precision.lower() == "fp16") != use_fp16 for precision in precisions):
        said = "--use_fp16" if use_fp16 else "--use_fp16=false"
        raise UsageError(f"{said} contradicts --precision={','.join(precisions)}. Give only one.")


def settings_of(values: dict[str, Any]) -> tuple[Settings, bool]:
    """The settings, and whether the batch size is to be the largest that fits."""
    largest = values.get("batch_size") == LARGEST
    if largest:
        values = values | {"batch_size": None}
    return Settings(**values), largest


def one(flags: FlagValues) -> tuple[Settings, bool]:
    given = read(flags, sweep=False)
    return settings_of({name: values[0] for name, values in given.items()})


def repeats(flags: FlagValues) -> int:
    count: int = value(flags, "repeats", int, default=1)
    if count < 1:
        raise UsageError(f"--repeats={count} must be more than 0.")
    return count
