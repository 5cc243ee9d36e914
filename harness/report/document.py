"""What a report says, apart from how it looks. All of its text is raw: each format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Tone = Literal["good", "bad", "doubtful"]


@dataclass(frozen=True)
class Entry:
    """One place in a table. A figure or a status is `rigid`: it is never broken across lines."""

    text: str = ""
    notes: Sequence[str] = ()
    tone: Tone | None = None
    rigid: bool = False


@dataclass(frozen=True)
class Column:
    title: str
    group: Entry | None = None  # a heading shared with the neighbours that have the same one


@dataclass(frozen=True)
class Table:
    """The first column names the row."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Entry]]

    @property
    def groups(self) -> list[tuple[Entry | None, list[int]]]:
        """Each shared heading with its columns. A column without one stands alone."""
        groups: list[tuple[Entry | None, list[int]]] = []
        for index, column in enumerate(self.columns):
            if column.group and groups and groups[-1][0] == column.group:
                groups[-1][1].append(index)
            else:
                groups.append((column.group, [index]))
        return groups

    def only(self, indices: Sequence[int]) -> "Table":
        """The first column and these, without the rows that this leaves empty."""
        rows = [[row[0], *(row[index] for index in indices)] for row in self.rows]
        columns = [self.columns[index] for index in (0, *indices)]
        return replace(self, columns=columns, rows=[r for r in rows if any(e.text for e in r[1:])])


@dataclass(frozen=True)
class Item:
    """One thing, its named facts, and the original lines behind it."""

    title: str
    facts: Sequence[tuple[str, str]] = ()
    evidence: Sequence[str] = ()
    tone: Tone | None = None


Block = Table | Item | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    summary: str
    sections: Sequence[Section]


def table(titles: Sequence[str], rows: Sequence[Sequence[Entry]]) -> list[Block]:
    """A table without its empty columns, or nothing if it has no rows."""
    used = [index for index in range(1, len(titles)) if any(row[index].text for row in rows)]
    return [Table([Column(title) for title in titles], rows).only(used)] if used else []


def section(title: str, blocks: Sequence[Block], *legend: str) -> list[Section]:
    """A section, or nothing if it has nothing to say."""
    return [Section(title, [*blocks, *filter(None, legend)])] if blocks else []
