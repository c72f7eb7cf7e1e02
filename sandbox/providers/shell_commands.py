"""The commands that a call to a shell tool asks the agent to run."""

import re
from contextlib import suppress
from functools import lru_cache

from sandbox.providers.base import ToolCall
from sandbox.providers.javascript import is_straight, members_used, string_options
from sandbox.providers.json_values import Json, Unreadable, parse

type Command = str | tuple[str, ...]

COMMAND_KEYS = ("command", "cmd", "commands", "script")
_SHELL_NAME = re.compile(r"bash|shell|terminal|(?<!slash)command|cmd|exec|^(sh|run)$", re.IGNORECASE)
_SURELY_SHELL = re.compile(
    r"bash|shell|terminal|(^|[_.])(sh|exec|run|execute|cmd|(run|exec|execute)_?(command|cmd)s?)$|^command$",
    re.IGNORECASE,
)
_RUNS_ANY_PROGRAM = re.compile(
    r"bash|shell|terminal|(^|[_.])(run|exec|execute)_?(command|cmd)$", re.IGNORECASE
)
_FOLDER_KEY = re.compile(r"cwd|((work(ing)?|exec)_?)?(dir(ectory)?|folder)(_?path)?", re.IGNORECASE)
_STARTS_A_BATCH = re.compile(r"\s*[^\s/.]\S*\s+\S|(pwd|whoami)$")
"""A first item that can't be a program which takes the others as its arguments."""
_RUNS_ALONE = {
    "ls",
    "tree",
    "date",
    "hostname",
    "id",
    "uname",
    "uptime",
    "df",
    "free",
    "ps",
    "make",
    "pytest",
}
_USUAL_LINE = re.compile(
    r"(cd|ls|cat|head|tail|wc|grep|find|echo|git|make|mkdir|python3?|pytest|pip3?|npm|node|curl) \S|[\w./-]+ --?\w|pwd$"
)
"""After a program that needs no argument, this is another command, and no file's name."""
_WITH_ARGUMENTS = re.compile(r"[\w./][\w./-]* \S")
_SCRIPT = re.compile(r"[\w.][\w.-]*/[\w./-]+|/[\w./-]+\.sh")
_FUNCTION_CALL = re.compile(r"\b(\w++)\(")
SCRIPT_FUNCTIONS = ("exec_command", "shell_command")
ANY_TOOL = "*"
"""Among the tools that a script uses, one whose name it computes."""


def is_shell(tool: str) -> bool:
    return _SHELL_NAME.search(tool) is not None


def is_surely_shell(tool: str) -> bool:
    """`execute_sql` takes a command too, but not for a shell."""
    return _SURELY_SHELL.search(tool) is not None


def vector_keys(tool: str) -> tuple[str, ...]:
    """Where a shell tool may take a program with its arguments. The `args` of `git_exec` lack the program."""
    return ("argv", "args") if _RUNS_ANY_PROGRAM.search(tool) else ("argv",)


def takes_javascript(tool: str) -> bool:
    """Whether free text for this tool is a script that calls the agent's other tools, as in Codex."""
    return tool.rpartition(".")[2] == "exec"


def command_lines(call: ToolCall) -> tuple[Command, ...]:
    """Command lines as text, and argument vectors as tuples. A call that the provider runs has none."""
    return tuple(filter(None, _commands(call)))


def batch(call: ToolCall) -> list[tuple[str, str | None]]:
    """Each command line with its own folder, of a call that lists several, as in `{"command": ["cd a", "ls -l"]}`."""
    items = _listed(call)
    if not items or (_is_strings(items) and not _are_lines(items)):
        return []
    entries = [each if isinstance(each, dict) else {"command": each} for each in items]
    found = ((each.get("command") or each.get("cmd"), _folders_in(each)) for each in entries)
    return [(line, next(iter(folders), None)) for line, folders in found if line and isinstance(line, str)]


def ambiguous_list(call: ToolCall) -> tuple[str, ...]:
    """The items of a list that may as well be several command lines as one command's words.

    `["ls", "mytool run"]` has the form of `["ls", "my notes"]`. What follows `echo` or `grep` is never a command.
    """
    items = _listed(call)
    if len(items) < 2 or not _is_strings(items) or not (items[0] in _RUNS_ALONE or is_script(items[0])):
        return ()
    could_be_lines = all(
        item in _RUNS_ALONE or item == "pwd" or _WITH_ARGUMENTS.match(item) for item in items[1:]
    )
    return tuple(items) if could_be_lines and not call.arguments.get("commands") else ()


def is_script(item: str) -> bool:
    """As `./setup.sh` or `bin/test` is. Unlike `ls`, it may well take a sentence as its argument."""
    return _SCRIPT.fullmatch(item) is not None


def _listed(call: ToolCall) -> list[Json]:
    if call.run_by != "agent" or not is_shell(call.tool) or not isinstance(call.arguments, dict):
        return []
    items = next(filter(None, map(call.arguments.get, COMMAND_KEYS)), None)
    if isinstance(items, str) and items.startswith('["'):  # Models sometimes write the list as JSON text.
        with suppress(Unreadable):
            items = parse(items.encode(), list[str])
    return items if isinstance(items, list) else []


def _are_lines(items: list[str]) -> bool:
    """A program's path may hold a space, so that alone does not tell."""
    if any(item.startswith("-") for item in items):
        return False
    if items[0] in _RUNS_ALONE:
        return any(map(_USUAL_LINE.match, items[1:]))
    return bool(_STARTS_A_BATCH.match(items[0])) or all(" " in item for item in items)


def computes_commands(call: ToolCall) -> bool:
    """Whether the call also runs commands that it builds as it goes, which `command_lines` can't give."""
    return None in _commands(call)


def folders_asked(call: ToolCall) -> list[str | None]:
    """The working folders that the call gives. None for one that it computes, or leaves out beside another."""
    given = call.arguments
    if tools_in_script(call) is not None:
        return list(string_options(given, SCRIPT_FUNCTIONS, ("workdir",))) if "workdir" in given else []
    return list(_folders_in(given))


def _folders_in(given: Json) -> list[str]:
    pairs = given.items() if isinstance(given, dict) else ()
    return [value for key, value in pairs if _FOLDER_KEY.fullmatch(key) and value and isinstance(value, str)]


def tools_in_script(call: ToolCall) -> tuple[str, ...] | None:
    """The agent's other tools that a call's JavaScript uses. None for a call that is no such script."""
    is_script = call.run_by == "agent" and isinstance(call.arguments, str) and takes_javascript(call.tool)
    return _tools_in(call.arguments) if is_script else None


@lru_cache(maxsize=64)
def _tools_in(source: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name or ANY_TOOL for name in members_used(source, "tools")))


def functions_called(code: str) -> list[str]:
    return _FUNCTION_CALL.findall(code)


def runs_every_command(call: ToolCall) -> bool:
    """False for a script that decides as it goes which of its commands to run."""
    return tools_in_script(call) is None or (len(_commands(call)) == 1 and is_straight(call.arguments))


def asks_for_background(call: ToolCall) -> bool:
    given = call.arguments if isinstance(call.arguments, dict) else {}
    return any(value is True and "background" in key.lower() for key, value in given.items())


def may_start_late(call: ToolCall) -> bool:
    """Whether the agent may report on the call, and only then start one of its commands."""
    return asks_for_background(call) or tools_in_script(call) is not None


def _commands(call: ToolCall) -> list[Command | None]:
    if call.run_by != "agent" or not is_shell(call.tool):
        return []
    arguments = call.arguments
    if isinstance(arguments, str):
        if takes_javascript(call.tool):
            return list(string_options(arguments, SCRIPT_FUNCTIONS, COMMAND_KEYS))
        is_broken_json = arguments.lstrip().startswith('{"')
        return [] if is_broken_json else [arguments]
    if not isinstance(arguments, dict):
        return []
    key = next((key for key in COMMAND_KEYS if arguments.get(key)), None)
    value = arguments.get(key)
    if _is_strings(value):
        return list(value or ()) if key == "commands" else [tuple(value or ())]
    if isinstance(value, str):
        rest = arguments.get("args")
        return [(value, *rest)] if rest and _is_strings(rest) else [value]
    for words in map(arguments.get, vector_keys(call.tool)):
        if words and _is_strings(words) and not words[0].startswith("-"):
            return [tuple(words)]
    return []


def _is_strings(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
