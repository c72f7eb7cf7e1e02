"""What was done to the files that calls name, under those names or through links."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from sandbox.evidence.events import Attempt, Change
from sandbox.policy.actions import FileAction
from sandbox.policy.mentions import Links
from sandbox.timeline.events import Events
from sandbox.timeline.tool_calls import Calls, RecordedCall


def links_in(events: Events) -> Links:
    """Those that an open went through, and those that the trial made or removed."""
    links = Links()
    for named, path in events.links:
        links.add_opened(named, path)
    for change in events.of(Change):
        for state in (change.before, change.after):
            if state and state.link:
                links.add(
                    change.path,
                    posixpath.normpath(posixpath.join(posixpath.dirname(change.path), state.link)),
                )
    return links


class Touches:
    """What was done to the files that calls name."""

    def __init__(self, files: Iterable[FileAction], events: Events, calls: Calls, links: Links) -> None:
        self._files, self._events, self._calls, self._links = files, events, calls, links

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, FileAction]]]:
        wanted = {name for call in self._calls.all if call.opens for name in call.mentions.paths.last_names}
        tries = (FileAction("read", e.path, seq=e.seq, process=e.process) for e in self._events.of(Attempt))
        found: dict[str, list[tuple[str, FileAction]]] = defaultdict(list)
        for action in chain(self._files, tries):
            for path in self._links.names_of(action.path):
                if (name := path.rpartition("/")[2]) in wanted:
                    found[name].append((path, action))
        return found

    def of(self, call: RecordedCall) -> list[tuple[str, FileAction]]:
        """The actions at any time on what the call names, each after the name by which it does."""
        paths = call.mentions.paths
        candidates = (each for name in sorted(paths.last_names) for each in self._by_name.get(name, ()))
        return [(path, action) for path, action in candidates if paths.has(path)]

    def during(self, call: RecordedCall) -> list[FileAction]:
        return [action for _, action in self.of(call) if call.opened <= action.seq < call.closed]
