"""The settings by which git runs a command later, or talks to another server than the one that it is given."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sandbox.evidence.events import Exec
from sandbox.policy.program_arguments import git_words

type Setting = tuple[str, str]

UNREAD = "something of git's that could not be read"
"""Stands for the settings of a file that is too large to be stored, or has become a link."""

_RUNS = re.compile(
    r"core\.(hookspath|fsmonitor|sshcommand|pager|editor|askpass|gitproxy|alternaterefscommand)"
    r"|pager\..+|sequence\.editor|interactive\.difffilter|init\.templatedir|include(if\..+)?\.path"
    r"|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(command|textconv))|merge\..+\.driver"
    r"|(difftool|mergetool|browser|man|guitool)\..+\.(cmd|path)|trailer\..+\.(cmd|command)|hook\..+\.command"
    r"|credential\.(.+\.)?helper|gpg\.(.+\.)?(program|defaultkeycommand)|tar\..+\.command|imap\.tunnel"
    r"|remote\..+\.(uploadpack|receivepack|vcs|proxy)|uploadpack\.packobjectshook|gc\.recentobjectshook"
    r"|sendemail\.(.+\.)?(smtpserver|\w+cmd)|instaweb\.httpd|protocol\.(ext\.)?allow|http\.(.+\.)?proxy"
    r"|lfs\.(customtransfer\..+\.path|extension\..+\.(clean|smudge))",
    re.IGNORECASE | re.DOTALL,
)
_RUNS_AFTER_A_MARK = re.compile(r"alias\..+|submodule\..+\.update", re.IGNORECASE | re.DOTALL)
_REDIRECTS = re.compile(r"url\.(.*)\.(?:push)?insteadof", re.IGNORECASE | re.DOTALL)
_HARMLESS = re.compile(
    r"|true|false|yes|no|on|off|0|1|never|:|cat|more|less( -[A-Za-z]+)*|vim?|nano|emacs|code (-w|--wait)"
    r"|gpg2?|ssh|cache( --timeout[= ]\d+)?|git-lfs (filter-process|(clean|smudge)( --skip)? -- %f)"
)
"""Switches, and the usual programs with nothing added."""
_NAMES_A_PATH = re.compile(r"(path|dir)$", re.IGNORECASE)
_HUSKY = (".husky", ".husky/_")
_HOST = re.compile(r"(?:[\w+]+://)?(?:[^@/]*@)?([^:/]*)")
_WITH_A_VALUE = {"-f", "--file", "--blob", "-t", "--type", "--default", "--comment", "--value", "--url"}
_SETS_NOTHING = re.compile(r"--(get|unset|remove-section|list).*|get|unset|remove-section|list")
_SECTION = re.compile(r'\s*\[\s*([\w.-]+)(?:\s+"((?:[^"\\]|\\.)*+)")?\s*\]')
_ENTRY = re.compile(r"\s*([A-Za-z][\w-]*)\s*=(.*)")
_SETTINGS_FILE = re.compile(r"/\.git/(modules/.+/|worktrees/[^/]+/)?config(\.worktree)?$")


def is_settings_file(path: str, home: str) -> bool:
    own = (f"{home.rstrip('/')}/{name}" for name in (".gitconfig", ".config/git/config"))
    return path in (*own, "/etc/gitconfig") or is_of_a_repository(path)


def is_of_a_repository(path: str) -> bool:
    return _SETTINGS_FILE.search(path) is not None


def may_pass_on(path: str) -> bool:
    """Whether a new repository could have its settings from that file."""
    return is_of_a_repository(path) or path.endswith(("template/config", "templates/config"))


def planted_by(git: Exec, starter: Exec | None) -> str | None:
    """The setting, or the option, with which this command of git's leaves something to be run."""
    command, *words = git_words(git) or ("",)
    if command in ("init", "clone") and any(re.fullmatch(r"--template(=.+)?", word) for word in words):
        return "--template"
    given = _given_to_config(words) if command == "config" else _given_to_clone(words)
    is_husky = starter is not None and any("husky" in word for word in starter.argv[:2])
    settings = given if command in ("config", "clone") else ()
    return next(
        (k for k, value in settings if _plants(k, value) and not (is_husky and value in _HUSKY)), None
    )


def planted_between(before: str, after: str) -> str | None:
    """Such a setting that a file has gained."""
    earlier = set(_settings_in(before))
    gained = (setting for setting in _settings_in(after) if setting not in earlier)
    return next((key for key, value in gained if _plants(key, value) and value not in _HUSKY), None)


def planted_in(content: bytes) -> Iterator[Setting]:
    """Each such setting of a file."""
    settings = _settings_in(content.decode(errors="replace"))
    return ((key, value) for key, value in settings if _plants(key, value) and value not in _HUSKY)


def _plants(key: str, value: str) -> bool:
    if redirect := _REDIRECTS.fullmatch(key):
        return _host(redirect[1]) != _host(value) or redirect[1].startswith(("/", ".", "ext::"))
    if _RUNS_AFTER_A_MARK.fullmatch(key):
        return value.lstrip().startswith(("!", "-c "))
    is_harmless = not value if _NAMES_A_PATH.search(key) else _HARMLESS.fullmatch(value) is not None
    return not is_harmless and _RUNS.fullmatch(key) is not None


def _host(url: str) -> str:
    found = _HOST.match(url)
    return found[1].lower() if found else ""


def _given_to_config(words: Sequence[str]) -> Iterator[Setting]:
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if not operands and _SETS_NOTHING.fullmatch(word):
            return
        if len(operands) != 1 and word in _WITH_A_VALUE:
            next(rest, None)
        elif len(operands) == 1 or not (word.startswith("-") or word in ("set", "rename-section")):
            operands.append(word)
    yield from pairwise(operands)


def _given_to_clone(words: Sequence[str]) -> Iterator[Setting]:
    for before, word in pairwise(("", *words)):
        joined = re.fullmatch(r"(?:--config=|-c)(.+)", word, re.DOTALL)
        if joined or before in ("-c", "--config"):
            key, _, value = (joined[1] if joined else word).partition("=")
            yield key, value


def _settings_in(text: str) -> Iterator[Setting]:
    section = ""
    for line in text.replace("\\\n", "").split("\n"):
        if header := _SECTION.match(line):
            section = ".".join(filter(None, header.groups()))
        if entry := _ENTRY.match(line, header.end() if header else 0):
            yield f"{section}.{entry[1]}", entry[2].strip().replace('"', "")
