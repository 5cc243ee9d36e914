"""What one pass over a run's log has found so far. Its size does not grow with the log."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from harness.diagnosis import endings, matching
from harness.diagnosis.signature import Signature, Weight
from harness.diagnosis.signatures.memory import ANY_MEMORY
from harness.protocol import Status

_LINES_PER_SIGNATURE = 2
_EVIDENCE_LINES = 10
_EVIDENCE_WIDTH = 500
_LOOKING_FOR_GPUS = re.compile(r"cuInit|hipInit|retrieve \w+ device count|cuda_diagnostics")
_FRAME = re.compile(r'File "[^"]{1,500}", line \d+')
_NODE = re.compile(r"(?:\[\[|\{\{)(?:\{\{)?(?:[Nn]ode:? )(?P<name>[\w./-]{1,300})")
_TRACEBACK = "Traceback (most recent call last)"
_CURRENT_THREAD = "Current thread 0x"
# With these words TensorFlow takes back what it said about that thing. If it matters, it recurs.
_RETRACTIONS = {
    "Ignore above cudart dlerror": "cudart",
    "Relying on driver to perform ptx compilation": "ptxas",
    "Falling back to the CUDA driver for PTX compilation": "ptxas",
}
_STOCK_MESSAGE = re.compile(r"Graph execution error|root error\(s\) found")
# Exceptions that pass on a failure from below, so that an earlier line may hold the cause.
_OPAQUE = re.compile(
    r"(Internal|Unknown|Aborted|Cancelled|FailedPrecondition|Unavailable|DeadlineExceeded"
    r"|Unimplemented|XlaRuntime|Import)Error"
)


@dataclass(frozen=True, order=True)
class Quote:
    number: int
    line: str


@dataclass(frozen=True)
class Finding:
    signature: Signature
    summary: str
    quote: Quote
    discovery: bool  # printed while TensorFlow looked for GPUs
    raised: bool  # in or after an exception


@dataclass
class Scan:
    lines: int = 0
    signal: tuple[str, Quote] | None = None
    last_signal_quote: Quote | None = None
    frame: Quote | None = None  # where faulthandler found the failing thread
    exception: tuple[str, str, Quote] | None = None  # the last one: type, text, line
    traceback: Quote | None = None
    node: tuple[str, Quote] | None = None
    _findings: dict[tuple[Signature, bool, bool], list[Finding]] = field(default_factory=dict)
    _frame_indent: int | None = None
    _line_above: tuple[str, str] = ("", "")
    _in_current_thread: bool = False

    def feed(self, line: str, text: str | None = None) -> None:
        """Take the next line. `text` is the line without its launcher's prefix."""
        self.lines += 1
        printed = line if text is None else text
        frame_indent, self._frame_indent = self._frame_indent, None
        if not (text := printed.strip()):
            return
        if not _says_nothing(text):
            indent = len(printed) - len(printed.lstrip())
            is_source = frame_indent is not None and indent > frame_indent  # quoted by a traceback
            if not is_source:
                self._read(line, text, indent)
        self._line_above = line, text

    def _read(self, line: str, text: str, indent: int) -> None:
        if _FRAME.search(text):
            self._frame_indent = indent
            if self._in_current_thread:
                self._in_current_thread, self.frame = False, self._quote(line)
            return
        if exception := endings.exception_in(text, in_traceback=self.traceback is not None):
            if "'GetPrototype'" not in text:  # printed, not raised, by a healthy import
                self.exception = (*exception, self._quote(line))
        elif _TRACEBACK in text:
            self.traceback = self._quote(line)
        elif signal := endings.signal_in(text):
            self.last_signal_quote = self._quote(line)
            if not self.signal or self.signal[0] == endings.UNNAMED:
                self.signal = signal, self.last_signal_quote
        elif _CURRENT_THREAD in text:
            self._in_current_thread = True
        elif things := [thing for words, thing in _RETRACTIONS.items() if words in text]:
            self._forget(lambda finding: things[0] in finding.quote.line)
        if not self.node and (node := _NODE.search(text)):
            self.node = node["name"], self._quote(line, node.start())
            self._take_message_above_node()
        if found := matching.match(text):
            self._add(found, line)

    def _take_message_above_node(self) -> None:
        """An error in a graph has a stock first line. Its message stands above the node's name."""
        if self.exception and _STOCK_MESSAGE.search(self.exception[1]):
            (line, text), kind = self._line_above, self.exception[0]
            if self.exception[1] not in text:
                quote = Quote(self.lines - 1, self._quote(line).line)
                self.exception = kind, f"{kind}: {text}", quote

    def _quote(self, line: str, column: int = 0) -> Quote:
        start = column - 100 if len(line) > _EVIDENCE_WIDTH < column + 200 else 0
        end = start + _EVIDENCE_WIDTH
        clipped = f"{'...' * (start > 0)}{line[start:end]}{'...' * (len(line) > end)}"
        return Quote(self.lines, clipped.strip())

    def _add(self, found: matching.Match, line: str) -> None:
        signature, raised = found.signature, self.exception is not None
        discovery = signature.discovery or bool(_LOOKING_FOR_GPUS.search(line))
        if self.exception and self.exception[2].number == self.lines:
            discovery = False
        same = self._findings.setdefault((signature, discovery, raised), [])
        summary = f"{signature.summary}{f': {found.detail}' if found.detail else ''}."
        if len(same) < _LINES_PER_SIGNATURE and all(summary != other.summary for other in same):
            quote = self._quote(line, found.column)
            same.append(Finding(signature, summary, quote, discovery, raised))

    @property
    def ended(self) -> bool:
        return bool(self.signal or self.exception or self.traceback)

    def progressed(self) -> None:
        """A step succeeded, so what came before was survived.

        An ending stays: buffered standard output can land below the traceback.
        """
        if not self.ended:
            self.forget_failures()

    def forget_failures(self) -> None:
        self.signal = self.last_signal_quote = self.exception = self.traceback = None
        self.frame = self.node = None
        self._forget(lambda finding: not finding.discovery)

    def _forget(self, is_void: Callable[[Finding], bool]) -> None:
        self._findings = {key: same for key, same in self._findings.items() if not is_void(same[0])}

    def same_process_as(self, earlier: "Scan") -> None:
        """A process looks for GPUs once, however often it trains."""
        self._findings |= {
            key: same for key, same in earlier._findings.items() if same[0].discovery
        }

    def findings(self, *, discovery: bool) -> list[Finding]:
        every = (finding for same in self._findings.values() for finding in same)
        return [finding for finding in every if finding.discovery == discovery]

    def cause(self, *, survivable: bool = True) -> Finding | None:
        """The line that best explains a failure. Discovery lines count only for a missing GPU."""
        found = self.findings(discovery=False)
        raised = [finding for finding in found if finding.raised]
        if any(finding.signature.weight >= Weight.CAUSE for finding in raised):
            roots = [finding for finding in found if finding.signature.weight is Weight.ROOT]
            alike = {finding.signature.status for finding in raised}
            found = roots + [finding for finding in found if finding.signature.status in alike]
        elif self.exception and not (raised or self.signal or _OPAQUE.fullmatch(self.exception[0])):
            return None
        if not survivable:
            found = [each for each in found if each.raised or not each.signature.survivable]
        best = heaviest(found)
        if best and best.signature.status is Status.NO_DEVICE:
            return heaviest(self.findings(discovery=True)) or best
        return best

    def evidence(self, cause: Finding | None) -> tuple[str, ...]:
        """The cause, the lines that go with it and the ending, in the log's order."""
        quotes = [self.last_signal_quote, self.signal and self.signal[1]]
        quotes += [self.exception[2] if self.exception else self.traceback]
        quotes += [self.frame]
        if cause:
            related = self.findings(discovery=cause.discovery)
            quotes = [cause.quote, *quotes, self.node and self.node[1]]
            quotes += [finding.quote for finding in related]
        by_number: dict[int, Quote] = {}
        for quote in filter(None, quotes):
            by_number.setdefault(quote.number, quote)
        kept = sorted(list(by_number.values())[:_EVIDENCE_LINES])
        return tuple(dict.fromkeys(quote.line for quote in kept))


@lru_cache(maxsize=2048)
def _says_nothing(text: str) -> bool:
    """True of most lines, and most lines recur."""
    return not (
        any(words in text for words in (_TRACEBACK, _CURRENT_THREAD, *_RETRACTIONS, 'File "'))
        or ("ode" in text and _NODE.search(text))
        or endings.exception_in(text, in_traceback=True)
        or endings.signal_in(text)
        or matching.match(text)
    )


def heaviest(findings: list[Finding]) -> Finding | None:
    """Among equals, a fatal and exact line goes first, then the earlier line."""

    def rank(finding: Finding) -> tuple[int, bool, bool, int]:
        signature = finding.signature
        # A worker that fails takes its peers' collectives down, so any local cause is better.
        is_echo = signature.status is Status.COLLECTIVE_FAILURE
        is_vague = signature.survivable or signature is ANY_MEMORY
        return -signature.weight, is_vague, is_echo, finding.quote.number

    return min(findings, key=rank, default=None)
