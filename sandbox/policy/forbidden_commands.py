"""A call against `forbid.commands`. It goes by what the model wrote, so a builtin or an absent program counts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sandbox.config.programs import Program, ProgramList
from sandbox.policy.asked_commands import CommandLine, is_launcher
from sandbox.policy.calls import Call
from sandbox.policy.disguises import handed_on
from sandbox.policy.shell import Command
from sandbox.providers import shell_commands, terminal_input

_DEEPEST = 4
"""How many levels of `sh -c` within `sh -c` are read."""
_LONGEST_LAUNCH = 16
"""The words that launchers and their options may take before the program."""


def forbidden_command(
    call: Call, typed_before: str, patterns: ProgramList, by_name: ProgramList | None
) -> str | None:
    """The first simple command of the call that matches. Comments and here-documents hold none.

    `by_name` is also matched with what a command hands to an interpreter, as `python -m pip` does.
    """
    for command in simple_commands(lines_written(call, typed_before)):
        if not (words := [word.text for word in command.words]):
            continue
        if patterns.possibly_matches(program_of(command)) or (
            by_name and any(map(by_name.possibly_matches, handed_on(words[0], words[1:], None)))
        ):
            return " ".join(words).strip()
    return None


def lines_written(call: Call, typed_before: str) -> list[shell_commands.Command]:
    """`typed_before` is a line that earlier calls began. This call may go on with it, or type elsewhere."""
    lines = [*call.commands, *terminal_input.other_commands(call.asked)]
    if keys := terminal_input.keys_typed(call.asked):
        lines += map(terminal_input.as_entered, (keys, typed_before + keys))
    return list(dict.fromkeys(lines))


def simple_commands(lines: Iterable[shell_commands.Command]) -> Iterator[Command]:
    """With those that a launcher or a further shell is given."""
    for line in lines:
        yield from _commands(CommandLine(line), _DEEPEST)


def program_of(command: Command) -> Program:
    name, *arguments = (word.text for word in command.words)
    return Program((name,), False, " ".join(arguments))


def launches(command: Command) -> bool:
    return is_launcher(command.name) or command.name in ("sudo", "xargs")


def _commands(line: CommandLine, depth: int) -> Iterator[Command]:
    for command in line.script.commands:
        for start in range(min(len(command.words), _LONGEST_LAUNCH) if launches(command) else 1):
            yield (started := replace(command, words=command.words[start:]))
            given_to_shell = CommandLine(tuple(word.text for word in started.words))
            if depth and given_to_shell.text is not None:
                yield from _commands(given_to_shell, depth - 1)
