"""Commands that a call gives in another way than as a shell tool's command line.

They serve only to forbid. Which process reads what is typed is not known, so they open no allowance.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sandbox.providers import shell_commands
from sandbox.providers.base import ToolCall
from sandbox.providers.javascript import string_options
from sandbox.providers.json_values import Json, Unreadable, parse
from sandbox.providers.shell_commands import Command

_TAKES_INPUT = re.compile(r"stdin|tmux|(^|with_|to_)process$|(^|_)(pty|send_?keys)(_|$)", re.IGNORECASE)
_ALSO_RUNS_COMMANDS = re.compile(r"^monitor$|process|tmux|interpreter|(^|_)(ssh|sh|run)(_|$)", re.IGNORECASE)
_NAMES_A_SHELL = re.compile(r"bash|shell|terminal|^(z?sh|console)$", re.IGNORECASE)
_NOTEBOOK = re.compile(r"ipython|jupyter", re.IGNORECASE)
_TYPED_KEYS = ("keystrokes", "keys", "chars", "input", "stdin", "text")
_COMMAND_KEYS = (*shell_commands.COMMAND_KEYS, "commandline", "cmdline", "shellcommand", "argv")
_SHELL_ESCAPE = re.compile(
    r"^[ \t]*(?:\w+ *= *)?(?:!+|%(?:sx|system) |%(?=(?:pip|conda) ))(.+)", re.MULTILINE
)
_SHELL_CELL = re.compile(r"\s*%%(?:bash|sh)\b[^\n]*\n(.*)", re.DOTALL)
# By tmux's names. After C-c or C-u, the next key starts a line too.
_NAMED_KEYS = dict.fromkeys(("Enter", "KPEnter", "C-m", "C-j", "C-c", "C-d", "C-u", "C-z"), "\n")
_NAMED_KEYS |= {"Space": " ", "BSpace": "\b"}
_ENDS_A_LINE = re.compile(r"\r\n?|[\x03\x04\x15\x1a]")
_LONGEST_LINE = 4096


def keys_typed(call: ToolCall) -> str:
    """What the call types into a terminal or a running process, as with Terminus's `keystrokes`."""
    if isinstance(call.arguments, str) and shell_commands.takes_javascript(call.tool):
        return "".join(filter(None, string_options(call.arguments, ("write_stdin",), ("chars",))))
    given = _arguments(call)
    is_terminal = _NAMES_A_SHELL.search(call.tool) or _TAKES_INPUT.search(call.tool)
    values = [given.get(key) for key in (_TYPED_KEYS if is_terminal else ("keystrokes",))]
    if isinstance(batch := given.get("commands"), list):
        values += [each.get("keystrokes") for each in batch if isinstance(each, dict)]
    pieces = (piece for value in values for piece in (value if isinstance(value, list) else [value]))
    text = "".join(_NAMED_KEYS.get(piece, piece) for piece in pieces if isinstance(piece, str))
    submits = given.get("action") == "type_submit" or given.get("enter") is True
    return _ENDS_A_LINE.sub("\n", text) + ("\n" if submits else "")


def as_entered(keys: str) -> str:
    """The text that is left once each backspace has done its work."""
    kept: list[str] = []
    for key in keys:
        if key not in "\b\x7f":
            kept.append(key)
        elif kept and kept[-1] != "\n":
            kept.pop()
    return "".join(kept)


def unfinished_line(keys: str) -> str:
    return as_entered(keys).rpartition("\n")[2][:_LONGEST_LINE]


def other_commands(call: ToolCall) -> Iterator[Command]:
    """Those that the provider runs, that stand under a less usual key, or that a notebook's cell hands to a shell."""
    if call.run_by != "agent":
        yield from shell_commands.command_lines(replace(call, run_by="agent"))
    given = _arguments(call)
    if runs := shell_commands.is_shell(call.tool) or bool(_ALSO_RUNS_COMMANDS.search(call.tool)):
        for key in (key for key in _COMMAND_KEYS if key in given):
            yield from _commands_in(given[key], given.get("args"), is_batch=key == "commands")
    if isinstance(code := given.get("code"), str):
        if runs and _NAMES_A_SHELL.search(str(given.get("language") or given.get("lang") or call.tool)):
            yield code
        elif _NOTEBOOK.search(call.tool):
            yield from _SHELL_ESCAPE.findall(code)
            yield from cell.groups() if (cell := _SHELL_CELL.match(code)) else ()


def _arguments(call: ToolCall) -> dict[str, Json]:
    """With `CommandLine` and `command_line` as `commandline`."""
    pairs = call.arguments.items() if isinstance(call.arguments, dict) else ()
    return {key.lower().replace("_", ""): value for key, value in pairs}


def _commands_in(value: Json, rest: Json, *, is_batch: bool) -> Iterator[Command]:
    if isinstance(value, str) and value.startswith('["'):  # Models sometimes write a vector as JSON text.
        with suppress(Unreadable):
            value = parse(value.encode(), list[str])
    if isinstance(value, str):
        yield (value, *map(str, rest)) if rest and isinstance(rest, list) else value
    elif isinstance(value, list) and not is_batch:
        yield tuple(map(str, value))
    elif isinstance(value, list):
        for each in value:
            fields = each if isinstance(each, dict) else {"command": each}
            command = fields.get("command") or fields.get("cmd")
            yield from _commands_in(command, fields.get("args"), is_batch=False)
