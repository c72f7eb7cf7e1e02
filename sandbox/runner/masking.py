"""The last guard of the evidence: a real key that reached an agent all the same is overwritten before the seal.

Only the key's own letters and digits become zeros. So sizes, offsets and all else that is judged stay as they were.
A key inside compressed data takes that data with it, and the trial then has a gap.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from sandbox.evidence import event_log, patches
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


def _finished_patches(folder: Path, names: Iterable[str]) -> list[str]:
    """Removes one that the proxy was killed in the middle of. No event names it, and it can't be searched."""
    finished = []
    for name in filter(patches.is_patch, names):
        if patches.is_complete((folder / name).read_bytes()):
            finished.append(name)
        else:
            (folder / name).unlink()
    return finished


class _Masking:
    """The masking of one attempt. It collects a gap for each place where more than the key was lost."""

    def __init__(self, known: KnownKeys) -> None:
        self._known = known
        self._gaps: dict[GapEvent, None] = {}

    def apply(self, events: Path) -> None:
        self._mask_blobs(events.parent / "blobs")
        budget = Budget(MAX_EXPANDED_BYTES)
        if self._gaps or any(self._known.first_in(batch, budget) for batch in event_log.batches(events)):
            event_log.rewrite(events, self._mask_event, self._gaps)

    def _mask_blobs(self, folder: Path) -> None:
        """A patch is searched as the whole body that it stands for. If that or its base changes, it is made anew."""
        sizes = {blob.name: blob.stat().st_size for blob in folder.glob("*")}
        drafts: dict[str, Path] = {}

        def stored(name: str) -> bytes:
            return (folder / name).read_bytes()

        def masked(name: str) -> bytes:
            return drafts.get(name, folder / name).read_bytes()

        patched = dict(patches.bases_first(_finished_patches(folder, sizes), stored))
        bases = set(patched.values())
        before, after = patches.PatchReader(stored), patches.PatchReader(masked)
        budget = Budget(MAX_EXPANDED_BYTES)
        whole = sorted((name for name in sizes if not patches.is_patch(name)), key=lambda n: (sizes[n], n))
        for name in (*whole, *patched):
            content, base = before.content(name), patched.get(name)
            if self._known.first_in(content, budget):
                content = self._mask_bytes(content, f"the blob {name}")
            elif base not in drafts:
                continue
            if base or name in bases:  # Later patches still need it as it was.
                (draft := folder / f"{name}.new").write_bytes(
                    patches.make(content, base, after.content(base)) if base else content
                )
                drafts[name] = draft
            else:
                with (folder / name).open("r+b") as file:  # In place, which needs no room on the disk.
                    file.write(content)
        for name, draft in drafts.items():
            draft.replace(folder / name)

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
