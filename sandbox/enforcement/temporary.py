"""New files that no allowance covers, and that may turn out to be temporary.

The judge knows a temporary file by where it ends. The enforcer has to decide as it is made. So it lets one be made
*on trust* if it looks temporary, keeps it from everyone but its maker, and has it removed if it is left behind.
"""

import posixpath
import re
import stat
from dataclasses import dataclass

from sandbox.config.paths import folders_above
from sandbox.policy.asked_commands import could_be
from sandbox.policy.calls import Call
from sandbox.policy.packages import UNCONFIGURED

_WORDS = "te?mp|lock|lck|sw[a-z]x?|bak|scratch|pid"
_ENDINGS = "part|partial|backup|old|new|orig|journal|wal|shm|(cr)?download"
"""Everyday words, which tell only after another name: a.new looks temporary, and new.sh does not."""
_TEMPORARY_NAME = re.compile(
    rf"((^|[^a-z])({_WORDS})|[^a-z]({_ENDINGS}))($|[^a-z])"
    rf"|(^|[._-])te?mp|^\.?[#~]|~$|^\d+$|[._-](?=[a-z]*\d)[a-z0-9]{{6,}}($|[._-])",
    re.IGNORECASE,
)
_REMOVING_CODE = re.compile(r"\b(unlink|remove|rm|rmtree|rmdir|rename|replace|move)(Sync)?\(")


@dataclass(frozen=True)
class Maker:
    call: Call | None
    process: int | None


def has_temporary_name(path: str) -> bool:
    return _TEMPORARY_NAME.search(posixpath.basename(path)) is not None


def is_made_as_by_mkstemp(mode: int) -> bool:
    """`mode` is the one that an exclusive open, or mkdir, asks for."""
    return stat.S_IMODE(mode) in (0o600, 0o700)


def original_of(path: str) -> str:
    """The name that this one extends: notes.txt for notes.txt.1 and .notes.txt.x."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.removeprefix(".").rpartition(".")[0] or name)


def final_name_of(path: str) -> str | None:
    """Where a file is bound to end, if its name tells that for sure."""
    return path.removesuffix(UNCONFIGURED) if path.endswith(UNCONFIGURED) else None


def is_cleared_by(call: Call, path: str) -> bool:
    """Whether the call's own text goes on to remove it, or to move it away."""
    for line in call.lines:
        if _REMOVING_CODE.search(line.text or "") and call.mentions.names_file(path):
            return True
        for command in line.script.commands:
            operands = command.words[1:-1] if command.name == "mv" else command.words[1:]
            if command.name in ("rm", "rmdir", "mv", "unlink") and any(could_be(w, [path]) for w in operands):
                return True
    return False


class Trusted:
    """The paths at which something was made on trust. A folder stands for all that is in it.

    A rename or a removal can fail, so a path stays here until something else is made there.
    """

    def __init__(self) -> None:
        self.makers: dict[str, Maker] = {}

    def maker_of(self, path: str) -> Maker | None:
        if not self.makers:
            return None
        return next(filter(None, map(self.makers.get, (path, *folders_above(path)))), None)
