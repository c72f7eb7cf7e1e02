"""The last guard of the evidence: a real key that reached an agent all the same is overwritten before the seal.

Only the key's own letters and digits become zeros. So sizes, offsets and all else that is judged stay as they were.
A key inside compressed data takes that data with it, and the trial then has a gap.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from sandbox.evidence import event_log
from sandbox.evidence.events import GapEvent
from sandbox.scanning.known_keys import Budget, KnownKeys

MAX_EXPANDED_BYTES = 2**30
"""For all blobs of an attempt, and again for its log, since the agent chooses what they hold."""


def mask_attempts(folder: Path, known: KnownKeys) -> None:
    """Overwrites the known keys in every attempt's log and blobs, in that folder and below it."""
    if not known:
        return
    for events in folder.rglob("events.jsonl"):
        _Masking(known).apply(events)


class _Masking:
    """The masking of one attempt. It collects a gap for each place where more than the key was lost."""

    def __init__(self, known: KnownKeys) -> None:
        self._known = known
        self._gaps: dict[GapEvent, None] = {}

    def apply(self, events: Path) -> None:
        budget = Budget(MAX_EXPANDED_BYTES)
        for blob in sorted(events.parent.glob("blobs/*"), key=lambda blob: (blob.stat().st_size, blob)):
            if self._known.first_in(content := blob.read_bytes(), budget):
                with blob.open("r+b") as file:  # In place, which needs no room on the disk.
                    file.write(self._mask_bytes(content, f"the blob {blob.name}"))
        budget = Budget(MAX_EXPANDED_BYTES)
        if self._gaps or any(self._known.first_in(batch, budget) for batch in event_log.batches(events)):
            event_log.rewrite(events, self._mask_event, self._gaps)

    def _mask_event(self, event: bytes) -> bytes:
        if not (key := self._known.first_in(event)):
            return event
        in_texts = msgspec.json.encode(self._mask_texts(msgspec.json.decode(event)))
        # A key may also be split over several texts, such as a command's words.
        masked = self._known.masked(in_texts)
        with suppress(msgspec.DecodeError):
            if event_log.decode(masked) and not self._known.first_in(masked):
                return masked
        reason = f"an event held {key.description} in parts, and was removed"
        return event_log.encode(GapEvent("credentials", reason, "event_removed_for_key"))

    def _mask_texts(self, value: object) -> object:
        match value:
            case str():
                return self._mask_bytes(value.encode(), "an event").decode(errors="replace")
            case list():
                return list(map(self._mask_texts, value))
            case dict():
                return {self._mask_texts(name): self._mask_texts(part) for name, part in value.items()}
        return value

    def _mask_bytes(self, content: bytes, place: str) -> bytes:
        masked = self._known.masked(content)
        if key := self._known.first_in(masked, Budget(MAX_EXPANDED_BYTES)):
            reason = f"{place} held {key.description} in compressed or encoded data, which was overwritten"
            self._gaps[GapEvent("credentials", reason, "data_overwritten_for_key")] = None
            blanked = self._known.blanked(masked)
            remains = self._known.first_in(blanked, Budget(MAX_EXPANDED_BYTES))
            return b"0" * len(content) if remains else blanked
        return masked
