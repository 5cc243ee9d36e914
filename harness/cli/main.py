"""The entry point: pick the command, parse its flags, turn bad input into exit status 2."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from absl import app
from absl.flags import FLAGS, FlagValues

from harness import __version__
from harness.cli import parsing
from harness.cli.exit_status import ExitStatus
from harness.errors import UsageError
from harness.text import printable, suggestion

_COMMANDS = ("run", "matrix", "check", "report", "compare", "import", "explain", "doctor", "models")
_HELP_WORDS = {"-h", "-help", "--help", "--helpshort", "--helpfull"}

Action = Callable[[], ExitStatus]


def start() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app.run(_perform, flags_parser=_parse)


def _parse(argv: list[str]) -> Action:
    FLAGS.mark_as_parsed()  # absl's own; each command keeps its flags apart from them
    return partial(_dispatch, argv[1:])


def _dispatch(words: list[str]) -> ExitStatus:
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if "--version" in words:
        return _show(f"harness {__version__}")
    name = "run"
    if words and words[0] in _COMMANDS:
        name, *words = words
    elif words and words[0].isalpha() and (hint := suggestion(words[0], _COMMANDS)):
        raise UsageError(f"Unknown command {words[0]!r}.{hint}")
    command = importlib.import_module(
        f"harness.cli.commands.{name.replace('import', 'import_logs')}"
    )
    if _HELP_WORDS.intersection(words):
        return _show(command.HELP.strip())
    flags = FlagValues()
    command.define(flags)
    status: ExitStatus = command.main(flags, parsing.parse(flags, words))
    return status


def _show(text: str) -> ExitStatus:
    print(text)
    return ExitStatus.OK


def _perform(action: Action) -> int:
    try:
        status = action()
        sys.stdout.flush()
    except UsageError as error:
        print(f"harness: {printable(str(error))}", file=sys.stderr)
        return ExitStatus.WRONG_CALL
    except KeyboardInterrupt:
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:  # `| head`: leave quietly, as the shell's own tools do
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
