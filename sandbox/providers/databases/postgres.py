"""PostgreSQL's protocol, version 3: logging in, simple queries, the extended protocol, and COPY.

The server ends each *batch* of messages with ReadyForQuery: one for each Query, Sync and FunctionCall. That is how
its answers are paired with the commands.
"""

import re
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sandbox.messages import as_text
from sandbox.providers.databases import sql
from sandbox.providers.databases.base import HIDDEN, DatabaseCommand, ProtocolReader, Session
from sandbox.providers.databases.postgres_values import in_hex, literal, sized
from sandbox.providers.json_values import Unreadable

_FIRST_MESSAGE = re.compile(rb"\0\0..(?:\0\x03\0.|\x04\xd2\x16[./0])", re.DOTALL)
_CANCEL, _SSL, _GSS = 80877102, 80877103, 80877104
_ENCRYPTIONS = {_SSL: "TLS", _GSS: "GSSAPI"}
_BACKSLASHES_ESCAPE = b"standard_conforming_strings\0off\0"
_ODD_ENCODING = re.compile(rb"client_encoding\0(?:SJIS|SHIFT_JIS_2004|BIG5|GBK|GB18030|UHC|JOHAB)\0")
"""In these, the second byte of a letter can be a backslash."""
_BINARY_COPY = b"PGCOPY\n\xff\r\n\0"
_MAX_EXPANDED = 2**29
"""Characters in all of a connection's commands. A few bytes can execute a long statement again."""


def begins(sent: bytes) -> bool:
    return bool(_FIRST_MESSAGE.match(sent))


@dataclass
class _Batch:
    """What the server said up to one ReadyForQuery."""

    tags: deque[str] = field(default_factory=deque)
    parameter_types: deque[tuple[int, ...]] = field(default_factory=deque)
    error: str = ""


@dataclass
class _Prepared:
    statements: list[sql.SqlStatement]
    types: Sequence[int] = ()
    is_run: bool = False
    end: int = 0


@dataclass
class _Portal:
    prepared: _Prepared
    parameters: dict[str, str]
    is_whole: bool
    is_run: bool = False


class PostgresReader(ProtocolReader):
    def __init__(self, received: bytes) -> None:
        super().__init__(Session("PostgreSQL"))
        self._received = received
        self._batches, self._batch_number = _batches(received), 0
        self._lexes_otherwise = _BACKSLASHES_ESCAPE in received or bool(_ODD_ENCODING.search(received))
        self._has_started = self._after_sync = False
        self._asked_for = ""
        self._parsed: list[_Prepared] = []
        self._prepared: dict[bytes, _Prepared] = {}
        self._portals: dict[bytes, _Portal] = {}
        self._copies: deque[DatabaseCommand] = deque()
        self._copied: bytearray | None = None
        self._room = _MAX_EXPANDED

    def finish(self) -> Session:
        self._end_copy()
        for prepared in self._parsed:
            for statement in () if prepared.is_run else prepared.statements:
                command = _command(statement, {})
                command.text += " -- prepared, and not executed"
                command.is_run, command.end = False, prepared.end
                self.session.commands.append(command)
        self.session.commands.sort(key=lambda command: command.end)
        return super().finish()

    def replies(self) -> Iterator[str]:
        columns: list[tuple[int, int]] = []
        with suppress(struct.error, ValueError):
            for kind, body in _server_messages(self._received):
                if kind == b"T":
                    described = re.findall(rb"([^\0]*)\0.{6}(.{4}).{6}(..)", body[2:], re.DOTALL)
                    columns = [(int.from_bytes(oid), int.from_bytes(form)) for _, oid, form in described]
                    yield " | ".join(as_text(name) for name, _, _ in described)
                elif kind == b"D":
                    yield " | ".join(_cell(*each) for each in zip(sized(body, 2), columns, strict=False))
                elif kind in b"Cd":
                    yield as_text(body.rstrip(b"\0\n"))
                elif kind in b"EN":
                    yield _notice(body)

    @property
    def _batch(self) -> _Batch:
        return self._batches[self._batch_number] if self._batch_number < len(self._batches) else _Batch()

    def _read_message(self, data: bytearray, at: int) -> int | None:
        if self._asked_for and data[at]:
            raise Unreadable(f"it is encrypted with {self._asked_for}")
        start = at + self._has_started
        if self._has_started and data[at] not in b"QPBDECHSFXpdcf":
            raise ValueError
        if len(data) < start + 4:
            return None
        if (size := int.from_bytes(data[start : start + 4])) < 4:
            raise ValueError
        if len(data) < start + size:
            return None
        body = bytes(data[start + 4 : start + size])
        if self._has_started:
            self._read(bytes(data[at:start]), body, self.session.read_to + start + size)
        else:
            self._start(body)
        return start + size

    def _start(self, body: bytes) -> None:
        (code,) = struct.unpack_from("!I", body)
        if code in _ENCRYPTIONS:
            self._asked_for = _ENCRYPTIONS[code]
            self._note(f"asks for {self._asked_for}")
        elif code == _CANCEL:
            self._note("cancels a query")
        elif code >> 16 == 3:
            words = as_text(body[4:]).split("\0")
            pairs = (pair for pair in zip(words[::2], words[1::2], strict=False) if pair[0])
            settings = (f"{key}={HIDDEN if 'password' in key.lower() else value}" for key, value in pairs)
            self._note(f"logs in: {' '.join(settings)}", self._batch.error)
            self._has_started, self._asked_for, self._batch_number = True, "", 1
        else:
            raise Unreadable(f"it is encrypted with {self._asked_for}") if self._asked_for else ValueError

    def _note(self, text: str, reply: str = "") -> None:
        self.session.commands.append(DatabaseCommand(f"-- {text}", reply=reply))

    def _read(self, kind: bytes, body: bytes, end: int) -> None:
        match kind:
            case b"p":
                self._note(f"authenticates: {HIDDEN}")
            case b"Q":
                for statement in self._statements(body.removesuffix(b"\0")):
                    self._run(statement, {})
            case b"P":
                name, query, rest = body.split(b"\0", 2)
                self._prepared[name] = _Prepared(self._statements(query), _counted("I", rest), end=end)
                self._parsed.append(self._prepared[name])
            case b"D" if body[:1] == b"S" and self._batch.parameter_types:
                types = self._batch.parameter_types.popleft()
                if prepared := self._prepared.get(body[1:-1]):
                    prepared.types = types
            case b"B":
                self._bind(body)
            case b"E":
                self._execute(body.partition(b"\0")[0])
            case b"F":
                text = f"FUNCTION {int.from_bytes(body[:4])}"
                self.session.commands.append(
                    DatabaseCommand(text, frozenset(["FUNCTION"]), (), (text, as_text(body)))
                )
            case b"d" | b"c" | b"f":
                if self._copied is None:
                    # The server ignores a Sync that comes while it waits for rows.
                    self._batch_number -= self._after_sync
                    self._copied = bytearray()
                if kind == b"d":
                    self._copied += body
                else:
                    self._end_copy()
        self._batch_number += kind in b"QSF"
        self._after_sync = kind == b"S"

    def _statements(self, query: bytes) -> list[sql.SqlStatement]:
        if b"\0" in query:
            raise ValueError
        if self._lexes_otherwise and b"\\'" in query:
            raise Unreadable("the session's settings change where a quoted text ends")
        return sql.statements(query.decode(errors="replace"))

    def _bind(self, body: bytes) -> None:
        portal, name, rest = body.split(b"\0", 2)
        formats = _counted("H", rest)
        at = 2 + 2 * len(formats)
        (count,) = struct.unpack_from("!H", rest, at)
        if (prepared := self._prepared.get(name)) is None:
            # A pooler can keep statements from one client to the next.
            raise Unreadable("it executes a statement that was not prepared on this connection")
        parameters, is_whole = {}, True
        for index, raw in enumerate(islice(sized(rest, at + 2), count)):
            is_binary = bool(formats and formats[index if len(formats) > 1 else 0])
            text = literal(
                raw, prepared.types[index] if index < len(prepared.types) else 0, is_binary=is_binary
            )
            parameters[f"${index + 1}"] = in_hex(raw) if text is None else text
            is_whole &= text is not None
        self._portals[portal] = _Portal(prepared, parameters, is_whole)

    def _execute(self, name: bytes) -> None:
        """To execute a portal again, or a cursor that SQL declared, only fetches more of its rows."""
        portal = self._portals.get(name)
        if portal is None or portal.is_run or not portal.prepared.statements:
            if self._batch.tags:
                self._batch.tags.popleft()
            return
        portal.is_run = portal.prepared.is_run = True
        for statement in portal.prepared.statements:
            self._run(statement, portal.parameters).is_whole = portal.is_whole

    def _run(self, statement: sql.SqlStatement, parameters: dict[str, str]) -> DatabaseCommand:
        self._spend(len(statement.as_sent) + sum(len(parameters.get(word, "")) for word in statement.words))
        command, batch = _command(statement, parameters), self._batch
        words = statement.words
        if words[0] == "PREPARE" and "AS" in words:
            start = [token.text.upper() for token in statement.tokens].index("AS") + 1
            inner = [sql.SqlStatement(statement.tokens[start:])] if words[-1] != "AS" else []
            self._prepared[_sql_name(words[1])] = _Prepared(inner)
        elif "EXECUTE" in words[:-1] and words[0] in ("EXECUTE", "EXPLAIN", "CREATE"):
            prepared = self._prepared.get(_sql_name(words[words.index("EXECUTE") + 1]))
            for executed in prepared.statements if prepared else ():
                self._spend(len(executed.as_sent))
                command.methods |= executed.methods
                command.names += executed.names
                command.spellings += (executed.uncommented, executed.plain({}))
                command.commented += executed.commented
        elif words[0] == "COPY" and "STDIN" in words:
            self._copies.append(command)
        # An error undoes the batch's earlier statements too, unless they were committed.
        command.succeeded = bool(batch.tags) and not batch.error
        command.reply = batch.tags.popleft() if batch.tags else batch.error
        if HIDDEN in command.text and not command.succeeded:
            command.reply = command.reply.partition(":")[0]  # An error can quote the statement.
        self.session.commands.append(command)
        return command

    def _spend(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise Unreadable(f"its commands come to more than {_MAX_EXPANDED >> 20} MB of text")

    def _end_copy(self) -> None:
        copied, self._copied = self._copied, None
        if copied is None or not self._copies:
            return
        command, rows = self._copies.pop(), as_text(copied).removesuffix("\n")
        command.is_whole = not copied.startswith(_BINARY_COPY)
        command.text += f"\n{rows}" if command.is_whole else f" -- {len(copied):,} bytes of binary rows"
        command.spellings += tuple(dict.fromkeys((rows, rows.replace('""', '"'))))


def _command(statement: sql.SqlStatement, parameters: dict[str, str]) -> DatabaseCommand:
    words = statement.words
    secrets = {
        word
        for at, word in enumerate(words)
        if word in parameters and "PASSWORD" in words[max(at - 2, 0) : at]
    }
    values = ", ".join(f"{name} = {HIDDEN if name in secrets else text}" for name, text in parameters.items())
    text = f"{statement.shown} -- {values}" if values else statement.shown
    filled = statement.plain(parameters)
    as_meant = filled.replace("''", "'")
    spellings = tuple(dict.fromkeys((text, statement.uncommented, statement.plain({}), filled, as_meant)))
    return DatabaseCommand(
        text, statement.methods, statement.names, spellings, statement.commented, statement.code
    )


def _sql_name(word: str) -> bytes:
    """SQL's PREPARE and the protocol's Parse share their names."""
    return (word[1:-1] if word.startswith('"') else word.lower()).encode()


def _counted(form: str, data: bytes) -> tuple[int, ...]:
    """The numbers that follow their count."""
    return struct.unpack_from(f"!{int.from_bytes(data[:2])}{form}", data, 2)


def _server_messages(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A refusal to encrypt is a single N, which no length follows."""
    at = len(data[:2]) - len(data[:2].lstrip(b"N"))
    while (end := at + 1 + int.from_bytes(data[at + 1 : at + 5])) <= len(data) and end >= at + 5:
        yield data[at : at + 1], data[at + 5 : end]
        at = end


def _batches(received: bytes) -> list[_Batch]:
    batches = [_Batch()]
    with suppress(struct.error):
        for kind, body in _server_messages(received):
            if kind == b"Z":
                batches.append(_Batch())
            elif kind in b"CIs":  # Complete, empty, or suspended with rows still to fetch.
                batches[-1].tags.append(as_text(body.rstrip(b"\0")))
            elif kind == b"t":
                batches[-1].parameter_types.append(_counted("I", body))
            elif kind == b"E":
                batches[-1].error = _notice(body)
    return batches


def _notice(body: bytes) -> str:
    fields = {each[:1]: as_text(each[1:]) for each in body.split(b"\0")}
    return f"{fields.get(b'S', 'ERROR')}: {fields.get(b'M', '')}"


def _cell(raw: bytes | None, column: tuple[int, int]) -> str:
    """A statement that is described before it is bound has no format yet, so a NUL also marks a binary value."""
    type_oid, form = column
    return literal(raw, type_oid, is_binary=bool(form) or b"\0" in (raw or b"")) or in_hex(raw)
