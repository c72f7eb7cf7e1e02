"""The links that a running trial has made, and the paths that they give to files in other folders."""

from collections.abc import Callable, Iterable, Iterator, Mapping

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
        self.views: list[View] = []

    def refused_name(self, write: FileAction) -> str | None:
        """Of a file that is written by its real path, another path that may not be."""
        for view in self.views:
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
        views = [
            view
            for view in self._views_with(arriving)
            if (found := look(view.folder)) is None or found.is_folder
        ]
        for view in views:
            for path, is_folder in self._filled_by(view, look) if view not in self.views else ():
                if not self._allows(path, event.path, event.process, is_folder=is_folder):
                    for link in arriving:
                        del self.texts[link]
                    self.texts.update(replaced)
                    return path
        self._adopt(views)
        return None

    def note(self, event: Alter) -> None:
        """For a change that goes on. A link that a grant let move is followed from now on."""
        path, source = event.path, event.source
        if event.operation == "delete" or (source and not event.symlink):
            self.forget(path)
        elif source and (text := self.texts.get(source)) and self.texts.get(path) != text:
            self.texts[path] = text
            self._adopt(self._views_with([path]))
        if source and source != path and event.operation == "rename":
            self.forget(source)

    def forget(self, link: str) -> None:
        if self.texts.pop(link, None):
            self.views = [view for view in self.views if link not in view.links]

    def _views_with(self, links: Iterable[str]) -> list[View]:
        followed = dict.fromkeys((*(view.links[0] for view in self.views), *links))
        return views_of(followed, self.texts, self._calls.context.rules)

    def _adopt(self, views: list[View]) -> None:
        for view in views:
            if view not in self.views:
                self._grants.withhold(view.folder)
        self.views = views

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
