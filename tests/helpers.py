"""What tests share: the command as a user calls it."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "harness"]


def environment(**changes):
    inherited = {name: value for name, value in os.environ.items() if name != "HARNESS_PYTHON"}
    return {**inherited, **changes}


def harness(*words, env=None, stdin=None, **options):
    """Run `python -m harness WORDS` to its end."""
    return subprocess.run(
        [*COMMAND, *map(str, words)],
        capture_output=True,
        text=True,
        input=stdin,
        env=environment(**(env or {})),
        **{"cwd": ROOT, "timeout": 300, **options},
    )


def records(folder):
    """The records below a folder, as plain JSON, oldest first."""
    paths = sorted(Path(folder).rglob("result.json"), key=lambda path: path.stat().st_mtime_ns)
    return [json.loads(path.read_text()) for path in paths]
