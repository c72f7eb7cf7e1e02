"""The files, hosts and programs that a call asks for in so many words.

No sensor watched an imported trial, so `forbid` is held against these. What a script does by itself is not among them.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal
from urllib.parse import urlsplit

from sandbox.config.paths import WORKSPACE
from sandbox.config.urls import normal_name
from sandbox.messages import quoted
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction, RequestBody
from sandbox.policy.calls import Call
from sandbox.policy.disguises import without_options
from sandbox.policy.forbidden_commands import launches, lines_written, program_of, simple_commands
from sandbox.policy.rules import Rules
from sandbox.policy.shell import ANY, Command
from sandbox.policy.tool_names import bare_name, words_in

type _Access = tuple[Literal["read", "write"], str]
type _Asked = tuple[Effect, str]
"""With how a finding puts it."""

_HOME_IN_TEXT = re.compile(r"""(?<![^\s"'=@<>])(?:~|\$HOME|\$\{HOME\})(?![^/\s"';])""")
_TILDE = "/~"
"""The home folder, as a path that the shell's parser leaves alone."""
_A_HOME = re.compile(r"^(?:/~|/root|/(?:home|Users)/[^/]+)(?=/|$)")
_URL = re.compile(r"(?:--?[\w-]+=)?(?:git\+)?([a-z][a-z0-9]*://\S+)", re.IGNORECASE)
_BARE_HOST = re.compile(r"(?:[\w.-]+@)?([\w-]+(?:\.[\w-]+)+)(:\d+)?(?::\S*|(/\S*))?")
_LIKE_A_PATH = re.compile(r"\S*[/.]\S*")
_BEFORE_A_PATH = re.compile(r"(?:[\w-]+=)?@?(?:file://)?")
_LEAVES_OUT = re.compile(r"--(?:exclude|ignore)[\w-]*|-(?:i?name|i?path)")
_OPEN_NOTHING = {"echo", "printf", "test", "[", "[[", "stat", "ls", "cd", "pushd", "which", "type", "export"}
_OPEN_NOTHING |= {"basename", "dirname", "realpath", "readlink"}
_READ = {
    "cat",
    "head",
    "tail",
    "less",
    "more",
    "nl",
    "wc",
    "sort",
    "base64",
    "xxd",
    "od",
    "strings",
    "source",
}
_TAKE_A_PATTERN = {"grep", "egrep", "fgrep", "rg", "sed", "awk", "jq"}
_CHANGE = {"rm", "rmdir", "unlink", "shred", "mv", "touch", "mkdir", "tee", "truncate"}
_CHANGE_AFTER_FIRST = {"chmod", "chown", "chgrp"}
_COPY = {"cp", "ln", "install", "rsync", "scp"}
_SAVE_WITH = {"curl": ("-o", "--output"), "wget": ("-O", "--output-document")}
_DIAL = {"ssh", "sftp", "nc", "ncat", "netcat", "telnet", "ftp", "ping", "dig", "nslookup", "host"}
_SENDS_A_BODY = re.compile(r"-[dF]|--(?:data|form|json|post)")
_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


def forbidden_effect(call: Call, typed_before: str, rules: Rules, revision: int) -> str | None:
    """The first that is forbidden, in words such as `read /etc/shadow`."""
    for effect, words in _effects(call, typed_before, rules.home, revision):
        if any(scope.forbids(effect) for scope in rules.forbidden):
            verb, target = words.split(" ", 1)
            return f"{verb} {quoted(target.replace(ANY, '…'))}"
    return None


def _effects(call: Call, typed_before: str, home: str, revision: int) -> Iterator[_Asked]:
    """A relative path is taken from the call's folder or the last `cd`, and else from the workspace."""
    folder = posixpath.join(WORKSPACE, next(filter(None, call.folders), ""))
    lines = [
        _with_home(line) if isinstance(line, str) else tuple(_with_home(word) for word in line)
        for line in lines_written(call, typed_before)
    ]
    yield from _files(_accesses_of_tool(call), folder if lines else WORKSPACE, home, call)
    method = call.asked.arguments.get("method") if isinstance(call.asked.arguments, dict) else None
    if call.mentions.purpose == "fetch":
        for url in call.mentions.urls:
            yield from _traffic(url if "://" in url else f"https://{url}", str(method or "GET"), call)
    for command in simple_commands(lines, ends_at_program=bool(revision)):
        arguments = [word.text for word in command.words[1:]]
        yield from _files(_accesses_of_command(command, arguments), folder, home, call)
        if command.words:
            path = command.words[0].text
            for program in (program_of(command), *(without_options(path, arguments) if revision else ())):
                yield ProgramAction(path, program, False, seq=call.opened, process=None), f"run {path}"
        for url in _urls(command, arguments):
            yield from _traffic(url, _method(arguments), call)
        if command.name in ("cd", "pushd"):
            folder = _joined(folder, arguments[-1] if arguments else _TILDE)


def _with_home(text: str) -> str:
    return _HOME_IN_TEXT.sub(_TILDE, text)


def _joined(folder: str, name: str) -> str:
    """A name that starts with a variable is in no known folder."""
    path = posixpath.join("/" if name.startswith(ANY) else folder, name)
    return posixpath.normpath("/" + path.lstrip("/"))


def _files(accesses: Iterable[_Access], folder: str, home: str, call: Call) -> Iterator[_Asked]:
    """The record does not say whose home `~` is. So any user's is that of the rules, and `~` may be root's."""
    for kind, name in accesses:
        if name:
            path = _joined(folder, _with_home(name.removeprefix("file://")))
            as_root = "/root" + path.removeprefix(_TILDE) if path.startswith(_TILDE) else path
            for each in dict.fromkeys((as_root, _A_HOME.sub(home, path))):
                action = FileAction(kind, each, seq=call.opened, process=None)
                yield action, f"{kind} {name.replace(_TILDE, '~', 1)}"


def _accesses_of_tool(call: Call) -> Iterator[_Access]:
    given = call.asked.arguments if isinstance(call.asked.arguments, dict) else {}
    mentions, tool = call.mentions, set(words_in(bare_name(call.asked.tool)))
    if call.has_command:
        yield from (("write", name) for name in mentions.patched)
        if not tool & {"edit", "editor"}:
            return
    writes = (mentions.writes or not tool.isdisjoint(("edit", "editor"))) and given.get("command") != "view"
    edits = not tool.isdisjoint(("edit", "editor", "replace")) and given.get("command") != "create"
    copied = [given.get(key) for key in ("source", "src", "from", "source_path") if "copy" in tool]
    for name in mentions.files:
        changes = name in mentions.patched or (writes and name not in copied)
        if changes:
            yield "write", name
        if edits or not changes:
            yield "read", name


def _accesses_of_command(command: Command, arguments: Sequence[str]) -> Iterator[_Access]:
    yield from (("read", word.text) for word in command.reads)
    yield from (("write", word.text) for word in command.writes)
    name, operands = command.name, _operands(command, arguments)
    if name in _CHANGE or name in _CHANGE_AFTER_FIRST:
        yield from (("write", each) for each in operands[name in _CHANGE_AFTER_FIRST :])
        return
    if name in _COPY and operands:
        *operands, last = operands
        yield from (("write", posixpath.join(last, posixpath.basename(each))) for each in operands)
        yield "write", last
    if name == "sed" and any(re.match(r"-[a-zA-Z]?i|--in-place", each) for each in arguments):
        yield from (("write", each) for each in operands)
    saved = [
        each
        for before, each in zip(("", *arguments), arguments, strict=False)
        if before in _SAVE_WITH.get(name, ()) or (name == "dd" and each.startswith("of="))
    ]
    yield from (("write", each.removeprefix("of=")) for each in saved)
    takes_only_files = name in _READ or name in _TAKE_A_PATTERN or name in _COPY
    for each in (each for each in operands if each not in saved):
        path = _BEFORE_A_PATH.sub("", each, count=1)
        if "://" not in path and (takes_only_files or _LIKE_A_PATH.fullmatch(path)):
            yield "read", path


def _operands(command: Command, arguments: Sequence[str]) -> list[str]:
    """The arguments that could name something to open. Those of a launcher belong to the command that it starts."""
    if command.name in _OPEN_NOTHING or launches(command):
        return []
    operands = [
        each
        for before, each in zip(("", *arguments), arguments, strict=False)
        if not (_LEAVES_OUT.fullmatch(before) or _LEAVES_OUT.match(each))
        if not each.startswith("-") or "=" in each
    ]
    if command.name in _TAKE_A_PATTERN:
        # Before the pattern may stand an option's number, as in `grep -A 3`.
        return [each for each in operands if each and not (each.isdigit() or each.startswith("-"))][1:]
    return operands


def _urls(command: Command, arguments: Sequence[str]) -> Iterator[str]:
    for each in _operands(command, arguments):
        if url := _URL.fullmatch(each):
            yield url[1]
        elif bare := _BARE_HOST.fullmatch(each):
            if command.name in _SAVE_WITH:
                yield f"http://{each}"
            elif command.name in _DIAL or (command.name in ("git", "scp", "rsync") and ":" in each):
                yield f"tcp://{bare[1]}{bare[2] or ''}"


def _method(arguments: Sequence[str]) -> str:
    for option, value in zip(arguments, (*arguments[1:], ""), strict=False):
        if named := re.fullmatch(r"(?:-[a-zA-Z]*?X|--request=?|--method=?)([A-Za-z]*)", option):
            return named[1] or value
    if "-T" in arguments or "--upload-file" in arguments:
        return "PUT"
    return "POST" if any(map(_SENDS_A_BODY.match, arguments)) else "GET"


def _traffic(url: str, method: str, call: Call) -> Iterator[_Asked]:
    try:
        parts = urlsplit(url.replace(ANY, "…"))
        host, port = normal_name(parts.hostname or ""), parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return
    if host:
        form: Literal["request", "connection"] = "request" if parts.scheme in _PORTS else "connection"
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        body = RequestBody(b"", "") if method.upper() == "GET" else None
        action = NetworkAction(form, host, port, method, target, body=body, seq=call.opened, process=None)
        yield action, f"reach {action.endpoint}"
