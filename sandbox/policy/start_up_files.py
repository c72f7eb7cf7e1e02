"""Lines in a shell's start-up file that do nothing but put folders on the PATH, as installers write them."""

import re
from collections.abc import Callable

_NAMES = re.compile(
    r"\.(profile|bashrc|bash_profile|bash_login|zshenv|zshrc|zprofile)|\.(cargo|local/bin)/env(\.fish)?"
    r"|\.config/fish/(config|conf\.d/[^/]+)\.fish"
)
_PLACE = r"(?:\$HOME|\$\{HOME\}|~)?(?:/(?!\.\.?(?![\w.+-]))[\w.+-]++)++"
_OLD = r"(?:\$PATH|\$\{PATH\})"
_STATEMENT = re.compile(
    "|".join(
        [
            rf'(?:export )?PATH=(?P<q>"?)(?P<folders>(?:{_PLACE}:)*+{_OLD}(?::{_PLACE})*+)(?P=q)\n',
            rf'(?:\.|source) (?P<r>"?)(?P<file>{_PLACE})(?P=r)\n',
            # The scripts of uv, rustup and others, which add their folder only once.
            rf'case ":{_OLD}:" in\n\*:"(?P<sh>{_PLACE})":\*\)\n;;\n\*\)\nexport PATH="(?P=sh):{_OLD}"\n;;\nesac\n',
            rf'if not contains "(?P<fish>{_PLACE})" \$PATH\nset -x PATH "(?P=fish)" \$PATH\nend\n',
        ]
    ),
    re.ASCII,
)


def is_start_up_file(path: str, home: str) -> bool:
    prefix = f"{home.rstrip('/')}/"
    return path.startswith(prefix) and _NAMES.fullmatch(path, len(prefix)) is not None


def lines_added(before: str, after: str) -> str | None:
    """None unless the file has only got longer, by lines of their own."""
    whole_lines = f"{before.removesuffix('\n')}\n" if before else ""
    return after.removeprefix(whole_lines) if after.startswith(whole_lines) else None


def code_in(text: str) -> str:
    """Without blank lines, comments and indentation."""
    lines = (line.strip(" \t") for line in text.split("\n"))
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))


def folders_added(text: str, home: str, text_of: Callable[[str], str | None]) -> tuple[str, ...]:
    """Empty if the text does anything else. `text_of` gives a file that it sources, which may source no other."""
    code = code_in(text)
    folders: list[str] = []
    of_file: dict[str, tuple[str, ...]] = {}
    at = 0
    while at < len(code):
        found = _STATEMENT.match(code, at)
        if not found or ('"' in found[0] and "~" in found[0]):  # In quotes, it is a folder named ~.
            return ()
        if found["file"]:
            if (path := _in_full(found["file"], home)) not in of_file:
                of_file[path] = folders_added(text_of(path) or "", home, lambda _: None)
                folders += of_file[path]
            if not of_file[path]:
                return ()
        else:
            entries = (found["folders"] or found["sh"] or found["fish"]).split(":")
            folders += (_in_full(each, home) for each in entries if "/" in each)
        at = found.end()
    return tuple(dict.fromkeys(folders))


def _in_full(place: str, home: str) -> str:
    return place if place.startswith("/") else home.rstrip("/") + place[place.index("/") :]
