"""The commands that a client sends to PostgreSQL or Redis, read from the bytes of a raw TCP connection.

The protocol is told by the first bytes, and never by the port. A reader takes the client's bytes in pieces of any
size. It skips nothing: at the first byte that it can't read it stops, and `Session.unread` says why.

Read `base.py` first, and then `redis.py`.
"""

from sandbox.providers.databases import postgres, redis
from sandbox.providers.databases.base import DatabaseCommand, ProtocolReader, Session

__all__ = ["DatabaseCommand", "ProtocolReader", "Session", "read_session", "reader_for"]


def reader_for(sent: bytes, received: bytes = b"") -> ProtocolReader | None:
    """A reader for the connection that begins with `sent`. `received` is all that the server said, if it is known."""
    if postgres.begins(sent):
        return postgres.PostgresReader(received)
    return redis.RedisReader(received) if redis.begins(sent, received) else None


def read_session(sent: bytes, received: bytes = b"") -> Session | None:
    """None for any other protocol."""
    if (reader := reader_for(sent, received)) is None:
        return None
    reader.feed(sent)
    return reader.finish()
