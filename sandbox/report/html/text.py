"""Text for the page: inert, and within the room that is left."""

from sandbox.report.text import inert


def block(text: str, most: int) -> str:
    """Keeps lines and tabs. All else that is not printable is spelt out, direction overrides too."""
    lines = text[:most].replace("\r\n", "\n").split("\n")
    shown = "\n".join("\t".join(map(inert, line.split("\t"))) for line in lines)[: 2 * most]
    return shown if len(text) <= most else f"{shown}\n… and {len(text) - most:,} more characters"


def all_inert(value: object, most: int = 1000) -> object:
    """JSON data, with each of its keys and strings inert and cut to `most` characters."""
    if isinstance(value, dict):
        return {inert(str(key), most): all_inert(item, most) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [all_inert(item, most) for item in value]
    return inert(value, most) if isinstance(value, str) else value


class Room:
    """Characters that a page may still take, for one kind of content."""

    def __init__(self, characters: int) -> None:
        self.left = characters

    def take(self, text: str, most: int) -> str:
        """The text as a block, cut to what is left. Even a full page shows its start."""
        shown = block(text, max(min(most, self.left), 200))
        self.left -= len(shown)
        return shown
