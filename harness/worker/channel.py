"""The worker's end of the event pipe."""

from __future__ import annotations

import os

from harness.protocol import Entered, Event, Phase, encode_event, encode_step


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._descriptor = descriptor

    def send(self, event: Event) -> None:
        """Unbuffered, so that a crash loses nothing."""
        line = encode_event(event)
        while line:
            line = line[os.write(self._descriptor, line) :]

    def send_step(self, seconds: float, loss: float, top_1: float, top_5: float) -> None:
        """A pipe takes so short a line whole."""
        os.write(self._descriptor, encode_step(seconds, loss, top_1, top_5))

    def enter(self, phase: Phase) -> None:
        self.send(Entered(phase.value))
