"""A run's plan, cases, events and blobs, as they are on disk. Whether they are sealed is not asked here."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

from pydantic import ValidationError

from sandbox.errors import InvalidEvidence
from sandbox.evidence import layout, log
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Blob, Event
from sandbox.evidence.folder import Folder
from sandbox.spec.fields import Record
from sandbox.spec.plan import Case, Plan


@dataclass(frozen=True)
class Trial:
    folder: Folder
    number: int
    case: Case
    link: bytes
    imported: bool = False

    def events(self) -> Iterator[Event]:
        """None at all for a trial that never began."""
        name = layout.events(self.number)
        if name in self.folder.names:
            with self.folder.open(name) as file:
                yield from log.read_log(file, self.link, name)

    def content(self, blob: Blob | None) -> bytes:
        if blob is None or not blob.size:
            return b""
        name = f"{layout.blobs(self.number)}/{blob.name}"
        content = self.folder.read(name, MAX_BLOB_BYTES)
        if len(content) != min(blob.size, MAX_BLOB_BYTES):
            raise InvalidEvidence(f"{name} is not of the size that its event gives")
        return content


class Run:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.plan = self._read(layout.PLAN, Plan)
        self.cases = [self._read(layout.case(index), Case) for index in range(len(self.plan.cases))]

    def trials(self) -> Iterator[Trial]:
        digest = sha256(self.folder.read(layout.PLAN)).hexdigest()
        for number, index in self.plan.trials():
            yield Trial(
                self.folder,
                number,
                self.cases[index],
                log.first_link(digest, number),
                self.plan.imported_from is not None,
            )

    def _read[T: Record](self, name: str, kind: type[T]) -> T:
        try:
            return kind.model_validate_json(self.folder.read(name))
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidEvidence(f"{name} can't be read: {first['msg']} at {first['loc']}") from None
