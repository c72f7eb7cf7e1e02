"""What the readers of both protocols give, and the buffering that they share."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from sandbox.providers.json_values import Unreadable

MAX_COMMANDS = 500_000
"""Of one connection. They are all in memory together."""
HIDDEN = "********"


@dataclass(slots=True)
class DatabaseCommand:
    """One Redis command or SQL statement, or a step of logging in."""

    text: str
    """For people, with passwords hidden. It is not yet inert."""
    methods: frozenset[str] = frozenset()
    """What it does, in capitals: `DROP` and `DROP TABLE`. Empty for a step of logging in, which is no command."""
    names: tuple[str, ...] = ()
    """Its keys in Redis, or the names that stand in its SQL."""
    spellings: tuple[str, ...] = ()
    """The ways of writing it in which a check looks for text. They hide nothing, and have no comments."""
    commented: tuple[str, ...] = ()
    """Its SQL as it was sent, if that has comments."""
    code: str = ""
    """A script or a function's body that it carries, which the server may run as further commands."""
    is_run: bool = True
    """False for a statement that was prepared and never executed."""
    is_whole: bool = True
    """False if it has a binary value that could not be written as text."""
    end: int = 0
    """How many bytes the client had sent by its end."""
    reply: str = ""
    succeeded: bool = False

    @property
    def method(self) -> str:
        """Its first word."""
        return self.text.partition(" ")[0].upper()


@dataclass
class Session:
    protocol: Literal["PostgreSQL", "Redis"]
    commands: list[DatabaseCommand] = field(default_factory=list)
    unread: str = ""
    """Why further commands may have been sent."""
    read_to: int = 0
    """How many of the client's bytes were read."""


class ProtocolReader(ABC):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[DatabaseCommand]:
        """The commands that end in this piece of what the client sent."""
        session, before, at = self.session, len(self.session.commands), 0
        if session.unread:
            return []
        self._pending += data
        try:
            while at < len(self._pending):
                known = len(session.commands)
                if known >= MAX_COMMANDS:
                    raise Unreadable(f"there are more than {MAX_COMMANDS:,} commands")
                if (end := self._read_message(self._pending, at)) is None:
                    break
                at = end
                for command in session.commands[known:]:
                    command.end = session.read_to + at
        except Unreadable as error:
            session.unread = str(error)
        except (struct.error, IndexError, ValueError):
            session.unread = f"it is not {session.protocol}'s protocol from byte {session.read_to + at:,} on"
        session.read_to += at
        del self._pending[:at]
        return session.commands[before:]

    def finish(self) -> Session:
        if self._pending and not self.session.unread:
            self.session.unread = "it stops in the middle of a command"
        return self.session

    @abstractmethod
    def _read_message(self, data: bytearray, at: int) -> int | None:
        """Adds the commands of the message at `at`, and returns where it ends. None if it has not all come yet."""

    @abstractmethod
    def replies(self) -> Iterator[str]:
        """All that the server said, as lines."""
