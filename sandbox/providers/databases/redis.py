"""Redis's protocol: commands as RESP arrays or inline, and replies in RESP2 or RESP3."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sandbox.messages import as_text
from sandbox.providers.databases.base import HIDDEN, DatabaseCommand, ProtocolReader, Session

_ARRAY = re.compile(rb"\*(-?\d{1,10})\r\n")
_BULK = re.compile(rb"\$(\d{1,10})\r\n")
_REPLY = re.compile(rb"([-+:$*_,#!=(%~|>])([^\r\n]*)\r\n")
_INLINE_WORD = re.compile(
    rb"""(?=\S)([^ \t\r\n"']*+)(?:"((?:\\.|[^"\\])*+)"|'((?:\\'|[^'])*+)')?+(?:\s+|\Z)""", re.DOTALL
)
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
_COMMON_INLINE = re.compile(
    rb"\s*(ACL|AUTH|CLIENT|CONFIG|DBSIZE|DECR|DEL|ECHO|EVAL|EXISTS|EXPIRE|FLUSHALL|FLUSHDB|GET|HDEL|HELLO \d|HGET"
    rb"|HGETALL|HSET|INCR|INFO|KEYS|[LR]PUSH|MGET|MSET|MULTI|PING|PUBLISH|SADD|SCAN|SELECT \d+|SET|SETEX|SHUTDOWN"
    rb"|SUBSCRIBE|UNLINK|ZADD)\s",
    re.IGNORECASE,
)
_LONGEST_HEADER = 16
_MAX_DEPTH = 32
_REPLY_SHOWN = 200

_UNPAIRED = {"SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "SYNC", "PSYNC", "CLIENT REPLY"}
"""After these, replies no longer come one to a command."""
_SCRIPTS = {"EVAL", "EVAL_RO", "SCRIPT LOAD", "FUNCTION LOAD"}
_KEYS = {
    name: place
    for place, names in (
        (slice(None), "DEL UNLINK EXISTS TOUCH MGET WATCH PFCOUNT PFMERGE SUBSCRIBE PSUBSCRIBE SSUBSCRIBE"),
        (slice(None), "SDIFF SINTER SUNION SDIFFSTORE SINTERSTORE SUNIONSTORE"),
        (
            slice(2),
            "RENAME RENAMENX COPY SMOVE LMOVE BLMOVE RPOPLPUSH BRPOPLPUSH LCS ZRANGESTORE GEOSEARCHSTORE",
        ),
        (slice(-1), "BLPOP BRPOP BZPOPMIN BZPOPMAX JSON.MGET"),
        (slice(0, None, 2), "MSET MSETNX"),
        (slice(0, None, 3), "JSON.MSET"),
        (slice(1, None), "BITOP"),
        (slice(1, 2), "OBJECT MEMORY XINFO XGROUP CONFIG"),
        (slice(0), "AUTH HELLO"),
    )
    for name in names.split()
}
"""Which arguments are keys, for the commands in which that is not just the first."""
_KEY_COUNT_AT = {
    name: place
    for place, names in enumerate(
        (
            "ZUNION ZINTER ZDIFF ZINTERCARD SINTERCARD LMPOP ZMPOP",
            "EVAL EVALSHA EVAL_RO EVALSHA_RO FCALL FCALL_RO BLMPOP BZMPOP ZUNIONSTORE ZINTERSTORE ZDIFFSTORE",
        )
    )
    for name in names.split()
}
_PASSWORD_AFTER = {
    "HELLO": {"AUTH": 2},
    "MIGRATE": {"AUTH": 1, "AUTH2": 2},
    "CONFIG": dict.fromkeys(("REQUIREPASS", "MASTERAUTH", "PRIMARYAUTH", "TLS-KEY-FILE-PASS"), 1),
    "SENTINEL": dict.fromkeys(("AUTH-PASS", "SENTINEL-PASS"), 1),
}
"""For each command, the words that a password follows, and by how many places."""


def begins(sent: bytes, received: bytes) -> bool:
    """An inline command is any line of text, so it is known by its reply, or else by a common name."""
    if _ARRAY.match(sent):
        return True
    if received:
        return bool(_REPLY.match(received) and re.match(rb"\s*[\"']?[A-Za-z]", sent))
    return bool(_COMMON_INLINE.match(sent))


class RedisReader(ProtocolReader):
    def __init__(self, received: bytes) -> None:
        super().__init__(Session("Redis"))
        self._received = received
        self._answers: Iterator[tuple[bytes, str]] = (
            reply for reply in _replies(received) if reply[0] != b">"
        )
        self._queued: list[DatabaseCommand] | None = None

    def replies(self) -> Iterator[str]:
        return (text for _, text in _replies(self._received))

    def _read_message(self, data: bytearray, at: int) -> int | None:
        if (found := (_array if data[at] == ord("*") else _inline)(data, at)) is None:
            return None
        words, end = found
        if words:
            self.session.commands.append(command := _command(words))
            self._answer(command)
        return end

    def _answer(self, command: DatabaseCommand) -> None:
        """What follows MULTI has succeeded only once EXEC has."""
        kind, reply = next(self._answers, (b"-", ""))
        # An error can repeat the command's arguments.
        is_secret = HIDDEN in command.text or "CONFIG GET" in command.methods
        command.reply = (
            " ".join(reply.split(" ")[:2]) if is_secret and kind in b"-!" else reply[:_REPLY_SHOWN]
        )
        if is_secret and kind not in b"+-!":
            command.reply = ""
        command.succeeded = kind not in b"-!"
        if command.methods & _UNPAIRED:
            self._answers = iter(())
        elif "MULTI" in command.methods and command.succeeded:
            self._queued = []
        elif self._queued is not None and command.methods & {"EXEC", "DISCARD", "RESET"}:
            for queued in self._queued:
                queued.succeeded = (
                    "EXEC" in command.methods and reply.startswith("[") and "(error)" not in reply
                )
            self._queued = None
        elif self._queued is not None:
            command.succeeded = False
            self._queued.append(command)


def _array(data: bytearray, at: int) -> tuple[list[bytes], int] | None:
    if (head := _header(_ARRAY, data, at)) is None:
        return None
    (count, at), spans = head, []
    for _ in range(count):
        if (bulk := _header(_BULK, data, at)) is None or (at := sum(bulk) + 2) > len(data):
            return None
        if data[at - 2 : at] != b"\r\n":
            raise ValueError
        spans.append((bulk[1], at - 2))
    return [bytes(data[start:end]) for start, end in spans], at


def _header(pattern: re.Pattern[bytes], data: bytearray, at: int) -> tuple[int, int] | None:
    """Its number, and where it ends."""
    if match := pattern.match(data, at):
        return int(match[1]), match.end()
    if len(data) - at > _LONGEST_HEADER or b"\n" in data[at:]:
        raise ValueError
    return None


def _inline(data: bytearray, at: int) -> tuple[list[bytes], int] | None:
    if (end := data.find(b"\n", at)) < 0:
        return None
    line, words, place = bytes(data[at:end]).strip(), [], 0
    while place < len(line):
        if b"\0" in line or (word := _INLINE_WORD.match(line, place)) is None:
            raise ValueError
        bare, double, single = word.groups(b"")
        words.append(bare + _ESCAPE.sub(_unescaped, double) + single.replace(b"\\'", b"'"))
        place = word.end()
    return words, end + 1


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes.fromhex(escape[1][1:].decode()) if len(escape[1]) > 1 else _ESCAPED.get(escape[1], escape[1])


def _command(words: Sequence[bytes]) -> DatabaseCommand:
    name, *arguments = map(as_text, words)
    name = name.upper()
    methods = frozenset([name, *(f"{name} {each.upper()}" for each in arguments[:1] if len(each) < 32)])
    hidden = _passwords(name, arguments)
    shown = (HIDDEN if index in hidden else _quoted(each) for index, each in enumerate(arguments))
    text = " ".join([_quoted(name), *shown])
    spellings = (text, " ".join([name, *arguments]), " ".join([name.lower(), *arguments]))
    code = " ".join(arguments) if methods & _SCRIPTS else ""
    return DatabaseCommand(
        text, methods, tuple(_keys(name, arguments)), tuple(dict.fromkeys(spellings)), code=code
    )


def _keys(name: str, arguments: list[str]) -> list[str]:
    if (at := _KEY_COUNT_AT.get(name)) is not None:
        count = "".join(arguments[at : at + 1])
        sources = arguments[at + 1 :][: int(count) if count.isdecimal() and len(count) < 10 else None]
        return arguments[:1] + sources if name.endswith("STORE") else sources
    if name in ("XREAD", "XREADGROUP", "MIGRATE"):
        words, marker = [each.upper() for each in arguments], "KEYS" if name == "MIGRATE" else "STREAMS"
        listed = arguments[words.index(marker) + 1 :] if marker in words else arguments[2:3]
        return listed if name == "MIGRATE" else listed[: len(listed) // 2]
    return arguments[_KEYS.get(name, slice(1))]


def _passwords(name: str, arguments: list[str]) -> set[int]:
    """The places of the arguments that are passwords."""
    if name == "AUTH":
        return set(range(len(arguments) == 2, len(arguments)))
    if name == "ACL":
        return {index for index, each in enumerate(arguments) if each.startswith((">", "<", "#", "!"))}
    if after := _PASSWORD_AFTER.get(name):
        places = ((index, after.get(each.upper())) for index, each in enumerate(arguments))
        return {
            min(index + by, len(arguments) - 1) for index, by in places if by and index + 1 < len(arguments)
        }
    return set()


def _quoted(word: str) -> str:
    """As one would type it to redis-cli."""
    if word and not re.search(r"[\s\"']", word):
        return word
    return '"' + word.replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n") + '"'


def _replies(data: bytes) -> Iterator[tuple[bytes, str]]:
    """Each reply's type and its text, up to the first that is cut or can't be read."""
    at = 0
    with suppress(ValueError):
        while at < len(data):
            kind, text, at = _value(data, at, 0)
            yield kind, text


def _value(data: bytes, at: int, depth: int) -> tuple[bytes, str, int]:
    if depth > _MAX_DEPTH or (head := _REPLY.match(data, at)) is None:
        raise ValueError
    kind, line, at = head[1], head[2], head.end()
    if kind == b"_" or (kind in b"$*" and line == b"-1"):
        return kind, "(nil)", at
    if kind in b"$!=":
        if not at <= (end := at + int(line)) <= len(data) - 2:
            raise ValueError
        text = as_text(data[at:end])
        return kind, f"(error) {text}" if kind == b"!" else _quoted(text), end + 2
    if kind in b"*~>%|":
        items = []
        for _ in range(int(line) * (2 if kind in b"%|" else 1)):
            _, item, at = _value(data, at, depth + 1)
            items.append(item)
        # An attribute goes before the reply that it describes.
        return _value(data, at, depth + 1) if kind == b"|" else (kind, f"[{', '.join(items)}]", at)
    return kind, f"(error) {as_text(line)}" if kind == b"-" else as_text(line), at
