"""Making untrusted text safe for a terminal."""


def inert(text: str, width: int | None = None) -> str:
    """One line, in which escapes, line breaks and direction overrides are spelt out."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text
    )
