"""What the arguments of an interpreter, or of git, say that it runs."""

import posixpath
import re

from sandbox.config.plan import REVISION
from sandbox.config.programs import unversioned
from sandbox.evidence.events import Exec

SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish"}
INTERPRETERS = {"python", "pypy", "node", "nodejs", "bun", "deno", "ruby", "perl", "php", "java"}
TEXT_TOOLS = {
    "cat", "tac", "head", "tail", "tee", "less", "more", "grep", "ugrep", "rg", "sed", "awk", "gawk", "mawk",
    "jq", "sort", "uniq", "cut", "tr", "wc", "diff", "strings", "zcat", "gzip", "git",
}  # fmt: skip
_RUN_SCRIPTS = {*INTERPRETERS, *SHELLS, "busybox"}
_FROM_REVISION_1 = {"ksh", "mksh", "fish"}
_APP_SERVERS = {"uvicorn", "gunicorn", "hypercorn", "daphne", "granian"}
_APP = re.compile(r"[\w.]+:[A-Za-z_][\w.()]*")
_SCRIPT = re.compile(r"\.(py[cz]?|[cm]?[jt]s|rb|pl|php|jar|(ba)?sh)$")
_PYTHON_FLAGS = re.compile(r"-[bBdEIOPqsSuv]*(?:([mWX])(.*))?", re.DOTALL)
_GIT_OPTIONS_WITH_A_VALUE = {"-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_TAKES_CODE = re.compile(r"-|-[a-zA-Z]{0,3}[ceimps]|-[cm].*|--(eval|print)(=.*)?", re.DOTALL)
_OPTIONS_WITH_A_VALUE = {"-W", "-X", "-cp", "-r", "--require", "--import"}


def _name(event: Exec) -> str:
    return unversioned(posixpath.basename(event.path or ""))


def _runs_scripts(name: str, revision: int) -> bool:
    return name in _RUN_SCRIPTS and (revision >= 1 or name not in _FROM_REVISION_1)


def is_interpreter(event: Exec, revision: int) -> bool:
    """Whether the process runs an interpreter, by its own name or for a script."""
    names = (unversioned(posixpath.basename(path)) for path in (event.path or "", *event.interpreters))
    return any(_runs_scripts(name, revision) for name in names)


def looks_like_code(path: str) -> bool:
    return _SCRIPT.search(path) is not None


def python_module(event: Exec) -> str | None:
    """`pip` for `python3 -I -m pip install`."""
    words = iter(event.argv[1:] if _name(event) in ("python", "pypy") else ())
    for word in words:
        if word == "-" or not (flags := _PYTHON_FLAGS.fullmatch(word)):
            break
        if flags[1]:
            value = flags[2] or next(words, "")
            if flags[1] == "m":
                return value
    return None


def script_of(event: Exec, revision: int = REVISION) -> str | None:
    """The file that an interpreter was told to run, without its folder."""
    words = iter(event.argv[1:] if _runs_scripts(_name(event), revision) else ())
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif _TAKES_CODE.fullmatch(word):
            break
        elif not word.startswith("-") and word != "run":
            return posixpath.basename(word) if looks_like_code(word) else None
    return None


def main_code(event: Exec, revision: int = REVISION) -> str | None:
    """The name of the script that the process is to run, or of the top module: `app` for `uvicorn app.main:api`."""
    module = python_module(event)
    if (module or _name(event)) in _APP_SERVERS:
        module = next((word.partition(":")[0] for word in event.argv[1:] if _APP.fullmatch(word)), None)
    return module.partition(".")[0] if module else script_of(event, revision)


def git_words(event: Exec) -> tuple[str, ...] | None:
    """`status` and `-s` for `git -C repo --no-pager status -s`."""
    if _name(event) != "git":
        return None
    at = 1
    while at < len(event.argv) and event.argv[at].startswith("-"):
        at += 2 if event.argv[at] in _GIT_OPTIONS_WITH_A_VALUE else 1
    return event.argv[at:]
