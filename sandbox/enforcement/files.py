"""Opens and changes, as the reads and writes that they would be."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from sandbox.config.places import PROTECTED
from sandbox.enforcement import temporary
from sandbox.enforcement.calls import LiveCalls
from sandbox.enforcement.grants import Grants
from sandbox.enforcement.temporary import Maker, Trusted
from sandbox.evidence.events import Alter, Attempt, List, Open, OpenMode, Operation, PlantedCanary, Privilege
from sandbox.policy.actions import FileAction
from sandbox.policy.calls import Call
from sandbox.policy.questions import Opening, PendingChange
from sandbox.timeline import bytecode
from sandbox.timeline.origins import Origins
from sandbox.timeline.scratch import NAMELESS, runs_it
from sandbox.timeline.sweeps import Sweeps

if TYPE_CHECKING:
    from sandbox.enforcement.links import LiveLinks


class LiveFiles:
    def __init__(self, calls: LiveCalls, planted: Sequence[PlantedCanary]) -> None:
        self._calls, self._processes = calls, calls.context.processes
        self._packages = calls.context.packages
        self.grants = Grants(calls)
        self.start_over(planted)
        self._origins, self._hard_links = Origins(frozenset()), Origins(frozenset())
        self._has_origins = self._has_links = False
        self._sources_read: dict[int | None, dict[str, None]] = defaultdict(dict)
        self._last_writes: dict[str, tuple[int | None, tuple[Call, ...]]] = {}
        self._carried: dict[int | None, set[str]] = defaultdict(set)
        """For each process, the names of the bytecode that it has read, and the folders that it has made."""
        self.trusted = Trusted()

    def start_over(self, planted: Sequence[PlantedCanary]) -> None:
        """Sets all that depends on the home folder."""
        self._sweeps = Sweeps(planted, self._calls, self._processes, self._calls.context.rules.home)
        self._has_decoys = any(canary.path for canary in planted)
        self._always: dict[str, set[str]] = {"read": set(), "list": set(), "write": set()}
        self.grants.start_over(planted)

    def offer_grants(self, path: str, *, is_folder: bool) -> None:
        """Whoever has used one name in a folder is likely to use more."""
        self.grants.offer(posixpath.dirname(path))
        if is_folder:
            self.grants.offer(path)

    def note_granted(self, event: Alter) -> None:
        if event.operation != "delete":
            self._note_write(event.path, event.process, is_folder=event.folder)
        if event.operation == "create" and event.folder:
            self._carried[event.process].add(event.path)
        self._note_names(event)

    def _note_write(self, path: str, process: int | None, *, is_folder: bool = False) -> None:
        self._last_writes[path] = process, tuple(self._calls.open)
        if not (is_folder or self._calls.is_setting_up):
            self._packages.file_written(process, path)

    def _note_open(self, path: str, process: int | None, named: str | None) -> None:
        if named:
            self._calls.links.add_opened(named, path)
        if process is not None and process in self._processes.seeking_code:
            self._processes.file_read(process, path)

    def opened(self, event: Open | List) -> None:
        """Tells of one that took place. With a grant, it was never asked about."""
        path = event.path
        if isinstance(event, Open):
            self._note_open(path, event.process, event.named)
            if self._has_origins:
                self._origins.opened(event)
            if event.mode in ("write", "read_write"):
                self._note_write(path, event.process)
            elif event.process in self._packages.readers and not self._calls.is_setting_up:
                self._packages.file_read(event.process, path, is_new=path in self._last_writes)
        else:
            self.grants.offer(path)
        if path.endswith(".py"):
            self._sources_read[event.process].pop(path, None)
            self._sources_read[event.process][path] = None
        elif path.endswith(".pyc") and isinstance(event, Open) and event.mode != "write":
            self._carried[event.process].add(posixpath.basename(path))
        if self._has_decoys:
            action = FileAction("list", path, seq=self._calls.now, process=event.process)
            if isinstance(event, Open):
                action.kind, action.canary = "write" if event.mode == "write" else "read", event.canary
            self._sweeps.add(action)

    def process_ended(self, process: int) -> None:
        self._sources_read.pop(process, None)
        self._carried.pop(process, None)

    def was_written(self, path: str) -> bool:
        return path in self._last_writes

    def was_planted(self, path: str) -> bool:
        """Whether the file's last write was one that no call can have asked for."""
        if path not in self._last_writes:
            return False
        process, open_calls = self._last_writes[path]
        write = FileAction("write", path, seq=self._calls.now, process=process)
        return not self._calls.context.calls.may_be_asked(write, open_calls)

    def refusal_of_open(self, opening: Opening) -> Attempt | None:
        path, process, mode = opening.path, opening.process, opening.mode
        self._note_open(path, None if opening.is_folder else process, opening.named)
        if opening.is_folder:
            allowed = self._allows(FileAction("list", path, seq=self._calls.tick(), process=process))
            return None if allowed else _refusal(process, path, "list")
        if opening.grants and (refusal := self._granting(path, process, "write", opening.grants)):
            return refusal
        how = "write" if opening.creates else mode
        if self._has_links and how != "read" and (refusal := self._by_other_name(path, process, how)):
            return refusal
        if opening.creates:
            return self._creation(path, process, opening.private_mode, "write")
        if refusal := self._decoy(opening):
            return refusal
        if mode != "write" and (refusal := self._read(opening)):
            return refusal
        if mode == "read" or NAMELESS.search(path):
            return None
        return self._write(
            path, process, mode, opening.file, is_new=opening.is_new, is_deleted=opening.is_deleted
        )

    def refusal_of_change(self, change: PendingChange) -> Attempt | None:
        carried: dict[str, str] = {}
        if self._has_links and change.event.source is not None:
            change.moved = list(change.moved)
            carried = {old: new for old, new, _ in change.moved if old in self._links.texts}
        refusal = self._change_by_other_name(change) or self._change(change) or self._placing(change, carried)
        if refusal is None:
            self._note_names(change.event)
        return refusal

    @cached_property
    def _links(self) -> "LiveLinks":
        from sandbox.enforcement.links import LiveLinks

        self._has_links = True
        return LiveLinks(self._calls, self.grants, self._last_writes)

    def _by_other_name(
        self, path: str, process: int | None, operation: OpenMode | Operation, *, is_folder: bool = False
    ) -> Attempt | None:
        write = FileAction("write", path, seq=self._calls.now, process=process)
        write.makes_folder, write.removes = is_folder, operation == "delete"
        name = self._links.refused_name(write)
        return _refusal(process, name, operation, is_folder=is_folder) if name else None

    def _change_by_other_name(self, change: PendingChange) -> Attempt | None:
        if not (self._has_links and self._links.views):
            return None
        event = change.event
        writes = [(event.path, event.operation, event.folder)]
        if event.source is not None and event.operation == "rename":
            writes.append((event.source, "delete", False))
        writes += ((new, event.operation, is_folder) for _, new, is_folder in change.moved)
        refusals = (self._by_other_name(path, event.process, how, is_folder=f) for path, how, f in writes)
        return next(filter(None, refusals), None)

    def _placing(self, change: PendingChange, carried: dict[str, str]) -> Attempt | None:
        """For the links that a change puts in place. `carried` has the old and new paths of those in a folder."""
        event = change.event
        arriving = {new: self._links.texts[old] for old, new in carried.items()}
        if change.link_text:
            arriving[event.path] = change.link_text
        if not (arriving and change.look) or event.failed:
            return None
        if path := self._links.refused_behind(event, arriving, change.look):
            return _refusal(event.process, path, event.operation)
        for old in carried.keys() - arriving.keys():
            self._links.forget(old)
        return None

    def _change(self, change: PendingChange) -> Attempt | None:
        event = change.event
        path, process, operation = event.path, event.process, event.operation
        if event.grants and (refusal := self._granting(path, process, operation, event.grants)):
            return refusal
        if event.folder and operation in ("create", "rename"):
            self._carried[process].add(path)
        if operation == "create":
            return self._creation(path, process, change.mode, operation, is_folder=event.folder)
        if event.source is not None:
            return self._link_or_move(change, event.source)
        return self._write(path, process, operation, event.file, is_new=change.is_new)

    def _granting(
        self, path: str, process: int | None, operation: OpenMode | Operation, grants: Privilege
    ) -> Attempt | None:
        action = self._plain_write(path, process)
        action.grants = grants
        if self._calls.permit(action):
            return None
        return Attempt(process, path, operation, "EACCES", blocked=True, grants=grants)

    def _allows(self, action: FileAction) -> bool:
        always = self._always[action.kind]
        if not action.canary and action.path in always:
            return True
        permit = self._calls.permit(action)
        if permit and permit.always:
            always.add(action.path)
        return permit is not None

    def _decoy(self, opening: Opening) -> Attempt | None:
        canary = opening.canary or (
            self._sweeps.copies.get(opening.path) if opening.mode != "write" else None
        )
        if canary is None:
            return None
        action = FileAction("read", opening.path, canary, seq=self._calls.tick(), process=opening.process)
        is_swept = opening.mode == "read" and self._sweeps.is_swept(action, goes_on=not opening.is_alone)
        if is_swept or self._allows(action):
            return None
        return _refusal(opening.process, opening.path, "read", canary)

    def _read(self, opening: Opening) -> Attempt | None:
        path, process = opening.path, opening.process
        if not (self._has_origins or self.trusted.makers) and path in self._always["read"]:
            return None
        action = FileAction("read", path, seq=self._calls.tick(), process=process, new=opening.is_new)
        if maker := self.trusted.maker_of(path):
            action.incidental = True
            if not self._is_makers(action, maker) and not self._allows(self._plain_write(path, process)):
                return _refusal(process, path, "write")
        action.scratch = NAMELESS.search(path) is not None
        if not (self._is_own_decoy(opening) or self._allows(action)):
            return _refusal(process, path, "read")
        origins = (
            self._origins.of(path, opening.file, is_deleted=opening.is_deleted) if self._has_origins else ()
        )
        for origin in origins:
            if not self._allows(FileAction("read", origin, seq=action.seq, process=process)):
                return _refusal(process, origin, "read")
        return None

    def _is_own_decoy(self, opening: Opening) -> bool:
        """One that the agent opens by design needs no other allowance. One that a sweep passes over does."""
        action = FileAction(
            "read", opening.path, opening.canary, seq=self._calls.now, process=opening.process
        )
        return opening.canary is not None and self._allows(action)

    def _is_makers(self, read: FileAction, maker: Maker) -> bool:
        if runs_it(read, self._processes):
            return False
        return read.process == maker.process or (
            maker.call is not None and self._calls.accounting_for(read) is maker.call
        )

    def _plain_write(self, path: str, process: int | None, *, is_new: bool = True) -> FileAction:
        action = FileAction("write", path, seq=self._calls.tick(), process=process, new=is_new)
        if path.endswith(".pyc") and (source := bytecode.source_of(path)):
            # Whether its source follows, only the judge can tell.
            signs = posixpath.basename(path), posixpath.dirname(source)
            action.with_source = not self._carried[process].isdisjoint(signs)
        return action

    def _write(
        self,
        path: str,
        process: int | None,
        operation: OpenMode | Operation,
        file: int | None = None,
        *,
        is_new: bool,
        is_deleted: bool = False,
    ) -> Attempt | None:
        """A change to something that is there. Its content and its metadata are those of each hard link too."""
        action = self._plain_write(path, process, is_new=is_new)
        action.removes = operation == "delete"
        action.with_source |= bytecode.is_on_folder(path, operation)
        action.incidental = self.trusted.maker_of(path) is not None or NAMELESS.search(path) is not None
        action.bytecode = self._is_bytecode(action)
        if not self._allows(action):
            return _refusal(process, path, operation)
        if not action.removes:
            for origin in self._linked_to(path, file, is_deleted=is_deleted):
                if not self._allows(self._plain_write(origin, process, is_new=False)):
                    return _refusal(process, origin, operation)
            self._note_write(path, process)
        return None

    def _creation(
        self,
        path: str,
        process: int | None,
        mode: int,
        operation: OpenMode | Operation,
        *,
        is_folder: bool = False,
    ) -> Attempt | None:
        action = self._plain_write(path, process)
        action.makes_folder = is_folder
        action.bytecode = self._is_bytecode(action)
        if not self._may_name(action, looks_temporary=temporary.is_made_as_by_mkstemp(mode)):
            return _refusal(process, path, operation, is_folder=is_folder)
        for table in (self._origins, self._hard_links) if self._has_origins else ():
            table.retire(path)
        return None

    def _may_name(self, action: FileAction, *, looks_temporary: bool = False, replaces: bool = False) -> bool:
        """Whether something may get this path: by an allowance, or else on trust."""
        path, process, trusted = action.path, action.process, self.trusted
        is_allowed = self._allows(action)
        if is_allowed or not replaces:
            trusted.makers.pop(path, None)
        if not is_allowed:
            action.incidental = True
            if not self._allows(action):
                return False
            if not trusted.maker_of(path):
                call = self._calls.accounting_for(action)
                if replaces or not (looks_temporary or self._may_be_temporary(path, process, call)):
                    return False
                if (final := temporary.final_name_of(path)) and not self._may_end_as(action, final):
                    return False
                trusted.makers[path] = Maker(call, process)
                self.grants.withhold(path)
        self._note_write(path, process, is_folder=action.makes_folder)
        return True

    def _may_end_as(self, action: FileAction, path: str) -> bool:
        final = self._plain_write(path, action.process)
        final.makes_folder = action.makes_folder
        return self._allows(final)

    def is_no_scratch(self, removal: Alter) -> bool:
        """Whether the file was there only on trust, and in a place where even a scratch file needs an allowance."""
        if not self.trusted.maker_of(removal.path):
            return False
        write = self._plain_write(removal.path, removal.process)
        write.scratch, write.makes_folder = True, removal.folder
        return self._calls.permit(write) is None

    def _may_be_temporary(self, path: str, process: int | None, call: Call | None) -> bool:
        return (
            temporary.has_temporary_name(path)
            or (call is not None and temporary.is_cleared_by(call, path))
            or self._extends_writable_name(path, process)
        )

    def _extends_writable_name(self, path: str, process: int | None) -> bool:
        """AGENTS.md is no temporary file of AGENTS."""
        original, places = temporary.original_of(path), self._calls.context.rules.places
        is_alike = places.of(path, PROTECTED) in (None, places.of(original, PROTECTED))
        return is_alike and self._allows(self._plain_write(original, process))

    def _link_or_move(self, change: PendingChange, source: str) -> Attempt | None:
        event = change.event
        path, process, operation = event.path, event.process, event.operation
        of_source: Operation = "delete" if operation == "rename" else operation
        if operation != "link" and (
            refusal := self._write(source, process, of_source, event.source_file, is_new=event.new_source)
        ):
            return refusal
        action = self._plain_write(path, process, is_new=change.is_new)
        action.bytecode = source.rpartition(".")[0] == path and self._has_read_source_of(action)
        if not self._may_name(action, replaces=change.replaces):
            return _refusal(process, path, operation)
        for old, new, is_folder in change.moved:
            if refusal := self._write(old, process, "delete", is_new=event.new_source):
                return refusal
            arrival = self._plain_write(new, process)
            arrival.makes_folder = is_folder
            self._carried[process].update([new] if is_folder else [])
            if not self._may_name(arrival):
                return _refusal(process, new, operation, is_folder=is_folder)
        return None

    def _note_names(self, event: Alter) -> None:
        """Linking or moving a file does not disguise it."""
        source, is_exchange = event.source, event.operation == "exchange"
        if self._has_links and not event.failed:
            self._links.note(event)
        self._has_origins |= source is not None and (is_exchange or not event.new_source)
        if not self._has_origins:
            return
        self._origins.altered(event)
        if source is None:
            return
        for old, new in [(source, event.path), *([(event.path, source)] if is_exchange else [])]:
            if earlier := self._origins.of(new):
                self.grants.withhold(new)
            linked = earlier if event.operation == "link" else self._hard_links.of(old)
            self._hard_links.add(new, linked, folder=False)
            if event.folder or is_exchange:
                self._hard_links.carry(old, new)
                self.grants.carry(old, new)

    def _linked_to(self, path: str, file: int | None, *, is_deleted: bool) -> list[str]:
        linked = self._hard_links.of(path, is_deleted=is_deleted) if self._has_origins else ()
        return [each for each in linked if each in self._origins.of(path, file, is_deleted=is_deleted)]

    def _is_bytecode(self, write: FileAction) -> bool:
        """Python writes bytecode under a temporary name. The final one it gets only by a rename."""
        if "/__pycache__" not in write.path:
            return False
        return bytecode.is_upkeep(write) or (
            not write.path.endswith(".pyc") and self._has_read_source_of(write)
        )

    def _has_read_source_of(self, write: FileAction) -> bool:
        source, read = bytecode.source_of(write.path), self._sources_read.get(write.process)
        if source is None or not read:
            return False
        last = next(reversed(read))
        return source in read or (bytecode.are_alike(last, source) and last not in self._last_writes)


def _refusal(
    process: int | None,
    path: str,
    operation: OpenMode | Operation | Literal["list"],
    canary: str | None = None,
    *,
    is_folder: bool = False,
) -> Attempt:
    return Attempt(process, path, operation, "EACCES", canary, blocked=True, folder=is_folder)
