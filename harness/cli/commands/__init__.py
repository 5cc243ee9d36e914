"""One module a command, imported only when it is called. Each has:

HELP: what `--help` prints
define(flags: FlagValues) -> None
main(flags: FlagValues, words: list[str]) -> ExitStatus
"""
