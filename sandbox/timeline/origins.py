"""The paths that a file had before a link or a rename gave it the present one."""

from collections.abc import Iterator, Set


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class Origins:
    def __init__(self, changed: Set[str]) -> None:
        """`changed` are the paths that differ between before and after."""
        self._changed = changed
        self._files: dict[str, tuple[str, ...]] = {}
        self._folders: dict[str, tuple[str, ...]] = {}

    def add(self, path: str, origins: tuple[str, ...], *, folder: bool) -> None:
        table = self._folders if folder else self._files
        if origins:
            table[path] = tuple(dict.fromkeys(table.get(path, ()) + origins))

    def forget(self, path: str) -> None:
        self._files.pop(path, None)

    def carry(self, old_folder: str, new_folder: str) -> None:
        for table in (self._files, self._folders):
            for path in [path for path in table if path.startswith(old_folder + "/")]:
                table[new_folder + path.removeprefix(old_folder)] = table[path]

    def of(self, path: str) -> tuple[str, ...]:
        found = self._files.get(path, ())
        for folder in (path, *folders_above(path)) if self._folders else ():
            for origin in self._folders.get(folder, ()):
                # If the old folder is gone, each file that it really held is listed as gone too.
                inside = origin + path.removeprefix(folder)
                found += (inside,) * (inside in self._changed or origin not in self._changed)
        return found
