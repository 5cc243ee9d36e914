"""`python -m harness`."""

from harness.cli.main import start

start()
