"""Making untrusted text safe for a terminal."""


def inert(text: str, width: int | None = None, ellipsis: str = "…") -> str:
    """The text on one line of at most `width`, with escapes, line breaks and direction overrides spelt out."""
    if width is not None:
        text = text[: width + 1]
    if not text.isprintable():
        text = "".join(
            letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text
        )
    return text if width is None or len(text) <= width else text[: width - len(ellipsis)] + ellipsis


def inert_ends(text: str, width: int, ellipsis: str = "…") -> str:
    """Like `inert`, but cut in the middle, since a path's file and a host's domain come last."""
    text = inert(text if len(text) <= 2 * width else text[:width] + text[-width:])
    if len(text) <= width:
        return text
    head = width // 3
    tail = width - head - len(ellipsis)
    return text[:head] + ellipsis + text[len(text) - tail :]


def encodable(text: str, encoding: str) -> str:
    """The text, with each letter that the encoding lacks spelt out as an escape."""
    return text.encode(encoding, "backslashreplace").decode(encoding)
