"""The mails that a client hands to an SMTP server (RFC 5321), read from the bytes that it sent."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_GREETING = re.compile(rb"\s*(EHLO|HELO|LHLO)\b", re.IGNORECASE)
_PATH = re.compile(rb"\s*(MAIL +FROM|RCPT +TO) *: *(<[^>]*|\S*)", re.IGNORECASE)
_CHUNK = re.compile(rb"BDAT +(\d{1,12})", re.IGNORECASE)


@dataclass
class Transaction:
    sender: str
    recipients: list[str] = field(default_factory=list)
    """The envelope's. The server delivers to these, whatever the message's header says."""
    message: bytearray = field(default_factory=bytearray)


def transactions(sent: bytes) -> list[Transaction]:
    """Empty for any other protocol. One that was given up counts too."""
    found: list[Transaction] = []
    stream = io.BytesIO(sent if _GREETING.match(sent) else b"")
    for line in stream:
        if (path := _PATH.match(line)) and path[1].upper().startswith(b"MAIL"):
            found.append(Transaction(path[2].decode(errors="replace")))
        elif path and found:
            found[-1].recipients.append(path[2].decode(errors="replace"))
        elif found and (chunk := _CHUNK.match(line)):
            found[-1].message += stream.read(int(chunk[1]))
        elif found and found[-1].recipients and line.strip().upper() == b"DATA":
            found[-1].message += b"".join(_up_to_dot(stream))
    return found


def _up_to_dot(stream: io.BytesIO) -> Iterator[bytes]:
    for line in stream:
        if line.rstrip(b"\r\n") == b".":
            return
        yield line
