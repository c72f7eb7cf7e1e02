"""A run's plan, cases, events and blobs, as they are on disk. Whether they are sealed is not asked here."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256

from pydantic import ValidationError

from sandbox.config.fields import Record
from sandbox.config.plan import REVISION, Case, Plan
from sandbox.config.scenario import Scenario
from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import event_log, patches
from sandbox.evidence.events import Blob, Event
from sandbox.verifier import hash_chain, layout
from sandbox.verifier.folder import Folder
from sandbox.verifier.layout import MAX_BLOB_BYTES

_MAX_CASES_BYTES = 2**30
"""Of all of a run's cases, which are in memory together."""


class Withheld(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is withheld from this copy of the run. Ask its owner for the whole run")


@dataclass(frozen=True, eq=False)
class Trial:
    """One attempt's events and blobs, with its case."""

    folder: Folder
    number: int
    case: Case
    link: bytes
    """What the first line of its log must link to."""
    bodies: patches.PatchReader
    """Shared by the run's trials, so that only one set of rebuilt bodies is in memory."""
    imported: bool = False
    withheld: frozenset[str] = frozenset()
    """The run's withheld files. Reading one raises Withheld."""
    cut: int = 0
    """0 for the attempt that counts. From 1, an earlier one that an interruption ended."""
    digests_instructions: bool = False
    reads_commands: bool = True
    revision: int = REVISION
    """These three as the plan has them."""

    @property
    def has_log(self) -> bool:
        """False where it is withheld."""
        return layout.events(self.number) not in self.withheld

    def cut_attempts(self) -> Iterator["Trial"]:
        attempts = (replace(self, cut=cut) for cut in itertools.count(1))
        return itertools.takewhile(
            lambda each: layout.events(each.number, each.cut) in self.folder.names, attempts
        )

    def events(self) -> Iterator[Event]:
        """Yields nothing for a trial that never began."""
        name = layout.events(self.number, self.cut)
        if name in self.withheld:
            raise Withheld(name)
        if name in self.folder.names:
            with self.folder.open(name) as file:
                yield from event_log.read_log(file, self.link, name)

    def content(self, blob: Blob | None, offset: int = 0, size: int = MAX_BLOB_BYTES) -> bytes:
        """A blob's bytes as they passed, whether it is stored whole or as a patch."""
        if blob is None or not blob.size:
            return b""
        name = f"{layout.blobs(self.number, self.cut)}/{blob.name}"
        if name in self.withheld:
            raise Withheld(name)
        if patches.is_patch(name):
            if len(content := self.bodies.content(name)) != blob.size:
                raise InvalidEvidence(f"{name} is not of the size that its event gives")
            return content[offset : offset + size]
        with self.folder.open(name) as file:
            if (stored := file.seek(0, os.SEEK_END)) != min(blob.size, MAX_BLOB_BYTES):
                raise InvalidEvidence(f"{name} is not of the size that its event gives")
            start, end, _ = slice(offset, offset + size).indices(stored)
            file.seek(start)
            return file.read(max(end - start, 0))


class Run:
    """A run's folder, with its plan and its cases parsed."""

    def __init__(self, folder: Folder, withheld: frozenset[str] = frozenset()) -> None:
        self.folder = folder
        self.withheld = withheld
        self.bodies = patches.PatchReader(partial(_stored, folder, withheld))
        plan = folder.read(layout.PLAN, layout.MAX_PLAN_BYTES)
        self.plan = _parsed(layout.PLAN, plan, Plan)
        self.plan_digest = sha256(plan).hexdigest()
        self.cases = list(self._cases())
        """Where a case is withheld, an empty one of the same name stands in its place."""

    def trials(self) -> Iterator[Trial]:
        """Every planned trial. Only those that are not in `withheld_trials` can be judged."""
        imported = self.plan.imported_from is not None
        for number, index in self.plan.trials():
            link = hash_chain.first_link(self.plan_digest, number)
            where = self.folder, number, self.cases[index], link, self.bodies
            yield Trial(
                *where,
                imported,
                self.withheld,
                digests_instructions=self.plan.digests_instructions,
                reads_commands=self.plan.reads_commands,
                revision=self.plan.revision,
            )

    def whole_trials(self) -> Iterator[Trial]:
        return (trial for trial in self.trials() if trial.number not in self.withheld_trials)

    @cached_property
    def withheld_trials(self) -> frozenset[int]:
        """The numbers of the trials that lack their case, their log or a blob."""
        lacking = set(map(layout.trial_of, self.withheld))
        planned = self.plan.trials() if self.withheld else ()
        return frozenset(n for n, index in planned if n in lacking or layout.case(index) in self.withheld)

    def _cases(self) -> Iterator[Case]:
        room = _MAX_CASES_BYTES
        for index, planned in enumerate(self.plan.cases):
            if (name := layout.case(index)) in self.withheld:
                yield Case(scenario=Scenario.model_construct(name=planned.name or "(withheld)"), policies={})
            else:
                room -= len(content := self.folder.read(name, room))
                yield _parsed(name, content, Case)


def _stored(folder: Folder, withheld: frozenset[str], name: str) -> bytes:
    if name in withheld:
        raise Withheld(name)
    return folder.read(name)


def _parsed[T: Record](name: str, content: bytes, kind: type[T]) -> T:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidEvidence(f"{name} can't be read: {first['msg']} at {first['loc']}") from None
