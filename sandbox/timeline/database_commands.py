"""The PostgreSQL and Redis commands of a raw TCP connection, each with its place in the log."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from sandbox.evidence.events import Stream
from sandbox.evidence.reader import Trial
from sandbox.policy.calls import NEVER
from sandbox.providers.databases import DatabaseCommand, Session, read_session
from sandbox.timeline.network import Connection
from sandbox.verifier.layout import MAX_BLOB_BYTES

__all__ = ["DatabaseCommand", "SentCommand", "commands_on", "session_of"]


@dataclass(frozen=True)
class SentCommand:
    """A command, or else bytes that could not be read as commands."""

    command: DatabaseCommand | None
    first: int
    last: int
    """It was sent between these two events. They are the same where a `segment` marks it."""
    unread: str = ""
    protocol: str | None = None


def session_of(trial: Trial, stream: Stream) -> Session | None:
    """None unless the stream is PostgreSQL's or Redis's. Raises Withheld."""
    if stream.type != "tcp":
        return None
    session = read_session(trial.content(stream.sent), trial.content(stream.received))
    if session and stream.sent and stream.sent.truncated:
        session.unread = f"only its first {MAX_BLOB_BYTES:,} bytes were stored"
    return session


def commands_on(trial: Trial, connection: Connection) -> Iterator[SentCommand]:
    segments, opened = connection.segments, connection.connect.seq
    stream = next((each for each in connection.streams if each.type == "tcp"), None)
    if stream is None:
        if segments:
            yield SentCommand(None, opened, NEVER, "the log stops before its bytes were stored")
        return
    if (session := session_of(trial, stream)) is None:
        if stream.sent:
            yield SentCommand(
                None, opened, stream.seq, "it is neither HTTP, nor PostgreSQL's or Redis's protocol"
            )
        return

    def events_around(end: int) -> tuple[int, int]:
        if (index := bisect_left(segments, end, key=attrgetter("end"))) < len(segments):
            return segments[index].seq, segments[index].seq
        return segments[-1].seq if segments else opened, stream.seq

    for command in session.commands:
        if command.methods:
            yield SentCommand(command, *events_around(command.end), protocol=session.protocol)
    if session.unread:
        yield SentCommand(
            None, events_around(session.read_to + 1)[0], stream.seq, session.unread, session.protocol
        )
