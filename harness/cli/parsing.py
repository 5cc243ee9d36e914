"""absl's flag parsing, made to take what people write and to name what they got wrong."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from harness.errors import UsageError
from harness.paths import expand_home
from harness.text import suggestion

_TRUTH_WORDS = {"true", "false", "t", "f", "1", "0"}


def parse(flags: FlagValues, words: Sequence[str]) -> list[str]:
    """Set `flags` from `words`, and return the words that are not flags."""
    words = list(_join_truth_values(flags, list(_expand_flagfiles(words, ()))))
    flags.set_gnu_getopt(True)
    try:
        return flags(["harness", *words])[1:]
    except absl_flags.UnrecognizedFlagError as error:
        hint = suggestion(error.flagname, flags, prefix="--") or " See --help."
        raise UsageError(f"Unknown flag --{error.flagname}.{hint}") from error
    except absl_flags.Error as error:
        raise UsageError(str(error).removeprefix("flag ")) from error


def refuse_words(flags: FlagValues, words: Sequence[str]) -> None:
    """For commands that take flags alone. A stray word is mostly a flag that lost its dashes."""
    if words:
        hint = suggestion(words[0].partition("=")[0].lstrip("–—"), flags, prefix="--")
        raise UsageError(f"Unexpected word {words[0]!r}.{hint or ' Flags look like --name=value.'}")


def _join_truth_values(flags: FlagValues, words: list[str]) -> Iterator[str]:
    """`--xla false` means `--xla=false`; absl would read it as true and a stray word."""
    while words:
        word = words.pop(0)
        name = word.lstrip("-")
        is_switch = word != name and name in flags and flags[name].boolean
        if is_switch and words and set(words[0].lower().split(",")) <= _TRUTH_WORDS:
            word = f"{word}={words.pop(0)}"
        yield word


def _expand_flagfiles(words: Sequence[str], reading: tuple[Path, ...]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield word
            continue
        path = expand_home(value if equals else next(remaining, ""))
        if path.resolve() in reading:
            raise UsageError(f"The flag file {path} includes itself.")
        yield from _expand_flagfiles(_read_flagfile(path), (*reading, path.resolve()))


def _read_flagfile(path: Path) -> list[str]:
    """absl's format, one flag a line, and also as editors save it and as shells quote it."""
    try:
        content = path.read_bytes()
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except OSError as error:
        raise UsageError(f"Cannot read the flag file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"The flag file {path} is not UTF-8 or UTF-16 text.") from error
    lines = (line.strip().removesuffix(" \\") for line in text.splitlines())
    return [word for line in lines if not line.startswith(("#", "//")) for word in _split(line)]


def _split(line: str) -> list[str]:
    """`--label=my card` is one word, as in absl; `--model vgg16` and `--xla --use_fp16` are two."""
    try:
        words = shlex.split(line, comments=" #" in line)
    except ValueError:
        return [line]
    plain = "\\" not in line and all(word.startswith("-") for word in words)
    return words if plain or "=" not in line.split()[0] else [line]
