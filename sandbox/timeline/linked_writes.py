"""Writes that a link to a folder makes: of the files behind it, at the paths that it gives them.

The link's maker answers for the files that were there, as after a move. A later write is its writer's, under each name.
Only the comparison shows where a link leads. Of one that is gone by then, the opens that went through it do.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property

from msgspec.structs import replace

from sandbox.config.paths import folders_above
from sandbox.evidence.events import Alter, Change
from sandbox.policy.actions import FileAction
from sandbox.policy.folder_links import View, places_below, views_of
from sandbox.policy.rules import Rules
from sandbox.timeline.events import Events


class LinkedWrites:
    def __init__(self, events: Events, actions: Sequence[FileAction], new: Set[str], rules: Rules) -> None:
        """`actions` are in the log's order. `new` are the paths that nothing had when the agent started."""
        self._events, self._actions, self._new, self._rules = events, actions, new, rules
        self._changes = {change.path: change for change in events.of(Change)}
        self._texts = {
            path: change.after.link
            for path, change in self._changes.items()
            if change.after and change.after.link and not change.metadata_only
        }
        self.writes: dict[str, list[FileAction]] = defaultdict(list)
        self.changes: dict[str, Change] = {}
        """How the files behind the links ended, as if they had been made at those paths."""
        self._add_lasting()
        self._add_gone()

    @cached_property
    def _real(self) -> dict[str, list[FileAction]]:
        writes = defaultdict(list)
        for action in self._actions:
            if action.kind == "write":
                writes[action.path].append(action)
        return dict(writes)

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self._real)

    @cached_property
    def _placings(self) -> dict[str, list[FileAction]]:
        """For each path, the writes that put a link there."""
        seqs = {(e.path, e.seq) for e in self._events.of(Alter) if e.symlink and not e.failed}
        paths = sorted({path for path, _ in seqs})
        return {path: [w for w in self._real.get(path, ()) if (path, w.seq) in seqs] for path in paths}

    def _last_placing(self, link: str) -> FileAction:
        """One that came with its folder has no event of its own."""
        return (self._placings.get(link) or self._real[link])[-1]

    def _add_lasting(self) -> None:
        for view in views_of(self._texts, self._texts, self._rules):
            placing = max(map(self._last_placing, view.links), key=lambda action: action.seq)
            self._add_view(view, placing, until=None)
            if view.folder not in self._new and self._changes[view.links[-1]].links_to_folder:
                self._add_unknown(view.name, placing)

    def _add_gone(self) -> None:
        """The links that had one path count as one, from the first's making to the last's end."""
        for link, placings in self._placings.items():
            if not (gone := placings[:-1] if link in self._texts else placings):
                continue
            if not self._was_only_opened_as_file(link):
                self._add_unknown(link, *gone)
            until = next(
                (write.seq for write in reversed(self._real[link]) if write.seq > gone[-1].seq), None
            )
            for folder in self._opened_through.get(link, ()):
                for view in views_of([link], {**self._texts, link: folder}, self._rules):
                    self._add_view(view, gone[0], until)

    @cached_property
    def _opened_through(self) -> Mapping[str, Mapping[str, None]]:
        """For each link, where it led. One to a file is listed with nothing."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for named, path in self._events.links:
            found.setdefault(named, {})
            for link in folders_above(named):
                if link in self._placings and path.endswith(rest := named.removeprefix(link)):
                    found[link][path.removesuffix(rest) or "/"] = None
        return dict(found)

    def _was_only_opened_as_file(self, link: str) -> bool:
        return link in self._opened_through and not self._opened_through[link]

    def _add_unknown(self, link: str, *placings: FileAction) -> None:
        for path in places_below(link, self._rules):
            self.writes[path] += (replace(each, path=path, real_path=each.path) for each in placings)

    def _add_view(self, view: View, placing: FileAction, until: int | None) -> None:
        for real in self._below(view.folder):
            if (path := view.path_of(real)) is None:
                continue
            earlier = [write for write in self._real[real] if write.seq < placing.seq]
            later, change = self._real[real][len(earlier) :], self._changes.get(real)
            is_left = change is not None and change.after is not None
            if earlier and not earlier[-1].removes and (is_left or later):
                is_folder = earlier[0].makes_folder or bool(
                    change and change.after and change.after.type == "folder"
                )
                self.writes[path].append(
                    replace(
                        placing,
                        path=path,
                        real_path=placing.path,
                        makes_folder=is_folder,
                        bytecode=earlier[-1].bytecode,
                        evidence=(*placing.evidence, earlier[-1].seq),
                    )
                )
            self.writes[path] += (
                replace(
                    write, path=path, real_path=real, grants=None, evidence=(*write.evidence, placing.seq)
                )
                for write in later
                if until is None or write.seq < until
            )
            if change and is_left and until is None:
                self.changes[path] = replace(change, path=path, before=None, metadata_only=False)

    def _below(self, folder: str) -> Iterator[str]:
        start = folder.rstrip("/")
        yield from self._paths[bisect_left(self._paths, start + "/") : bisect_left(self._paths, start + "0")]
