"""Find the row of the table that a line belongs to, without trying every pattern on every line."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from harness.diagnosis.signature import Signature
from harness.diagnosis.signatures import TABLE
from harness.protocol import Status

_CODE = re.compile(
    r"\b(?:(?P<runtime>(?:CUDA|HIP|ROCM|HSA_STATUS)_ERROR_|(?:cuda|hip)Error(?=[A-Z]))"
    r"|(?:CU|HIP)(?:DNN|BLAS|BLASLT|SOLVER|SPARSE|RAND)_STATUS_|miopenStatus(?=[A-Z])"
    r"|rocblas_status_)(?P<name>\w+)"
)
_LETTERS_ONLY = bytes(ord(c.lower()) if c.isalpha() else 32 for c in map(chr, range(128))).ljust(
    256
)
_NOT_LITERAL = re.compile(r"\[[^\]]*\]|\([^()]*\)|.[?*]|\{[\d,]+\}|[.+]")


@dataclass(frozen=True)
class Match:
    signature: Signature
    detail: str | None
    column: int


def match(line: str) -> Match | None:
    """The first row that fits `line`, unless that row is a harmless one."""
    letters = line.encode("ascii", "replace").translate(_LETTERS_ONLY)
    index = _patterns_by_word()
    best = _match_code(line) if b"error" in letters or b"status" in letters else None
    words = index.keys() & letters.split()
    for row, _, pattern in sorted(entry for word in words for entry in index[word]):
        if best and best[0] <= row:
            break
        if found := _compiled(pattern).search(line):
            best = row, Match(TABLE[row], found.groupdict().get("detail"), found.start())
    return best[1] if best and best[1].signature.status is not Status.OK else None


def _match_code(line: str) -> tuple[int, Match] | None:
    rows = _rows_by_code()
    matches = []
    for found in _CODE.finditer(line):
        family = "runtime" if found["runtime"] else "library"
        row = rows.get((family, _plain(found["name"])), rows[family, "*"])
        if TABLE[row].status is not Status.OK:
            matches.append((row, Match(TABLE[row], found[0][:80], found.start())))
    return min(matches, key=lambda entry: entry[0], default=None)


def _plain(code: str) -> str:
    return code.replace("_", "").lower()


@cache
def _rows_by_code() -> dict[tuple[str, str], int]:
    return {
        (family, _plain(code)): row
        for row, signature in enumerate(TABLE)
        for family, codes in (
            ("runtime", signature.runtime_codes),
            ("library", signature.library_codes),
        )
        for code in codes.split()
    }


@cache
def _patterns_by_word() -> dict[bytes, list[tuple[int, int, str]]]:
    index = defaultdict(list)
    for row, signature in enumerate(TABLE):
        for position, pattern in enumerate(signature.patterns):
            index[_key_word(pattern).encode()].append((row, position, pattern))
    return dict(index)


def _key_word(pattern: str) -> str:
    """The longest whole word that every match of `pattern` holds. `#` stands for any text."""
    skeleton = re.sub(r"\\.", lambda escape: "#" if escape[0][1].isalpha() else " ", pattern)
    skeleton = re.sub(r"\.\{[\d,]+\}|:\?", " ", skeleton)  # gaps lie between words
    while (shorter := _NOT_LITERAL.sub("#", skeleton)) != skeleton:
        skeleton = shorter
    words: list[str] = re.findall(r"(?<![a-z#])[a-z]+(?![a-z#])", skeleton.lower())
    if not words:
        raise ValueError(f"The pattern {pattern!r} has no plain word to be looked up by.")
    return max(words, key=len)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)
