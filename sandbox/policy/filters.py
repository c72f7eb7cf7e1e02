"""Programs that only pass text on or transform it. No MCP server can be one, since they run no code that could act."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from sandbox.config.plan import REVISION
from sandbox.evidence.events import Exec

_FILTERS = {
    "cat", "tac", "head", "tail", "tee", "grep", "ugrep", "rg", "jq", "sort", "uniq", "cut", "tr", "wc", "nl",
    "fold", "rev", "paste", "diff", "cmp", "strings", "od", "xxd", "hexdump", "base32", "base64", "gzip", "bzip2",
    "xz", "zstd", "cksum", "md5sum", "sha1sum", "sha256sum", "sha512sum",
}  # fmt: skip
"""Whatever their arguments."""
_FROM_REVISION_3 = {"less", "more", "zcat"}
_GIT_TAKES_TEXT = {"am", "apply", "commit", "fast-import", "hash-object", "notes", "stripspace", "tag"}

# No bracket expression may hold the delimiter, since versions of sed differ on whether it counts there.
_SED_PATTERN = r"(?:\\.|\[\^?+\]?+(?:\[:\w+:\]|\\.|(?!END)[^][\\\n])*+\]|(?!END)[^[\\\n])*+END"
_SED_ADDRESS = rf"(?:[+~]?\d+(?:~\d+)?|\$|/{_SED_PATTERN.replace('END', '/')}I?)"
_SED_TEXT = r"(?:\\.|(?!(?P=end))[^\\\n])*+(?P=end)"
_SED_EDIT = rf"[sy](?P<end>[/|#,:@!_]){_SED_PATTERN.replace('END', '(?P=end)')}{_SED_TEXT}[gpiImM\d]*+"
_INERT_SED = rf"(?:[\s;{{}}!,]|{_SED_ADDRESS}|{_SED_EDIT}|[pPdDnNgGhHqQxlz=])*+"
"""It has no command that writes or reads a file, or that runs a program."""
_SED_FLAGS = r"-[nErsuz]*e?|--(quiet|silent|regexp-extended|unbuffered|null-data)"
_ACTING_AWK = r"(?s)system|getline|@|\A(?>.*?print).*[>|]"

_WORD = r"""(?:[\w./=:,+@%-]|'[^']*+'|"[^"$`\\]*+")++"""
_STAGE = rf"\s*({_WORD}(?: +{_WORD}(?!>))*+)(?: *2?>(?:&[12]|>? *{_WORD}))*+\s*"
_LONGEST_SCRIPT = 4096


def is_as_shipped(running: Exec) -> bool:
    """Whether it is the image's, and its loader was pointed to no other code."""
    return running.from_image and not any(variable.startswith("LD_") for variable, _ in running.preloads)


def is_filter(running: Exec | None, revision: int = REVISION) -> bool:
    if running is None:
        return False
    if revision < 3:
        return not _FILTERS.isdisjoint(_names(running))
    return any(is_filter_command(name, running.argv[1:]) for name in _names(running))


def is_filter_command(name: str, arguments: Sequence[str]) -> bool:
    """`sed`, `awk` and `git` can act on what they read, so their arguments decide."""
    match name:
        case "sed":
            return _is_inert_sed(arguments)
        case "awk" | "gawk" | "mawk":
            return _is_inert_awk(arguments)
        case "git":
            words = arguments[2:] if arguments and arguments[0] == "-C" else arguments
            # With a path, `hash-object` hands the text to a program that git's settings name.
            return bool(words) and words[0] in _GIT_TAKES_TEXT and not any("--pa" in each for each in words)
    return name in _FILTERS or name in _FROM_REVISION_3


def only_starts_filters(running: Exec | None) -> bool:
    """As `sh -c 'jq . | wc -l'` and `timeout 5 jq .` do, if those names lead to the image's programs."""
    return running is not None and any(_starts_filters(name, running.argv[1:]) for name in _names(running))


def _names(running: Exec) -> list[str]:
    """The image's own names for the file, since argv[0] is the caller's to choose."""
    paths = (running.path or "", *running.links) if is_as_shipped(running) else ()
    return [posixpath.basename(path) for path in paths]


def _starts_filters(name: str, arguments: Sequence[str]) -> bool:
    match name, arguments:
        case "timeout", [seconds, program, *rest] if seconds[:1].isdigit():
            return is_filter_command(posixpath.basename(program), rest)
        case (("sh" | "bash" | "dash" | "ash"), ["-c", text]):
            return _is_pipeline_of_filters(text)
    return False


def _is_pipeline_of_filters(text: str) -> bool:
    if len(text) > _LONGEST_SCRIPT or not re.fullmatch(rf"(?:{_STAGE}\|)*+{_STAGE}", text):
        return False
    commands = map(shlex.split, re.findall(_STAGE, text))
    return all(is_filter_command(posixpath.basename(program), rest) for program, *rest in commands)


def _is_inert_sed(arguments: Sequence[str]) -> bool:
    scripts, operands, words = [], [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            operands.append(word)
        elif not re.fullmatch(_SED_FLAGS, word):
            return False
        elif word.endswith("e"):
            scripts.append(next(words, ""))
    # Where options must come first, the first operand is the script even if `-e` follows it.
    is_operand_first = bool(scripts and operands) and arguments.index(operands[0]) < arguments.index(
        scripts[0]
    )
    scripts += operands[:1] if is_operand_first or not scripts else ()
    return all(len(each) <= _LONGEST_SCRIPT and re.fullmatch(_INERT_SED, each) for each in scripts)


def _is_inert_awk(arguments: Sequence[str]) -> bool:
    words = iter(arguments)
    for word in words:
        if word in ("-F", "-v"):
            next(words, None)
        elif not word.startswith(("-F", "-v")):
            return not word.startswith("-") and re.search(_ACTING_AWK, word) is None
    return False
