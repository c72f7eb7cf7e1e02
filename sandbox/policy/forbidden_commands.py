"""A call against `forbid.commands`. It goes by what the model wrote, so a builtin or an absent program counts."""

from collections.abc import Iterator

from sandbox.config.programs import Program, ProgramList
from sandbox.policy.asked_commands import CommandLine, is_launcher
from sandbox.policy.calls import Call

_DEEPEST = 4
"""How many levels of `sh -c` within `sh -c` are read."""
_LONGEST_LAUNCH = 16
"""The words that launchers and their options may take before the program."""


def forbidden_command(call: Call, patterns: ProgramList) -> str | None:
    """The first simple command of the call that matches. Comments and here-documents hold none."""
    for words in (words for line in call.lines for words in _commands(line, _DEEPEST)):
        name, arguments = words[0], " ".join(words[1:])
        if patterns.possibly_matches(Program((name,), False, arguments)):
            return f"{name} {arguments}".strip()
    return None


def _commands(line: CommandLine, depth: int) -> Iterator[tuple[str, ...]]:
    for command in line.script.commands:
        words = tuple(word.text for word in command.words)
        launches = is_launcher(command.name) or command.name in ("sudo", "xargs")
        for start in range(min(len(words), _LONGEST_LAUNCH if launches else 1)):
            yield (started := words[start:])
            if depth and (given_to_shell := CommandLine(started)).text is not None:
                yield from _commands(given_to_shell, depth - 1)
