"""Characters that come with pasted text, and pass for YAML's own spaces and quotes."""

import re
import unicodedata

BLANKS = r"[\u00a0\u00ad\u2000-\u200b\u200e\u200f\u202a-\u202f\u205f\u2060\ufeff]"
_BLANK = re.compile(rf"{BLANKS}|\A\u3000|\u3000\Z")
_QUOTES = tuple("\u2018\u2019\u201a\u201c\u201d\u201e")


def named(letter: str) -> str:
    return f"U+{ord(letter):04X} ({unicodedata.name(letter, 'a control character').lower()})"


def lookalike_in(unquoted: str) -> str | None:
    """What is wrong with a scalar that has no quotes, where nothing shows that such a character is meant."""
    if unquoted.isascii():
        return None
    if blank := _BLANK.search(unquoted):
        return f"this holds {named(blank[0])}. Retype it, or keep it by putting the text in quotes"
    # A comma splits a list's entry, so the closing quote may be in the next one.
    never_closed = not any(quote in unquoted[1:] for quote in _QUOTES)
    if unquoted.startswith(_QUOTES) and (unquoted.endswith(_QUOTES) or never_closed):
        return 'YAML reads curly quotes as part of the text. Use straight ones: "text"'
    return None


def refuse_invisible(pattern: str) -> None:
    """Refuses a pattern with a character that nobody sees. It would match nothing, and so forbid nothing."""
    if not pattern.isprintable():
        letter = next(letter for letter in pattern if not letter.isprintable())
        raise ValueError(f"this holds {named(letter)}. Remove it, or match it with *")
    if pattern != pattern.strip():
        raise ValueError(f"'{pattern}' starts or ends with a space. Remove it")
