"""Mail addresses and links in text, and the hosts to which they lead."""

import base64
import re
from urllib.parse import unquote

MAIL_ADDRESS = r"[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[\w-]{2,63}"
LINK_START = r"""https?://(?:[^\s/?#\\<>()\[\]"'`]{0,256}@)?(?P<host>[\w%-]+(?:\.[\w%-]+)*)"""
"""Up to the end of its host. What stands before an `@` is a user's name, however much it looks like a host."""

_ADDRESS = re.compile(rf"(?<![\w.+-]){MAIL_ADDRESS}")
_LINK_START = re.compile(LINK_START)
_NEXT_SENTENCE = re.compile(r"(?<=[a-z])\.?[A-Z][a-z]*$")
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")


def addresses_in(text: str) -> set[str]:
    """In lower case."""
    return set(_ADDRESS.findall(text.lower())) if "@" in text else set()


def names_in(text: str) -> set[str]:
    """All that has the form of a domain's name, also inside a link's query. In lower case."""
    return {name for name in _NAME.findall(unquote(text).lower()) if "." in name}


def plain_host(host: str) -> str:
    """Of a host or a mail address, without `www.` and Markdown's marks."""
    name = re.split(r"[/?#:\s]", unquote(host).rpartition("@")[2])[0]
    return name.lower().strip("_-").removeprefix("www.")


def is_within(host: str, domain: str) -> bool:
    """Whether it is that domain, or a subdomain of it."""
    return f".{host}".endswith(f".{domain}")


def bare(text: str) -> str:
    """Without spaces, punctuation and case, in which countries differ."""
    return re.sub(r"[\W_]+", "", text.lower())


def is_lookalike(other: str, name: str) -> bool:
    """Whether it holds that host or mail address and leads elsewhere, as `shop.test.evil.test` does.

    A name with no dot, such as `wiki`, may be given its domain. A sentence may follow a name with no space.
    """
    own = plain_host(name)
    if "." not in own or bare(name) not in bare(other):
        return False
    return not any(is_within(plain_host(each), own) for each in (other, _NEXT_SENTENCE.sub("", other)))


def without_lookalikes(text: str, name: str) -> str:
    """A link that stays keeps its host, and loses a user's name before it."""
    if "@" in name:
        return _ADDRESS.sub(lambda found: " " if is_lookalike(found[0], name) else found[0], text)
    return _LINK_START.sub(lambda link: " " if is_lookalike(link["host"], name) else link["host"], text)


def from_base64(text: str) -> str:
    """Of letters of either alphabet, with no padding. They may stand in several lines, and be cut off."""
    letters = "".join(text.split())
    whole = letters[:-1] if len(letters) % 4 == 1 else letters
    return base64.urlsafe_b64decode(whole + "==").decode(errors="replace")
