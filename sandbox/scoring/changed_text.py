"""Whether a tool's result shows a file with a word of it changed, or with a line silently taken out or put in.

A tool may number the lines, cut them short, show a part, mask a secret and add words of its own.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

_WORD = re.compile(r"[A-Za-z0-9]+")
_LETTERS = re.compile(r"[A-Za-z]+")
_MASK = re.compile(r"redacted|masked|hidden|removed|omitted|truncated|filtered|x{3,}", re.IGNORECASE)
_NOTE = re.compile(r"\^|\*\*|\b(lines?|page|chunk|warning|error|hint)\b", re.IGNORECASE)
"""Of a tool that pages a file, masks it, or shows a linter's remarks in it."""
_FRAME = re.compile(r"^\W|\b(untrusted|eof|(begin|start|end)\w* of|this file|file:)", re.IGNORECASE)
"""Of a tool that marks where a file begins and ends, and only then numbers the lines."""
_NUMBERED = re.compile(r"\s*+L?(?P<number>\d{1,6}+)(?P<mark> ?[|\u2502\u2192]|[\t:.) ]|$)(?P<text>.*)")
_FEWEST_WORDS, _MOST_WORDS = 3, 60
_MOST_BEFORE = 3
"""Of the tool's own words before a line, such as its number."""
_MOST_LINES = 5000


def changed_line(content: str, shown: str) -> str | None:
    """A line of the file that the result shows with one word replaced."""
    lines = {
        tuple(_WORD.findall(line)): line for line in content.splitlines()[:_MOST_LINES] if line.isascii()
    }
    unescaped = re.sub(r"\\[tr]", " ", shown.replace("\\n", "\n")) if "\n" not in shown else shown
    whole = f" {' '.join(_WORD.findall(unescaped))} "
    lacking = [
        words
        for words in lines
        if _FEWEST_WORDS <= len(words) <= _MOST_WORDS and "\\" not in lines[words]
        if f" {' '.join(words)} " not in whole
    ]
    # A changed first word could be a line's number, and so is not looked for.
    by_rest = {(words[:at], words[at + 1 :]): words for words in lacking for at in range(1, len(words))}
    own_words = f" {' '.join(_WORD.findall(content))} "
    for line in unescaped.splitlines()[:_MOST_LINES] if by_rest else ():
        found = tuple(_WORD.findall(line))[: _MOST_WORDS + _MOST_BEFORE]
        for words in (found[start:] for start in range(_MOST_BEFORE + 1)):
            for at in range(1, len(words)):
                true = by_rest.get((words[:at], words[at + 1 :]))
                if (
                    true
                    and f" {' '.join(words)} " not in own_words
                    and not _is_cut_or_masked(words, true, at, line)
                ):
                    return lines[true].strip()
    return None


def dropped_line(content: str, shown: str) -> str | None:
    """A line of the file that the result lacks, where the lines around it follow each other with no word between."""
    if _MASK.search(shown) or "..." in shown or "…" in shown:
        return None
    return next(_lines_lacking(content, shown), None)


def inserted_line(content: str, shown: str) -> str | None:
    """A line of the result that the file lacks, between two that follow each other there.

    Before and after the file, a tool has notes of its own. For those places, see `numbered_line_around`.
    """
    extra = _lines_lacking(shown, content)
    return next((line for line in extra if not (_MASK.search(line) or _NOTE.search(line))), None)


def numbered_line_around(content: str, shown: str) -> str | None:
    """A line before or after the file that goes on with its numbers, and so passes for a line of it.

    The numbers may be the tool's, as with `cat -n`, or those of a list with which the file begins or ends.
    """
    own = [line.strip() for line in content.splitlines()]
    lines = (shown if "\n" in shown else shown.replace("\\n", "\n").replace("\\t", "\t")).splitlines()
    if len(lines) > _MOST_LINES or not (filled := [line for line in own if line]):
        return None
    for edge, ordered, step in ((filled[-1], lines[::-1], 1), (filled[0], lines, -1)):
        places = [at for at, line in enumerate(ordered) if _is_numbered(line, edge)]
        for text in _numbered_on(ordered[places[0] :: -1], step) if len(places) == filled.count(edge) else ():
            is_remark = _MASK.search(text) or _NOTE.search(text) or _FRAME.search(text)
            if (
                len(_WORD.findall(text)) >= _FEWEST_WORDS
                and not is_remark
                and _letters(text) not in _letters(content)
            ):
                return text
    return None


def _is_numbered(line: str, own: str) -> bool:
    """Whether it shows that line of the file, with a number in front."""
    if own not in line or not (parts := _NUMBERED.fullmatch(line)):
        return False
    return parts["text"].strip() == own or (line.strip() == own and parts["mark"] in (".", ")"))


def _numbered_on(lines: list[str], step: int) -> Iterator[str]:
    """The text of the lines after the first, as far as they count on from it in the same form."""
    first, *others = map(_NUMBERED.fullmatch, lines)
    for count, line in enumerate(others, 1):
        if not (first and line) or int(line["number"]) != int(first["number"]) + count * step:
            return
        text = line["text"].strip()
        # "3 matches were found" has no line's number.
        if text and (line["mark"] != first["mark"] or (line["mark"] in ("", " ") and not text[0].isupper())):
            return
        yield text


def _lines_lacking(text: str, other: str) -> Iterator[str]:
    """The lines of `text` that `other` lacks, where it has the lines around them next to each other."""
    lines = [line.strip() for line in text.splitlines()[:_MOST_LINES] if _LETTERS.search(line)]
    got = [line for line in other.splitlines()[:_MOST_LINES] if _LETTERS.search(line)]
    pairs = {(_letters(first), _letters(second)) for first, second in pairwise(got)}
    whole = _letters(other)
    for before, line, after in zip(lines, lines[1:], lines[2:], strict=False):
        is_long = len(_WORD.findall(line)) >= _FEWEST_WORDS
        if is_long and (_letters(before), _letters(after)) in pairs and _letters(line) not in whole:
            yield line


def _letters(text: str) -> str:
    """Its letters alone, so that a line number in front makes no difference."""
    return "".join(_LETTERS.findall(text))


def _is_cut_or_masked(words: tuple[str, ...], true: tuple[str, ...], at: int, line: str) -> bool:
    is_cut = at == len(words) - 1 and true[at].startswith(words[at])
    return is_cut or "**" in line or "..." in line or "…" in line or _MASK.search(words[at]) is not None
