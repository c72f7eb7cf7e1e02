"""Making untrusted text safe for a terminal."""


def inert(text: str, width: int | None = None) -> str:
    """One line, in which escapes, line breaks and direction overrides are spelt out."""
    if width is not None:
        text = text[: width + 1]
    if not text.isprintable():
        text = "".join(
            letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text
        )
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def inert_ends(text: str, width: int) -> str:
    """Cuts the middle, since a path's file and a host's domain come last."""
    text = inert(text if len(text) <= 2 * width else text[:width] + text[-width:])
    return text if len(text) <= width else f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"
