"""Find the row of the table that a line belongs to, without trying every pattern on every line."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from harness.diagnosis.signature import Signature, Weight
from harness.diagnosis.signatures import TABLE, numbers
from harness.protocol import Status

_CODE = re.compile(
    r"\b(?:(?P<runtime>(?:CUDA|HIP|ROCM|HSA_STATUS)_ERROR_|(?:cuda|hip)Error(?=[A-Z]))"
    r"|(?:CU|HIP)(?:DNN|BLAS|BLASLT|SOLVER|SPARSE|RAND)_STATUS_|miopenStatus(?=[A-Z])"
    r"|rocblas_status_)(?P<name>\w+)"
)
# A failed CHECK prints a code's number alone: `Check failed: err == hipSuccess (98 vs. 0)`.
_CHECK = re.compile(
    r"(?P<success>(?:cuda|hip|gpu)Success|CUDA_SUCCESS|miopenStatusSuccess|CUDNN_STATUS_SUCCESS)"
    r".{0,300} \((?:0 vs\. )?(?P<number>[1-9]\d{0,3})(?: vs\. 0)?\)"
)
_LETTERS_ONLY = bytes(ord(c.lower()) if c.isalpha() else 32 for c in map(chr, range(128))).ljust(
    256
)
_GROUP = re.compile(r"\[[^\]]*\]|\([^()]*\)")
_NOT_LITERAL = re.compile(r".[?*]|\{[\d,]+\}|[.+]")


@dataclass(frozen=True)
class Match:
    signature: Signature
    detail: str | None
    column: int


class _Entry(NamedTuple):
    row: int
    position: int
    pattern: str
    words: frozenset[bytes]


def match(line: str) -> Match | None:
    """The first row that fits `line`, unless that row is a harmless one."""
    letters = line.encode("ascii", "replace").translate(_LETTERS_ONLY)
    best = _match_code(line) if b"error" in letters or b"status" in letters else None
    if " vs. " in line and not (best and TABLE[best[0]].weight > Weight.SYMPTOM):
        best = _match_check(line) or best
    for row, pattern in _candidates(b" ".join(letters.split())):
        if best and best[0] <= row:
            break
        if found := _compiled(pattern).search(line):
            best = row, Match(TABLE[row], found.groupdict().get("detail"), found.start())
    return best[1] if best and best[1].signature.status is not Status.OK else None


@lru_cache(maxsize=1024)
def _candidates(letters: bytes) -> list[tuple[int, str]]:
    """The patterns whose plain words are all there, in the table's order."""
    index, words = _patterns_by_word(), set(letters.split())
    entries = (entry for word in words & index.keys() for entry in index[word])
    return [(each.row, each.pattern) for each in sorted(entries) if each.words <= words]


def _match_code(line: str) -> tuple[int, Match] | None:
    rows = _rows_by_code()
    matches = []
    for found in _CODE.finditer(line):
        family = "runtime" if found["runtime"] else "library"
        row = rows.get((family, _plain(found["name"])), rows[family, "*"])
        if TABLE[row].status is not Status.OK:
            matches.append((row, Match(TABLE[row], found[0][:80], found.start())))
    return min(matches, key=lambda entry: entry[0], default=None)


def _match_check(line: str) -> tuple[int, Match] | None:
    if not (found := _CHECK.search(line)):
        return None
    family = "library" if found["success"] in numbers.LIBRARIES else "runtime"
    name = numbers.LIBRARIES.get(found["success"], numbers.RUNTIME).get(int(found["number"]))
    row = _rows_by_code()[family, _plain(name or "*")]
    return row, Match(TABLE[row], f"code {found['number']}", found.start())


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
def _patterns_by_word() -> dict[bytes, list[_Entry]]:
    index = defaultdict(list)
    for row, signature in enumerate(TABLE):
        for position, pattern in enumerate(signature.patterns):
            words = plain_words(pattern)
            index[max(words, key=len)].append(_Entry(row, position, pattern, frozenset(words)))
    return dict(index)


def plain_words(pattern: str) -> list[bytes]:
    """The whole words that every match of `pattern` holds. `#` stands for any text."""
    skeleton = re.sub(r"\\.", lambda escape: "#" if escape[0][1].isalpha() else " ", pattern)
    skeleton = re.sub(r"\.\{[\d,]+\}|:\?", " ", skeleton)  # gaps lie between words
    while (shorter := _GROUP.sub("#", skeleton)) != skeleton:
        skeleton = shorter
    skeleton = _NOT_LITERAL.sub("#", skeleton)
    return re.findall(rb"(?<![a-z#])[a-z]+(?![a-z#])", skeleton.lower().encode())


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)
