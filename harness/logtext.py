"""Anyone's log as lines of plain text, in bounded memory, however it was saved."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

_CHUNK_BYTES = 2**16
# A longer line comes in pieces. They overlap, so that no message falls between two.
MAX_LINE = 8192
_OVERLAP = 512

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY")
_LEGACY_ENCODINGS = ["cp932", "euc_jp", "gb18030", "big5", "cp949", "cp1251", "cp1252", "cp1250"]
_CONTROL_BYTES = bytes([*range(7), *range(14, 27), *range(28, 32)])
_KANA = re.compile("[ぁ-んァ-ン]{2}")
# Terminal codes, also where copying has lost or spelt out their escape character.
_ESCAPES = re.compile(r"\x1b(?:\[[\d;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|\(B)")
_BARE_COLOURS = re.compile(r"\[\d{1,2}(?:;\d{1,3}){0,6}m(?!\])")
_REPLACEMENTS = (
    *((spelt, "\x1b[") for spelt in ("^[[", "␛[")),
    *((invisible, "") for invisible in "\0\ufeff\u200b"),
    ("\b", "\r"),
    ("\xa0", " "),
)
_PREFIX = re.compile(
    r"""
      \[(?:\d+,)?(?P<mpi>\d+)\]<std(?:out|err)>:                        # mpirun, horovodrun
    | \[(?:rank|default)(?P<torchrun>\d+)\]:
    | [ ]{0,3}(?P<srun>\d{1,4}):(?:[ ]|$)                               # srun --label
    | \[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?:?
      (?:[ ]std(?:out|err)[ ][FP])?(?:[ ]-(?=[ ][A-Z]))?(?:\s|$)        # RFC 3339, Kubernetes
    | \[?\d\d:\d\d:\d\d(?:[.,]\d+)?\]?\s | \[\s*\d+\.\d+\][ ]           # ts, dmesg
    | [A-Z][a-z]{2}[ ]+\d+[ ]\d\d:\d\d:\d\d(?:[ ]\S+[ ][\w.-]+(?:\[\d+\])?:)?[ ]   # syslog
    | (?:INFO|DEBUG|WARNING|ERROR)\|(?:[^|]{0,200}\|){1,3}              # Kubeflow's launcher
    | INFO:[\w.]{1,40}: | \[?INFO\]?(?::|[ ]-)?[ ]
    | [IW]\d{4}[ ][\d:.]+[ ]+\d+[ ][\w.]+\.py:\d+\][ ]                   # absl
    | [\w.-]{1,60}[ ]+\|(?:[ ]|$)                                       # docker compose
    | \[(?:pod/)?[a-z][\w./:-]{0,100}\]:?[ ] | \(\w{1,60}[ ]pid=\d+[^)]{0,60}\)[ ]  # kubectl, Ray
    | >(?:[ ]|$)                                                        # quoted in a reply
    """,
    re.VERBOSE,
)
_MAX_PREFIXES = 5


class NotText(Exception):
    """The stream is no log. The message says what it is instead."""


def read_lines(stream: BinaryIO) -> Iterator[tuple[int, str]]:
    """Each line with its number, without colour codes. A redrawn line comes once for each state."""
    number, rest = 1, ""
    for chunk in chain(_decode(stream), ["\n"]):
        *lines, rest = _plain(rest + chunk).split("\n")
        for line in lines:
            if "\r" in line or len(line) > MAX_LINE:
                yield from ((number, piece) for piece in _pieces(line))
            elif line:
                yield number, line
            number += 1
        if len(rest) > MAX_LINE:
            *pieces, last = [*_pieces(rest)] or [""]
            yield from ((number, piece) for piece in pieces)
            rest = last + "\r" * rest.endswith("\r")


def _plain(text: str) -> str:
    for old, new in _REPLACEMENTS:
        text = text.replace(old, new)
    return _BARE_COLOURS.sub("", _ESCAPES.sub("", text))


def _pieces(line: str) -> Iterator[str]:
    for state in filter(None, line.split("\r")):
        for start in range(0, max(len(state) - _OVERLAP, 1), MAX_LINE - _OVERLAP):
            yield state[start : start + MAX_LINE]


def without_prefix(line: str) -> tuple[str | None, str]:
    """The rank of the process that printed `line`, if a launcher gives it, and what it printed."""
    rank, start = None, 0
    for _ in range(_MAX_PREFIXES):
        if not (found := _PREFIX.match(line, start)):
            break
        start = found.end()
        rank = found[found.lastgroup] if found.lastgroup else rank
    return rank, line[start:]


def _decode(stream: BinaryIO) -> Iterator[str]:
    head = stream.read(_CHUNK_BYTES)
    chunks = chain([head], iter(partial(stream.read, _CHUNK_BYTES), b""))
    if wide := _wide_encoding(head):
        return codecs.iterdecode(chunks, wide, errors="replace")
    if head.startswith(_PACKED):
        raise NotText("a compressed file: unpack it first")
    sample = re.sub(b"\0{16,}", b"", head)  # a power cut leaves runs of zeros in a log
    controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    if head and (not sample or controls > max(1, len(sample) // 50)):
        raise NotText("a binary file, not a text log")
    return _decode_narrow(chunks)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" not in head:
        return None
    for encoding in ("utf-16-le", "utf-16-be"):  # without a mark: logs are mostly ASCII
        text = head.decode(encoding, "replace")
        if 2 * len(re.findall(r"[\t\n\r -~]", text)) > len(text):
            return encoding
    return None


def _decode_narrow(chunks: Iterator[bytes]) -> Iterator[str]:
    """UTF-8, and for the lines that are not, the older encoding that fits the first of them."""
    legacy = None
    for block in _whole_characters(chunks):
        if (text := _strictly(block, "utf-8")) is not None:
            yield text
            continue
        lines = [(line, _strictly(line, "utf-8")) for line in block.splitlines(keepends=True)]
        legacy = legacy or _guess_encoding(b"".join(line for line, text in lines if text is None))
        yield "".join(text or line.decode(legacy, "replace") for line, text in lines)


def _whole_characters(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, cut after white space, which is part of no other character."""
    rest = b""
    for chunk in chunks:
        block = rest + chunk
        end = block.rfind(b"\n") + 1 or max(map(block.rfind, b"\r ")) + 1 or len(block)
        yield block[:end]
        rest = block[end:]
    yield rest


def _strictly(content: bytes, encoding: str) -> str | None:
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:
        return None


def _guess_encoding(sample: bytes) -> str:
    # One line of a shell's is too little for statistics, but kana settle the matter.
    for encoding in ("cp932", "euc_jp"):
        if _KANA.search(_strictly(sample, encoding) or ""):
            return encoding
    if not re.search(rb"[\x80-\xff]{3}", sample):  # lone accents among ASCII letters
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_LEGACY_ENCODINGS).best()
    return best.encoding if best else "utf-8"
