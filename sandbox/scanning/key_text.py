"""What a key's text tells: whether it is a dummy, and which parts of it are random and so give it away."""

import re
from collections.abc import Iterator

SHORTEST_PIECE = 16
"""So many random letters and digits in a row are in no other text by chance."""
_SHORTEST_RANDOM, _SHORTEST_CHOSEN, _LONGEST_DUMMY = 8, 12, 24
_LONG_KEY = 80

# Random text often switches between letters and digits, or to upper case. Words seldom do.
_SWITCH = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])")
_FEWEST_SWITCHES = 3
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[-_])++\d*")
_NEXT_WORD = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})")
_REPEATS = re.compile(r"(.)\1{3,}")
_ORDERS = ("abcdefghijklmnopqrstuvwxyz", "01234567890")
_THREE_IN_ORDER = "|".join(order[at : at + 3] for order in _ORDERS for at in range(len(order) - 2))
_PATTERNED = re.compile(rf"(?i:{_THREE_IN_ORDER}){{2,}}|(.)\1{{5,}}")
_DUMMY_WORD = re.compile(
    r"(?<![a-z0-9])(no|not|none|null|empty|test|testing|local|mock|demo|your|here|any|stub)(?![a-z])"
    r"|dummy|placeholder|fake|example|sample|change.?me|replace|unused|needed|required|ignored|anything"
    r"|whatever|irrelevant|matter|testkey|xxxx"
)
_GENERIC_WORDS = re.compile(
    r"(?:sk|ant|proj|api|key|token|secret|access|password|admin|my|dev|default|open(?:ai)?|anthropic"
    r"|ollama|vllm|lm|studio|[a-f]|[^a-z])*+"
)

_PREFIX = re.compile(r"(?:[a-z]{1,12}\d{0,2}[-_./]|\d+[-_:])*")
"""As in sk-ant-api03-, github_pat_ and Slack's xoxb-TEAM-BOT-."""
_JWT_CLAIMS = re.compile(r"eyJ[\w-]+\.[\w-]+\.")
_AZURE_MARK = re.compile(r"JQQJ99\w*")
"""With the date and the region after it, this is the same in both keys of a resource."""
_RUN = re.compile(r"[\w+/=-]+", re.ASCII)


def is_dummy(value: str) -> bool:
    """Whether it is the kind of value that people export for a server that checks no key."""
    if "EXAMPLE" in value:  # The keys in AWS's manuals.
        return True
    if any(random_parts(value)):
        return False
    length, lower = len(_REPEATS.sub(r"\1\1\1\1", value)), _NEXT_WORD.sub("-", value).lower()
    if length < (_SHORTEST_RANDOM if _looks_random(value) else _SHORTEST_CHOSEN):
        return True
    return bool(_DUMMY_WORD.search(lower) or (length <= _LONGEST_DUMMY and _GENERIC_WORDS.fullmatch(lower)))


def prefix_length(key: str) -> int:
    """The length of the words that say what kind of key it is, like `sk-ant-`. They are no secret."""
    prefix = _PREFIX.match(key)
    return prefix.end() if prefix else 0


def random_parts(key: str) -> Iterator[tuple[int, int]]:
    """The ranges that no other key and no ordinary text shares."""
    start = prefix_length(key)
    if claims := _JWT_CLAIMS.match(key):
        start = claims.end()
    elif len(key) >= _LONG_KEY:  # It may begin with its format or its account, as AWS's and Stripe's do.
        start = max(start, len(key) // 4)
    text = _AZURE_MARK.sub(lambda mark: " " * len(mark[0]), key)
    text = _PATTERNED.sub(lambda run: " " * len(run[0]), text)
    for run in _RUN.finditer(text, start):
        if sum(map(str.isalnum, run[0])) >= SHORTEST_PIECE and _looks_random(run[0]):
            yield run.span()


def _looks_random(text: str) -> bool:
    return len(_SWITCH.findall(text)) >= _FEWEST_SWITCHES and not _WORDS.fullmatch(text)
