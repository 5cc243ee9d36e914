"""Text files as people save them."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UsageError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read(path: Path) -> Iterator[str]:
    """Each line, less trailing space. Bytes that are not UTF-8 are kept, as in file names."""
    with path.open("rb") as binary:
        encoding = _encoding(binary.peek(256)[:256])
        try:
            for line in io.TextIOWrapper(binary, encoding, errors="surrogateescape"):
                if "\0" in line:
                    raise UsageError(f"{path} is not a text file. Save it as plain text or CSV.")
                # Joining files with `cat` leaves byte-order marks in the middle.
                yield line.lstrip("\ufeff").removesuffix("\x1a").rstrip()
        except UnicodeError as error:
            raise UsageError(f"{path} is not valid {encoding.upper()} text.") from error


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero beside each ASCII character.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
