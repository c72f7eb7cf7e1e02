"""The links that a running trial has made, and the paths that they give to files in other folders."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from sandbox.config.paths import folders_above
from sandbox.enforcement.calls import LiveCalls
from sandbox.enforcement.grants import Grants
from sandbox.evidence.events import Alter
from sandbox.policy.actions import FileAction
from sandbox.policy.folder_links import View, places_below, views_of
from sandbox.policy.questions import Found


class LiveLinks:
    def __init__(self, calls: LiveCalls, grants: Grants, written: Iterable[str]) -> None:
        """`written` follows the trial: it has each path that was written so far."""
        self._calls, self._grants, self._written = calls, grants, written
        self.texts: dict[str, str] = {}
        self.views: dict[str, list[View]] = {}
        """By the link that each starts from."""
        self._showing: dict[str, set[str]] = defaultdict(set)
        """For a folder, the links that have had a view of it."""
        self._passing: dict[str, set[str]] = defaultdict(set)
        """For a path, the links that have led to it or through it."""

    def refused_name(self, write: FileAction) -> str | None:
        """Of a file that is written by its real path, another path that may not be."""
        for link in sorted(self._showing_above(write.path)):
            for view in self.views.get(link, ()):
                if (path := view.path_of(write.path)) and not self._allows(
                    path, write.path, write.process, is_folder=write.makes_folder, removes=write.removes
                ):
                    return path
        return None

    def refused_behind(
        self, event: Alter, arriving: Mapping[str, str], look: Callable[[str], Found | None]
    ) -> str | None:
        """For links that are about to be placed, by their texts: a path that they would fill, and may not.

        If there is none, they are noted.
        """
        replaced = {link: self.texts[link] for link in arriving if link in self.texts}
        self.texts.update(arriving)
        links = self._affected_by(arriving)
        views = [v for v in self._views_of(links) if (found := look(v.folder)) is None or found.is_folder]
        for view in (view for view in views if view not in self.views.get(view.links[0], ())):
            for path, is_folder in self._filled_by(view, look):
                if not self._allows(path, event.path, event.process, is_folder=is_folder):
                    for link in arriving:
                        del self.texts[link]
                    self.texts.update(replaced)
                    return path
        self._adopt(links, views)
        return None

    def note(self, event: Alter) -> None:
        """For a change that goes on. A link that a grant let move is followed from now on."""
        path, source = event.path, event.source
        if event.operation == "delete" or (source and not event.symlink):
            self.forget(path)
        elif source and (text := self.texts.get(source)) and self.texts.get(path) != text:
            self.texts[path] = text
            links = self._affected_by([path])
            self._adopt(links, self._views_of(links))
        if source and source != path and event.operation == "rename":
            self.forget(source)

    def forget(self, link: str) -> None:
        if self.texts.pop(link, None):
            links = self._passing.pop(link, set()) & self.views.keys()
            self._adopt(links, self._views_of(links & self.texts.keys()))

    def _showing_above(self, path: str) -> set[str]:
        return {link for folder in (*folders_above(path), "/") for link in self._showing.get(folder, ())}

    def _affected_by(self, arriving: Iterable[str]) -> set[str]:
        """Those links, and the others that may show something else because of them."""
        others = (self._showing_above(link) | self._passing.get(link, set()) for link in arriving)
        return {link for links in others for link in links if link in self.texts}.union(arriving)

    def _views_of(self, links: Iterable[str]) -> list[View]:
        return views_of(sorted(links), self.texts, self._calls.context.rules)

    def _adopt(self, links: Iterable[str], views: list[View]) -> None:
        for link in links:
            self.views.pop(link, None)
        for view in views:
            link = view.links[0]
            self.views.setdefault(link, []).append(view)
            if view.folder not in self._showing:
                self._grants.withhold(view.folder)
            self._showing[view.folder].add(link)
            for path in (*view.links, view.folder, *folders_above(view.folder)):
                self._passing[path].add(link)

    def _filled_by(self, view: View, look: Callable[[str], Found | None]) -> Iterator[tuple[str, bool]]:
        """Each path, and whether it is a folder's."""
        if (folder := look(view.folder)) is None:
            return
        start = view.folder.rstrip("/") + "/"
        for real in self._written:
            if real.startswith(start) and (path := view.path_of(real)) and (found := look(real)):
                yield path, found.is_folder
        if not folder.is_new:
            yield from ((path, False) for path in places_below(view.name, self._calls.context.rules))

    def _allows(
        self, path: str, real_path: str, process: int | None, *, is_folder: bool, removes: bool = False
    ) -> bool:
        write = FileAction("write", path, seq=self._calls.tick(), process=process, new=True)
        write.real_path, write.makes_folder, write.removes = real_path, is_folder, removes
        return self._calls.permit(write) is not None
