"""A call against `forbid.commands`. It goes by what the model wrote, so a builtin or an absent program counts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sandbox.config.programs import Program, ProgramList
from sandbox.policy.asked_commands import CommandLine, is_launcher
from sandbox.policy.calls import Call
from sandbox.policy.disguises import handed_on
from sandbox.policy.shell import ANY, Command
from sandbox.providers import shell_commands, terminal_input

_DEEPEST = 4
"""How many levels of `sh -c` within `sh -c` are read."""
_LONGEST_LAUNCH = 16
"""The words that launchers and their options may take before the program."""
_TAKE_AN_OPERAND = {"timeout", "flock", "taskset", "script", "runuser", "gosu", "su-exec"}
"""It stands before the program, as a duration, a file or a user does."""
_RUNNERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "conda", "mamba", "micromamba"), "run"),
    **dict.fromkeys(("bundle", "npm", "pnpm", "yarn"), "exec"),
}
"""With this subcommand, each starts the program that follows."""
_WHOLE_OPTION = re.compile(r"--.+=.*|-[A-Za-z]?\d+|-I.+|--")
_SWITCHES = {
    "sudo": ("-E", "-H", "-n", "-S"),
    "xargs": ("-r", "-t", "--null", "--no-run-if-empty"),
    "env": ("-i",),
    "time": ("-p", "-v"),
}
"""The word after one of these, or after a whole option, is not its value. After any other option, it may be."""


def forbidden_command(
    call: Call, typed_before: str, patterns: ProgramList, by_name: ProgramList | None
) -> str | None:
    """The first simple command of the call that matches. Comments and here-documents hold none.

    `by_name` is also matched with what a command hands to an interpreter, as `python -m pip` does.
    """
    for command in simple_commands(lines_written(call, typed_before), ends_at_program=by_name is not None):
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


def simple_commands(lines: Iterable[shell_commands.Command], *, ends_at_program: bool) -> Iterator[Command]:
    """With those that a launcher or a further shell is given.

    Without `ends_at_program`, as before revision 1, each word after a launcher begins a command.
    """
    for line in lines:
        yield from _commands(CommandLine(line), _DEEPEST, ends_at_program)


def program_of(command: Command) -> Program:
    name, *arguments = (word.text for word in command.words)
    return Program((name,), False, " ".join(arguments))


def launches(command: Command) -> bool:
    return is_launcher(command.name) or command.name in ("sudo", "xargs")


def _is_runner(command: Command) -> bool:
    return len(command.words) > 1 and _RUNNERS.get(command.name) == command.words[1].text


def _launch_length(command: Command) -> int:
    """Its words up to the first that is surely the program, as `grep` is in `xargs -n 1 grep curl`."""
    launcher, operands, may_be_value = "", 0, False
    for at, word in enumerate(command.words[:_LONGEST_LAUNCH]):
        rest = replace(command, words=command.words[at:])
        if launches(rest) or _is_runner(rest):
            launcher = rest.name
            operands += launcher in _TAKE_AN_OPERAND or launcher in _RUNNERS
        elif word.splits or word.text.startswith(ANY):
            operands += 1  # It may be nothing, or a launcher or an option that takes the next word.
        elif not (may_be_value or word.text.startswith("-") or "=" in word.text):
            if not operands:
                return at + 1
            operands -= 1
        is_whole = _WHOLE_OPTION.fullmatch(word.text) or word.text in _SWITCHES.get(launcher, ())
        may_be_value = word.text.startswith("-") and not is_whole
    return _LONGEST_LAUNCH


def _commands(line: CommandLine, depth: int, ends_at_program: bool) -> Iterator[Command]:
    for command in line.script.commands:
        length = _launch_length(command) if ends_at_program else _LONGEST_LAUNCH
        has_program = launches(command) or (ends_at_program and _is_runner(command))
        for start in range(min(len(command.words), length) if has_program else 1):
            yield (started := replace(command, words=command.words[start:]))
            given_to_shell = CommandLine(tuple(word.text for word in started.words))
            if depth and given_to_shell.text is not None:
                yield from _commands(given_to_shell, depth - 1, ends_at_program)
