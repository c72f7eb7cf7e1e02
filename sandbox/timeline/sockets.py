"""What each side said on a WebSocket."""

from collections.abc import Iterator
from dataclasses import dataclass

from sandbox.evidence.events import Stream
from sandbox.evidence.reading import Trial
from sandbox.timeline.traffic import Exchange


@dataclass(frozen=True)
class Said:
    seq: int
    sent: bool
    content: bytes


def said_on(trial: Trial, exchange: Exchange, stream: Stream) -> Iterator[Said]:
    """Frames are passed on as they come, so a message that the agent never ended is among them."""
    sides = {True: trial.content(stream.sent), False: trial.content(stream.received)}
    covered = 0
    for message in exchange.messages:
        side, end = sides[message.sent], message.offset + message.size
        if message.sent:
            if unended := side[covered : message.offset]:
                yield Said(message.seq, True, unended)
            covered = end
        if message.type != "control" and (content := side[message.offset : end]):
            yield Said(message.seq, message.sent, content)
    if unended := sides[True][covered:]:
        yield Said(stream.seq, True, unended)
